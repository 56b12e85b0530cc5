import { createHash } from "node:crypto";
import { htmlDocument } from "../../base/page/document.ts";
import { html } from "../../base/page/html.ts";
import { BASE_STYLE } from "../../base/page/style.ts";

const STYLE = `
html { scroll-padding-top: 4rem }
header { align-items: center }
a { color: var(--busy); text-decoration: none } a:hover { text-decoration: underline }
ol, ul { list-style: none; margin: 0; padding: 0 }
h3 { font-size: .8rem; font-weight: 600; color: var(--faint); margin: 1.1rem 0 .3rem }
dd { font-size: clamp(1.1rem, 4.6vw, 1.6rem) }
.heading { display: flex; flex-wrap: wrap; justify-content: space-between; align-items: baseline; gap: 0 1rem }

#notice { position: sticky; top: .5rem; z-index: 3; margin: .5rem 0 1rem; padding: .7rem 1rem; border-radius: 10px;
  background: var(--bad); color: var(--card); font-weight: 600 }
.old main > * { filter: grayscale(1) } .old main > :not(aside), .old aside > * { opacity: .6 }

#attention { margin-bottom: 1rem; border-left: 4px solid currentColor }
#attention h2 { margin: 0 } #attention ul { color: var(--ink) }
#attention li { display: grid; grid-template-columns: 10.5rem 1fr; padding: .2rem 0; border-top: 1px solid var(--line) }
#attention li:first-child { margin-top: .6rem } #attention li:last-child { padding-bottom: 0 }

.pipelines { display: grid; gap: 1rem; margin-bottom: 1rem; grid-template-columns: repeat(auto-fit, minmax(min(480px, 100%), 1fr)) }
.map { --side: 20px; display: flex; flex-wrap: wrap; gap: 3px; margin-top: .6rem } .map.dense { --side: 9px; gap: 2px }
.map a { width: var(--side); height: var(--side); border-radius: 22%; background: currentColor }
.map .good, .map .faint, .map .busy { opacity: .45 } .map .warn { border-radius: 50% }
.map a:hover { opacity: 1; outline: 2px solid var(--ink) }
.stages { display: grid; grid-template-columns: repeat(3, 1fr); gap: .6rem; margin: .7rem 0 .3rem }
.stages span { display: inline-block }
progress { display: block; width: 100%; height: 6px; margin-bottom: .2rem; appearance: none; border: 0; border-radius: 3px;
  overflow: hidden; color: inherit; background: var(--line) }
::-webkit-progress-bar { background: var(--line) }
::-webkit-progress-value { background: currentColor } ::-moz-progress-bar { background: currentColor }
.rounds li { display: grid; grid-template-columns: 2.2rem 6.5rem 1fr; padding: .2rem 0 }

input { font: inherit; color: inherit; width: min(100%, 19rem); margin-bottom: .5rem; padding: .35rem .7rem;
  background: var(--page); border: 1px solid var(--line); border-radius: 8px }
tbody th, td { vertical-align: top }
tr > :first-child { position: sticky; left: 0; z-index: 1; background: var(--card) }
tr.open a { text-decoration: underline }
.state { width: 40%; min-width: 15rem; white-space: normal } .state p { margin: 0 } .state p + p { margin-top: .2rem }
.trace { width: 100px; height: 18px; overflow: visible }
.area { fill: var(--busy); opacity: .13 }
.line { fill: none; stroke: var(--busy); stroke-width: 1.4; stroke-linejoin: round; stroke-linecap: round; vector-effect: non-scaling-stroke }

aside.card { position: fixed; inset: 0 0 0 auto; z-index: 2; width: min(30rem, 100%); overflow-y: auto; overscroll-behavior: contain;
  border-radius: 0; outline: 0; box-shadow: 0 0 2rem #0004 }
.old aside.card { padding-top: 9rem }
aside h2 { font-size: 1.3rem } aside h3 { padding-top: .8rem; border-top: 1px solid var(--line); font-size: .95rem; color: var(--ink) }
figure { margin: .6rem 0 0 } figure .trace { width: 100%; height: 44px; margin-top: .2rem; border-bottom: 1px solid var(--line) }
.axis { font-size: .8rem }
.events li { display: grid; grid-template-columns: auto 1fr; gap: .8rem; padding: .15rem 0 } time { white-space: nowrap }

@media (min-width: 1100px) { html:has(aside) { padding-right: 30rem } .old aside.card { padding-top: 1rem } }
@media (max-width: 600px) {
  #attention li, .events li { grid-template-columns: 1fr; gap: 0 }
  .state { min-width: 0 } .state .badge + span { display: none }
  .map.dense { --side: 7px; gap: 1px }
  input { width: 100%; font-size: 16px }
}`;

/** The page's modules, as the server offers them and as they lie in the build. The first is the entry. */
export const MODULES = [
  "fleet/dashboard/client/main.js",
  "fleet/dashboard/client/morph.js",
  "fleet/dashboard/client/protocol.js",
  "base/errors.js",
  "base/format.js",
];

export const POLICY = [
  "default-src 'none'",
  "script-src 'self'",
  "connect-src 'self'",
  `style-src 'sha256-${createHash("sha256")
    .update(BASE_STYLE + STYLE)
    .digest("base64")}'`,
  "img-src data:",
  "base-uri 'none'",
  "form-action 'none'",
  "frame-ancestors 'none'",
].join("; ");

export const PAGE = htmlDocument({
  title: "Pretick fleet",
  style: STYLE,
  body: html`<header>Pretick <span id="state"></span></header>
<p id="notice" hidden></p>
<main><p class="faint">Waiting for the nodes to report.</p></main>
<script type="module" src="${MODULES[0]}"></script>`,
});
