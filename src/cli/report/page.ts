// Lays a report out as one page, which needs no other file, no network and no script.
import { htmlDocument } from "../../base/page/document.ts";
import { type Html, type HtmlPart, html } from "../../base/page/html.ts";
import { printable } from "../terminal.ts";
import { CHART_STYLE } from "./chart.ts";
import { headingText, type ReportTable, type Section, type TableCell } from "./section.ts";

const STYLE = `${CHART_STYLE}
h1 { font-size: clamp(1.35rem, 5vw, 1.7rem); margin-bottom: .3rem } h2 { font-size: 1.15rem; margin-bottom: .2rem }
section, .tiles { margin: 1rem 0 }
dd { font-size: 1.4rem } dd small { display: block; font-size: .8rem; font-weight: 400 }
small { font-size: .85em; color: var(--faint) }
.charts { display: grid; gap: 1rem 2rem; margin: 1rem 0; grid-template-columns: repeat(auto-fit, minmax(min(420px, 100%), 1fr)) }
.notice { margin: .6rem 0; padding: .5rem .8rem; border-left: 3px solid; border-radius: 4px; background: color-mix(in srgb, currentColor 9%, transparent) }
section > .chart { margin-top: 1rem }
.notes { color: var(--faint); font-size: .85rem }
.scroll { margin: .8rem 0 }
thead th { vertical-align: top } thead small { display: block; font-weight: 400; font-size: 1em }
tr > :last-child { padding-right: 0 }
.name { white-space: normal; width: max-content; max-width: min(24rem, 40vw) }
tr > :first-child { position: sticky; left: 0; background: var(--card) }
@media (width < 760px) {
  .short thead { display: none }
  .short tr { display: grid; grid-template-columns: repeat(auto-fill, minmax(100px, 1fr)); gap: .4rem .5rem; padding: .7rem 0; border-top: 1px solid var(--line) }
  .short tr > * { padding: 0; border: 0; text-align: left; white-space: normal }
  .short th, .short td:has(.name) { grid-column: 1 / -1 }
  .short th { font-size: 1rem }
  .short .name { display: inline }
  .short tr > :has(.name)::before { content: attr(data-heading) " "; display: inline; color: var(--faint); font-size: 1em; font-weight: 400 }
  .short td::before { content: attr(data-heading); display: block; color: var(--faint); font-size: .72rem }
  .short small { display: block }
  .scroll:not(:has(.short))::before { content: "This table scrolls sideways."; position: sticky; left: 0; color: var(--faint) }
}`;

/** On a phone, each row of a table up to this long is a block. A longer table scrolls sideways. */
const SHORT_TABLE_ROWS = 40;

/** A long path may wrap after each slash. */
const nameHtml = (name: string): Html[] =>
  printable(name)
    .split(/(?<=\/)/)
    .map((part) => html`${part}<wbr>`);

const cellHtml = (cell: TableCell): HtmlPart =>
  typeof cell === "string" ? printable(cell) : html`${printable(cell[0])} <small>${printable(cell[1])}</small>`;

function tableHtml({ headings, rows }: ReportTable): Html {
  const head = headings.map(
    ({ name, unit, isText }) =>
      html`<th class="${!isText && "n"}">${name}${unit && html` <small>${unit}</small>`}</th>`,
  );
  const cell = (value: TableCell, i: number): Html => {
    const { isText } = headings[i];
    const content = isText ? html`<div class="name">${cellHtml(value)}</div>` : cellHtml(value);
    const heading = headingText(headings[i]);
    if (i === 0) return html`<th scope="row" data-heading="${heading}">${content}</th>`;
    return html`<td class="${!isText && "n"}" data-heading="${heading}">${content}</td>`;
  };
  return html`<div class="scroll" tabindex="0"><table class="${rows.length <= SHORT_TABLE_ROWS && "short"}">
<thead><tr>${head}</tr></thead><tbody>${rows.map((row) => html`<tr>${row.map(cell)}</tr>\n`)}</tbody></table></div>`;
}

export const noticeHtml = (text: string, tone: "good" | "warn" = "warn"): Html =>
  html`<p class="notice ${tone}">${printable(text)}</p>`;

export function sectionHtml({ title, lead, table, notes, warnings = [] }: Section, charts?: HtmlPart): Html {
  const paragraphs = (texts: readonly string[]): Html[] => texts.map((text) => html`<p>${printable(text)}</p>`);
  return html`<section class="card"><h2>${nameHtml(title)}</h2><div class="faint">${paragraphs(lead)}</div>
${warnings.map((warning) => noticeHtml(warning))}${charts}${table.rows.length > 0 && tableHtml(table)}
<div class="notes">${paragraphs(notes)}</div></section>\n`;
}

export interface ReportPage {
  readonly title: string;
  /** The files that it is about. */
  readonly files: readonly string[];
  readonly style: string;
  readonly body: HtmlPart;
}

export const reportPage = ({ title, files, style, body }: ReportPage): string =>
  htmlDocument({
    title,
    style: STYLE + style,
    body: html`<header>Pretick</header>
<main><h1>${title}</h1><p class="faint">${nameHtml(files.join(", "))}</p>${body}</main>`,
  });
