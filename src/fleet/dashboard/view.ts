import { total } from "../../base/lists.ts";
import { type Html, html } from "../../base/page/html.ts";
import { DRIFT_KINDS, shortId } from "../../edge/internal.ts";
import type { RoundRecord } from "../federation/history.ts";
import type { Overview, PipelineOverview, ReleaseSummary } from "../overview.ts";
import { STAGES, stagesPassed } from "../rollout/order.ts";
import type { Sighting } from "../roster.ts";
import type { PipelineStatus } from "../status.ts";

/** Those that need attention come first. */
const MOST_ROWS = 200;

type Tone = "good" | "busy" | "warn" | "bad" | "quiet";

const count = (value: number): string => value.toLocaleString("en-US");
const micros = (value: number): string =>
  value > 0 ? `${value < 100 ? value.toPrecision(2) : count(Math.round(value))} µs` : "–";
const badge = (tone: Tone, text: string, title?: string): Html =>
  html`<span class="badge ${tone}" title="${title}">${text}</span>`;

function ago(time: number): string {
  const seconds = Math.max(0, (Date.now() - time) / 1000);
  const [amount, unit] =
    seconds < 120 ? [seconds, "s"] : seconds < 7200 ? [seconds / 60, "min"] : [seconds / 3600, "h"];
  return `${Math.round(amount)} ${unit} ago`;
}

/** Each release has a colour, the same wherever it shows. */
const hueOf = (id: string): number => Number.parseInt(id.slice(0, 4), 16) % 360;
const releaseTag = (id: string | undefined): Html =>
  id ? html`<code><i style="--hue:${hueOf(id)}"></i>${shortId(id)}</code>` : html`<span class="faint">no model</span>`;

const describe = ({ id, by, note, rollbackTo }: ReleaseSummary): Html =>
  html`${releaseTag(id)} <span class="faint">by ${by ?? "a removed key"}${rollbackTo && `, back to ${shortId(rollbackTo)}`}${note && `: ${note}`}</span>`;

function sparkline(values: readonly number[]): Html {
  const top = Math.max(...values, 1);
  const points = values.map(
    (value, i) => `${120 - 2 * (values.length - 1 - i)},${(21 - (20 * value) / top).toFixed(1)}`,
  );
  return html`<svg viewBox="0 0 120 22" width="120" height="22" role="img" aria-label="p99 over the last minute"><polyline points="${points.join(" ")}"/></svg>`;
}

function rolloutPanel({ rollout }: PipelineOverview): Html {
  if (!rollout) return html`<p class="faint">No rollout yet.</p>`;
  const { stage, reason, since, release, canaries, members, count: votes } = rollout;
  const reached = stagesPassed(stage);
  const steps = STAGES.map((name, i) => {
    const share = i < reached ? 1 : i === reached ? (votes.passed.length + votes.declined) / votes.nodes : 0;
    const label = i === reached ? `${count(votes.passed.length)} of ${count(votes.nodes)} passed` : "";
    return html`<li><b>${name}</b> <span class="faint">${label}</span><progress value="${share}"></progress></li>`;
  });
  const tones: Partial<Record<typeof stage, Tone>> = {
    done: "good",
    aborted: "bad",
    inconclusive: "warn",
    declined: "quiet",
  };
  const remark =
    reason ?? (stage === "done" ? `${count(members)} nodes, ${count(canaries)} as canaries` : votes.waiting);
  return html`<p>${badge(tones[stage] ?? "busy", stage)} ${describe(release)} <span class="faint">· ${ago(since)}</span></p>
    ${reached >= 0 && html`<ol class="stages">${steps}</ol>`}<p class="faint remark">${remark}</p>`;
}

function roundRow({ number, why, started, ended, expires, included, leftOut, failure, release }: RoundRecord): Html {
  const unfinished = expires > Date.now() ? badge("busy", "training") : badge("warn", "abandoned");
  const result = failure ? html`${badge("warn", "failed")} ${failure}` : ended ? releaseTag(release) : unfinished;
  const absent = leftOut.map(({ node, reason }) => `${node}: ${reason}`).join("\n");
  return html`<tr><td>${number}<td>${ago(started)}<td>${why}<td title="${absent}">${ended !== undefined && `${included.length} of ${included.length + leftOut.length}`}<td>${result}`;
}

