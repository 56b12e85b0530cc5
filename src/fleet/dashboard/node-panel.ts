import { formatAge, formatCount, formatMicros } from "../../base/format.ts";
import { type Html, html } from "../../base/page/html.ts";
import { type NodeRow, UNKNOWN } from "../node-rows.ts";
import type { Sighting } from "../roster.ts";
import {
  ago,
  currentSample,
  faint,
  linkTo,
  releaseTag,
  samplesOf,
  stateLines,
  toneOf,
  toneOfRow,
  type ViewInput,
} from "./marks.ts";
import { KEPT_MILLIS, type NodeEvent } from "./node-history.ts";
import { trace } from "./trace.ts";

const CHARTS = [
  { of: "ticksPerSecond", label: "ticks a second", format: formatCount },
  { of: "signalsPerSecond", label: "signals a second", format: formatCount },
  { of: "p99Micros", label: "p99", format: (micros: number) => (micros > 0 ? formatMicros(micros) : UNKNOWN) },
] as const;

const utc = (time: number): string => new Date(time).toISOString().slice(0, 19).replace("T", " ");

function pipelineSection(row: NodeRow, input: ViewInput): Html {
  const { status, concerns, activity, drift } = row;
  if (!status) return html``;
  const [samples, current] = [samplesOf(row, input), currentSample(row, input)];
  const charts = CHARTS.map(({ of, label, format }) => {
    const { svg, top } = trace(samples, { of, label, now: input.overview.time, spanMillis: KEPT_MILLIS });
    return html`<figure><figcaption class="heading"><span><b>${current ? format(current[of]) : UNKNOWN}</b> ${label}</span>${faint(top > 0 && `at most ${format(top)}`)}</figcaption>${svg}</figure>`;
  });
  return html`<section><h3>${status.pipeline}</h3>
    <div>${stateLines({ concerns: concerns.filter(({ pipeline }) => pipeline), activity }, toneOfRow(row))}</div>
    <p>${releaseTag(status.release)} ${faint(`· ${formatCount(status.ticks)} ticks · ${formatCount(status.signals)} signals${drift === UNKNOWN ? "" : ` · drift: ${drift}`}`)}</p>
    ${charts}<p class="heading faint axis"><span>${formatAge(KEPT_MILLIS)} ago</span><span>now</span></p></section>`;
}

const eventItem = ({ number, time, severity, pipeline, text }: NodeEvent, hasSeveral: boolean): Html =>
  html`<li id="event-${number}"><time class="faint">${utc(time)}</time><span class="${severity && toneOf({ severity })}">${hasSeveral && pipeline && `${pipeline}: `}${text}</span></li>`;

function presence({ present, lastSeen, run }: Sighting, now: number): string {
  if (present) return run ? `Up for ${formatAge(run.uptime)}.` : "Up.";
  return lastSeen === undefined
    ? ""
    : `Last seen at ${utc(lastSeen)} UTC, ${ago(lastSeen, now)}. The figures are of that time.`;
}

function nodeSections(rows: readonly NodeRow[], input: ViewInput): Html {
  const [{ node, concerns }] = rows;
  const events = input.histories.get(node.key)?.events ?? [];
  return html`<div>${stateLines({ concerns: concerns.filter(({ pipeline }) => !pipeline) }, "good")}</div>
    <p class="faint">${presence(node, input.overview.time)}</p>
    ${rows.map((row) => pipelineSection(row, input))}
    <h3>History, in UTC</h3>
    ${events.length > 0 ? html`<ol class="events">${events.map((event) => eventItem(event, rows.length > 1))}</ol>` : html`<p class="faint">Nothing has changed since the dashboard started.</p>`}
    <h3>Key</h3><p><code>${node.key}</code></p>`;
}

/** The node that is open, with its history. Of several with one name, it is the enrolled one. */
export function nodePanel(input: ViewInput): Html {
  const { overview, rows, choice } = input;
  const named = overview.nodes.filter(({ node }) => node === choice.node);
  const chosen = named.find(({ enrolled }) => enrolled) ?? named[0];
  const own = rows.filter(({ node }) => node === chosen);
  return html`<aside class="card" id="panel-${choice.node}" data-node="${choice.node}" tabindex="-1" aria-label="${choice.node}">
    <div class="heading"><h2>${choice.node}</h2><a href="${linkTo(choice, { node: "" })}">Close</a></div>
    ${own.length > 0 ? nodeSections(own, input) : html`<p class="faint">The fleet has no node of this name.</p>`}
  </aside>`;
}
