import { createHash } from "node:crypto";

const STYLE = `
:root { color-scheme: light dark; --ink: #1b2430; --faint: #667085; --page: #f4f6f9; --card: #fff; --line: #e4e8ee;
  --good: #12805c; --busy: #1f6feb; --warn: #b25e09; --bad: #cf2e3b; --quiet: #667085 }
@media (prefers-color-scheme: dark) { :root { --ink: #e6eaf0; --faint: #93a0b2; --page: #0f131a; --card: #171d27; --line: #273040;
  --good: #4cc38a; --busy: #6aa5ff; --warn: #f0b04a; --bad: #ff7b85; --quiet: #93a0b2 } }
body { font: 14px/1.5 system-ui, sans-serif; font-variant-numeric: tabular-nums; color: var(--ink); background: var(--page);
  max-width: 1280px; margin: 0 auto; padding: 1.5rem }
header { display: flex; justify-content: space-between; color: var(--faint); font-weight: 600; letter-spacing: .04em }
h1 { font-size: 1.7rem; margin: 0 0 1rem } h2 { font-size: 1.05rem; margin: 0 0 .5rem }
h3, dt, tr:first-child th { font-size: .72rem; font-weight: 600; letter-spacing: .06em; text-transform: uppercase; color: var(--faint) }
h3 { margin: 1.1rem 0 .3rem } p { margin: .25rem 0 } .faint { color: var(--faint) } .remark { min-height: 1.5em }
.card { background: var(--card); border: 1px solid var(--line); border-radius: 10px; padding: 1rem 1.2rem; overflow-x: auto }
.tiles, .pipelines { display: grid; gap: 1rem; margin: 0 0 1rem; grid-template-columns: repeat(auto-fit, minmax(160px, 1fr)) }
.pipelines { grid-template-columns: repeat(auto-fit, minmax(min(480px, 100%), 1fr)) }
dd { margin: 0; font-size: 1.6rem; font-weight: 600 }
table { width: 100%; border-collapse: collapse } th, td { padding: .4rem .9rem .4rem 0; text-align: left; white-space: nowrap }
tr + tr > * { border-top: 1px solid var(--line) } .n { text-align: right } .update { white-space: normal; width: 30% }
code { font: .86rem ui-monospace, monospace } i { display: inline-block; background: oklch(68% .15 var(--hue)) }
code i { width: .65em; height: .65em; border-radius: 50%; margin-right: .45em }
.map { display: flex; flex-wrap: wrap; gap: 3px; margin-top: .6rem } .map i { width: 14px; height: 14px; border-radius: 3px }
.map .absent { background: none; box-shadow: inset 0 0 0 1.5px var(--bad) }
.badge { padding: .1rem .55rem; border-radius: 1rem; font-size: .78rem; font-weight: 600; white-space: nowrap;
  background: color-mix(in srgb, currentColor 13%, transparent) }
.good { color: var(--good) } .busy { color: var(--busy) } .warn { color: var(--warn) } .bad { color: var(--bad) } .quiet { color: var(--quiet) }
.stages { display: grid; grid-template-columns: repeat(3, 1fr); gap: .6rem; list-style: none; padding: 0; margin: .5rem 0 }
progress { display: block; width: 100%; height: 6px; appearance: none; border: 0; border-radius: 3px; overflow: hidden; background: var(--line) }
::-webkit-progress-bar { background: var(--line) } ::-webkit-progress-value { background: var(--busy) } ::-moz-progress-bar { background: var(--busy) }
svg { display: block } polyline { fill: none; stroke: var(--busy); stroke-width: 1.3; stroke-linejoin: round }`;

/** The server has escaped all that it sends. */
const SCRIPT = `
const [state, main] = document.querySelectorAll("main, #state");
for (;; await new Promise((resolve) => setTimeout(resolve, 1000))) {
  const response = await fetch(location.origin + "/view").catch(() => {});
  const text = response?.ok && (await response.text().catch(() => {}));
  if (text && getSelection().isCollapsed) main.innerHTML = text;
  state.className = text ? "badge good" : "badge bad";
  state.textContent = text ? "live" : "out of date";
}`;

export const POLICY = `default-src 'none'; connect-src 'self'; style-src 'unsafe-inline'; frame-ancestors 'none'; script-src 'sha256-${createHash("sha256").update(SCRIPT).digest("base64")}'`;

export const PAGE = `<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width">
<title>Pretick fleet</title>
<style>${STYLE}</style>
<header>Pretick <span id="state"></span></header>
<main></main>
<script type="module">${SCRIPT}</script>
</html>
`;