function pipelineCard(overview: PipelineOverview, nodes: readonly Sighting[]): Html {
  const { pipeline, stable, rounds } = overview;
  const cells = nodes.flatMap(({ node, present, enrolled, pipelines }) =>
    pipelines
      .filter((own) => enrolled && own.pipeline === pipeline)
      .map(
        ({ release }) =>
          html`<i class="${!present && "absent"}" style="--hue:${hueOf(release ?? "0")}" title="${node}"></i>`,
      ),
  );
  return html`<section class="card"><h2>${pipeline}</h2>
    <p><span class="faint">stable</span> ${stable ? describe(stable) : html`<span class="faint">is each node's own model</span>`}</p>
    <div class="map">${cells}</div>
    <h3>Rollout</h3>${rolloutPanel(overview)}
    ${rounds.length > 0 && html`<h3>Federation</h3><table class="rounds"><tr><th>round<th>began<th>why<th>nodes<th>result${rounds.slice(0, 5).map(roundRow)}</table>`}
  </section>`;
}

function driftBadge({ drift }: PipelineStatus): Html {
  const drifted = DRIFT_KINDS.filter((kind) => drift[kind].state === "drifted");
  if (drifted.length > 0)
    return badge("warn", drifted.join(", "), drifted.flatMap((kind) => drift[kind].columns).join(", "));
  return DRIFT_KINDS.some((kind) => drift[kind].state === "steady")
    ? badge("good", "steady")
    : badge("quiet", "calibrating");
}

function updateBadge({ progress }: PipelineStatus): Html {
  if (!progress) return html``;
  const { phase, verdict, reason } = progress;
  const tones = { pass: "good", inconclusive: "busy", fail: "bad", declined: "quiet" } as const;
  const ended = { pass: "running", inconclusive: "waiting", fail: "refused", declined: "declined" };
  return html`${badge(tones[verdict], phase === "done" ? ended[verdict] : phase)} <span class="faint">${reason}</span>`;
}

function nodeRow({ node, present, enrolled, latencies }: Sighting, status: PipelineStatus): Html {
  const { pipeline, release, ticks, signals, p50Micros, p99Micros } = status;
  const mark = !enrolled ? badge("warn", "not enrolled") : !present && badge("bad", "silent");
  return html`<tr><th>${node} ${mark}<td>${pipeline}<td>${releaseTag(release)}<td class="n">${count(ticks)}<td class="n">${count(signals)}
    <td class="n">${micros(p50Micros)}<td class="n">${micros(p99Micros)}<td>${sparkline(latencies)}<td>${driftBadge(status)}<td class="update">${updateBadge(status)}`;
}

export function renderFleet({ fleet, nodes, pipelines }: Overview): Html {
  const rows = nodes.flatMap((node) => node.pipelines.map((status) => ({ node, status })));
  const live = rows.filter(({ node }) => node.present && node.enrolled);
  const isTroubled = ({ node, status }: (typeof rows)[number]): boolean =>
    (node.enrolled && !node.present) || status.wantsRetraining || status.progress?.verdict === "fail";
  const shown = rows.length > MOST_ROWS ? rows.toSorted((a, b) => Number(isTroubled(b)) - Number(isTroubled(a))) : rows;
  const enrolled = nodes.filter((node) => node.enrolled);
  const tiles = {
    "nodes up": `${count(enrolled.filter(({ present }) => present).length)} of ${count(enrolled.length)}`,
    ticks: count(total(live.map(({ status }) => status.ticks))),
    "worst p99": micros(live.reduce((worst, { status }) => Math.max(worst, status.p99Micros), 0)),
    "ask for retraining": count(live.filter(({ status }) => status.wantsRetraining).length),
  };
  return html`<h1>${fleet}</h1>
    <dl class="tiles">${Object.entries(tiles).map(([name, value]) => html`<div class="card"><dt>${name}<dd>${value}</div>`)}</dl>
    <div class="pipelines">${pipelines.map((pipeline) => pipelineCard(pipeline, nodes))}</div>
    <section class="card"><h2>Nodes</h2><table class="nodes">
      <tr><th>node<th>pipeline<th>release<th class="n">ticks<th class="n">signals<th class="n">p50<th class="n">p99<th>last minute<th>drift<th>update
      ${shown.slice(0, MOST_ROWS).map(({ node, status }) => nodeRow(node, status))}</table>
      ${rows.length > MOST_ROWS && html`<p class="faint">and ${count(rows.length - MOST_ROWS)} more</p>`}</section>`;
}
