import { formatAge } from "../../base/format.ts";
import { shortId } from "../../edge/internal.ts";
import { describeStage, groupConcerns } from "../../fleet/attention.ts";
import { type NodeRow, nodeRows, UNKNOWN } from "../../fleet/node-rows.ts";
import {
  CONCERNS,
  type Concern,
  type Overview,
  type PipelineOverview,
  type ReleaseSummary,
  type RolloutSummary,
} from "../../fleet/summaries.ts";
import { counted, formatBytes, formatCount, printable, table } from "../terminal.ts";

/** Of each kind. The table of nodes marks them all. */
const MOST_CONCERNS = 5;

const describe = ({ id, by = "a removed key", note, rollbackTo }: ReleaseSummary): string =>
  `${shortId(id)} by ${by}${rollbackTo ? `, back to ${shortId(rollbackTo)}` : ""}${note ? `: ${note}` : ""}`;

export function rolloutLine(rollout: RolloutSummary): string {
  const { reason, release, members } = rollout;
  const size = `${formatBytes(release.updateBytes)} to send of ${formatBytes(release.bundleBytes)}`;
  const nodes = counted(members, "node");
  return printable(`${describeStage(rollout)}: ${describe(release)} (${nodes}, ${size})${reason ? `. ${reason}` : ""}`);
}

function nodeCells({ node, status, concerns, activity, p50, p99, drift }: NodeRow, now: number): string[] {
  const states = concerns.map(({ kind, detail }) => CONCERNS[kind].label + (kind === "stranger" ? `: ${detail}` : ""));
  if (activity) states.push([activity.label, activity.detail].filter(Boolean).join(": "));
  return [
    node.node,
    status?.pipeline ?? UNKNOWN,
    status?.release ? shortId(status.release) : status ? "none" : UNKNOWN,
    status ? formatCount(status.ticks) : UNKNOWN,
    p50,
    p99,
    drift,
    node.present ? "now" : node.lastSeen === undefined ? UNKNOWN : `${formatAge(now - node.lastSeen)} ago`,
    states.join(", "),
  ];
}

const pipelineTable = ({ pipeline, stable, earlier, rollout, rounds }: PipelineOverview): string =>
  table([
    [pipeline, "stable", stable ? describe(stable) : "none"],
    ...earlier.slice(0, 3).map((release) => ["", "before", describe(release)]),
    ...(rollout ? [["", "rollout", rolloutLine(rollout)]] : []),
    ...rounds.slice(0, 1).map(({ number, outcome }) => ["", `round ${number}`, outcome]),
  ]);

function attentionTable(attention: readonly Concern[]): string {
  const rows = [...groupConcerns(attention, ({ kind }) => kind)].flatMap(([kind, concerns]) => {
    const lead = [CONCERNS[kind].severity, CONCERNS[kind].label];
    const more = concerns.length - MOST_CONCERNS;
    return [
      ...concerns
        .slice(0, MOST_CONCERNS)
        .map(({ node, pipeline, detail }) => [...lead, [node, pipeline].filter(Boolean).join(" "), detail]),
      ...(more > 0 ? [[...lead, `and ${formatCount(more)} more`]] : []),
    ];
  });
  return table(rows);
}

/** What needs attention comes last, where a long table of nodes does not push it off the screen. */
export function statusParagraphs(overview: Overview): string[] {
  const { time, nodes, pipelines, attention } = overview;
  const head = ["node", "pipeline", "release", "ticks", "p50", "p99", "drift", "seen", "state"];
  const enrolled = nodes.filter((node) => node.enrolled);
  const up = `Nodes up: ${formatCount(enrolled.filter(({ present }) => present).length)} of ${formatCount(enrolled.length)}.`;
  return [
    nodes.length > 0 ? table([head, ...nodeRows(overview).map((row) => nodeCells(row, time))], "lllrrr") : "",
    ...pipelines.map(pipelineTable),
    attention.length > 0 ? `${up} Needs attention:\n${attentionTable(attention)}` : `${up} Nothing needs attention.`,
  ];
}
