/** Each colour in the light scheme and in the dark one. A page uses them as `var(--ink)`. */
const COLOURS = {
  ink: ["#1b2430", "#e6eaf0"],
  faint: ["#5b6678", "#9aa7b9"],
  page: ["#f4f6f9", "#0f131a"],
  card: ["#ffffff", "#171d27"],
  line: ["#e1e6ed", "#2a3444"],
  good: ["#0f7553", "#4cc38a"],
  busy: ["#1a62d6", "#6aa5ff"],
  warn: ["#a55507", "#f0b04a"],
  bad: ["#c42835", "#ff7b85"],
} as const;

const variables = (scheme: 0 | 1): string =>
  Object.entries(COLOURS)
    .map(([name, colours]) => `--${name}: ${colours[scheme]}`)
    .join("; ");

export const COLOUR_STYLE = `
:root { color-scheme: light dark; ${variables(0)} }
@media (prefers-color-scheme: dark) { :root { ${variables(1)} } }`;

/** What all pages share. A wide table goes in a `.scroll`, so that it scrolls and the page does not. */
export const BASE_STYLE = `${COLOUR_STYLE}
* { box-sizing: border-box }
body { font: 14px/1.5 system-ui, sans-serif; font-variant-numeric: tabular-nums; color: var(--ink); background: var(--page);
  max-width: 1280px; margin: 0 auto; padding: clamp(.75rem, 3vw, 1.5rem); overflow-wrap: anywhere }
header { display: flex; justify-content: space-between; color: var(--faint); font-weight: 600; letter-spacing: .04em }
h1 { font-size: 1.7rem; line-height: 1.25; margin: 0 0 1rem }
h2 { font-size: 1.05rem; margin: 0 0 .5rem }
p { margin: .25rem 0 }
code { font: .86rem ui-monospace, monospace }
svg { display: block }
.card { background: var(--card); border: 1px solid var(--line); border-radius: 10px; padding: 1rem clamp(.75rem, 3vw, 1.2rem); min-width: 0 }
.tiles { display: grid; gap: clamp(.5rem, 2vw, 1rem); margin: 0 0 1rem; grid-template-columns: repeat(auto-fit, minmax(150px, 1fr)) }
dt { color: var(--faint) }
dd { margin: 0; font-size: 1.6rem; font-weight: 600 }
.scroll { overflow-x: auto }
table { width: 100%; border-collapse: collapse }
th, td { padding: .4rem .9rem .4rem 0; text-align: left; white-space: nowrap }
th { font-weight: 600 }
td, tbody th { border-top: 1px solid var(--line) }
thead th { color: var(--faint); font-size: .8rem }
.n { text-align: right }
.badge { padding: .1rem .55rem; border-radius: 1rem; font-size: .78rem; font-weight: 600; white-space: nowrap;
  background: color-mix(in srgb, currentColor 13%, transparent) }
.good { color: var(--good) } .busy { color: var(--busy) } .warn { color: var(--warn) } .bad { color: var(--bad) }
.faint { color: var(--faint) }`;
