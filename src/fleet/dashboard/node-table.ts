import { formatCount } from "../../base/format.ts";
import { type Html, html } from "../../base/page/html.ts";
import { type NodeRow, UNKNOWN } from "../node-rows.ts";
import { CONCERNS } from "../summaries.ts";
import { currentSample, nodeLink, releaseTag, samplesOf, stateLines, toneOfRow, type ViewInput } from "./marks.ts";
import { trace } from "./trace.ts";

const MOST_ROWS = 100;
const LAST_MINUTE = { of: "p99Micros", label: "p99 over the last minute", spanMillis: 60_000 } as const;

function matches({ node, status, concerns, activity }: NodeRow, find: string): boolean {
  const states = [...concerns.map(({ kind }) => CONCERNS[kind].label), activity?.label];
  const text = [node.node, status?.pipeline, status?.release?.slice(0, 12), ...states].join(" ").toLowerCase();
  return find
    .toLowerCase()
    .split(/\s+/)
    .every((word) => text.includes(word));
}

function tableRow(row: NodeRow, input: ViewInput): Html {
  const { node, status, p50, p99, drift } = row;
  const sample = currentSample(row, input);
  const rates = [sample?.ticksPerSecond, sample?.signalsPerSecond].map((rate) =>
    rate === undefined ? UNKNOWN : formatCount(rate),
  );
  const line = trace(samplesOf(row, input), { ...LAST_MINUTE, now: input.overview.time }).svg;
  return html`<tr id="row-${node.key}-${status?.pipeline}" class="${node.node === input.choice.node && "open"}">
    <th scope="row">${nodeLink(node.node, input.choice)}<td>${status?.pipeline ?? UNKNOWN}
    <td class="state">${stateLines(row, toneOfRow(row))}<td>${status ? releaseTag(status.release) : UNKNOWN}
    ${[...rates, p50, p99].map((figure) => html`<td class="n">${figure}`)}<td>${line}<td>${drift}</tr>`;
}

/** The rows that need attention come first. */
export function nodeTable(input: ViewInput): Html {
  const { overview, rows, choice } = input;
  const ranks = new Map(overview.attention.map((concern, i) => [concern, i]));
  const rankOf = ({ concerns }: NodeRow): number => ranks.get(concerns[0]) ?? ranks.size;
  const found = rows.filter((row) => matches(row, choice.find)).sort((a, b) => rankOf(a) - rankOf(b));
  const hidden = found.length - MOST_ROWS;
  return html`<section class="card" id="nodes">
    <div class="heading"><h2>Nodes</h2>
      <input id="find" type="search" value="${choice.find}" placeholder="Name, pipeline, release or state" aria-label="Find nodes" autocomplete="off"></div>
    <div class="scroll" tabindex="0"><table>
      <thead><tr><th>node<th>pipeline<th>state<th>release<th class="n">ticks/s<th class="n">signals/s<th class="n">p50<th class="n">p99<th>p99, last minute<th>drift</thead>
      <tbody>${found.slice(0, MOST_ROWS).map((row) => tableRow(row, input))}</tbody>
    </table></div>
    <p class="faint">${hidden > 0 && `Rows not shown: ${formatCount(hidden)}. Search to find them.`}${found.length === 0 && "No node was found."}</p>
  </section>`;
}
