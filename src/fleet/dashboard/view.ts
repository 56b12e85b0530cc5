import { counted, formatCount, formatMicros } from "../../base/format.ts";
import { total, unique } from "../../base/lists.ts";
import { type Html, html } from "../../base/page/html.ts";
import { groupConcerns } from "../attention.ts";
import { nodeRows, UNKNOWN } from "../node-rows.ts";
import { CONCERNS, type Concern, type ConcernKind, type Overview } from "../summaries.ts";
import type { ViewChoice } from "./client/protocol.ts";
import { badge, currentSample, faint, linkTo, nodeLink, toneOf, type ViewInput } from "./marks.ts";
import { nodePanel } from "./node-panel.ts";
import { nodeTable } from "./node-table.ts";
import { pipelineCard } from "./pipeline-card.ts";

/** Of each kind. A link leads to the rest. */
const SHOWN_CONCERNS = 3;

function verdictOf({ attention }: Overview): string {
  const groups = [...groupConcerns(attention, ({ severity }) => severity)];
  return groups.map(([severity, { length }]) => counted(length, severity)).join(", ") || "Nothing needs attention";
}

function concernGroup(kind: ConcernKind, concerns: readonly Concern[], choice: ViewChoice): Html {
  const { label } = CONCERNS[kind];
  const line = ({ node, key, pipeline, detail }: Concern): Html =>
    html`<p id="${kind}-${key}-${pipeline}"><b>${node ? nodeLink(node, choice) : pipeline}</b>${node && pipeline && ` / ${pipeline}`}${(node ?? pipeline) && faint(" · ")}${faint(detail)}</p>`;
  const nodes = unique(concerns.flatMap(({ key }) => key ?? [])).length;
  const isCut = nodes > 0 && concerns.length > SHOWN_CONCERNS;
  return html`<li id="concern-${kind}"><p>${badge(toneOf(CONCERNS[kind]), label)}</p>
    <div>${(isCut ? concerns.slice(0, SHOWN_CONCERNS - 1) : concerns).map(line)}
      ${isCut && html`<p><a href="${linkTo(choice, { find: label })}">Show all, on ${counted(nodes, "node")}</a></p>`}</div></li>`;
}

function attentionCard({ overview, choice }: ViewInput): Html {
  const { attention } = overview;
  const groups = [...groupConcerns(attention, ({ kind }) => kind)];
  return html`<section class="card ${attention.length > 0 ? toneOf(attention[0]) : "good"}" id="attention">
    <h2>${verdictOf(overview)}</h2><ul>${groups.map(([kind, concerns]) => concernGroup(kind, concerns, choice))}</ul></section>`;
}

function tiles(input: ViewInput): Html {
  const enrolled = input.overview.nodes.filter((node) => node.enrolled);
  const up = enrolled.filter(({ present }) => present).length;
  const samples = input.rows.flatMap((row) => currentSample(row, input) ?? []);
  const sum = (of: "ticksPerSecond" | "signalsPerSecond"): string =>
    samples.length > 0 ? formatCount(total(samples.map((sample) => sample[of]))) : UNKNOWN;
  const worst = samples.reduce((most, { p99Micros }) => Math.max(most, p99Micros), 0);
  const tile = (name: string, value: string, tone = ""): Html =>
    html`<div class="card"><dt>${name}<dd class="${tone}">${value}</div>`;
  return html`<dl class="tiles">${[
    tile("nodes up", `${formatCount(up)} of ${formatCount(enrolled.length)}`, up < enrolled.length ? "bad" : ""),
    tile("ticks a second", sum("ticksPerSecond")),
    tile("signals a second", sum("signalsPerSecond")),
    tile("worst p99", worst > 0 ? formatMicros(worst) : UNKNOWN),
  ]}</dl>`;
}

export function renderFleet(parts: Omit<ViewInput, "rows">): { readonly title: string; readonly markup: string } {
  const { overview, choice } = parts;
  const input = { ...parts, rows: nodeRows(overview) };
  const view = html`<h1>${overview.fleet}</h1>${tiles(input)}${attentionCard(input)}
    <div class="pipelines">${overview.pipelines.map((pipeline) => pipelineCard(pipeline, input))}</div>
    ${nodeTable(input)}${choice.node !== "" && nodePanel(input)}`;
  return { title: `${overview.fleet}: ${verdictOf(overview).toLowerCase()}`, markup: view.text };
}
