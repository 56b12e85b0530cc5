// The table of nodes, for the dashboard and `pretick fleet status` alike.
import { formatMicros } from "../base/format.ts";
import { DRIFT_KINDS, shortId } from "../edge/internal.ts";
import { groupConcerns } from "./attention.ts";
import type { Sighting } from "./roster.ts";
import type { PipelineStatus } from "./status.ts";
import type { Concern, Overview } from "./summaries.ts";

/** Stands for a figure that is not known. */
export const UNKNOWN = "–";

/** One pipeline on one node, or a node that has reported none. */
export interface NodeRow {
  readonly node: Sighting;
  readonly status?: PipelineStatus;
  /** Those of the node and of this pipeline on it, the gravest first. */
  readonly concerns: readonly Concern[];
  /** Missing if nothing is to be said beside the concerns. */
  readonly activity?: { readonly label: string; readonly isChanging: boolean; readonly detail?: string };
  readonly p50: string;
  readonly p99: string;
  readonly drift: string;
}

function activityOf({ release, progress, next }: PipelineStatus, isWell: boolean): NodeRow["activity"] {
  if (progress && progress.phase !== "done") {
    const detail = progress.verdict === "pass" ? "it has passed" : progress.reason;
    return { label: progress.phase, isChanging: true, detail };
  }
  if (next)
    return {
      label: "switching",
      isChanging: true,
      detail: `to ${shortId(next.release)}, symbols left: ${next.symbolsLeft}`,
    };
  if (!isWell) return undefined;
  if (!release) return { label: "no model", isChanging: false };
  const detail = progress?.verdict === "declined" ? `declined the last release: ${progress.reason}` : undefined;
  return { label: "running", isChanging: false, detail };
}

function driftOf({ drift }: PipelineStatus, hasFeed: boolean): string {
  const drifted = DRIFT_KINDS.filter((kind) => drift[kind].state === "drifted").join(", ");
  return drifted || (hasFeed ? drift.features.state : UNKNOWN);
}

const latency = (micros: number): string => (micros > 0 ? formatMicros(micros) : UNKNOWN);

function rowOf(node: Sighting, status: PipelineStatus | undefined, concerns: readonly Concern[]): NodeRow {
  if (!status || !node.present) return { node, status, concerns, p50: UNKNOWN, p99: UNKNOWN, drift: UNKNOWN };
  return {
    node,
    status,
    concerns,
    activity: activityOf(status, concerns.length === 0),
    p50: latency(status.p50Micros),
    p99: latency(status.p99Micros),
    drift: driftOf(status, !status.feedsEnded && !status.feedFaults?.length),
  };
}

export function nodeRows({ nodes, attention }: Overview): NodeRow[] {
  const byKey = groupConcerns(attention, ({ key }) => key);
  return nodes.flatMap((node) => {
    const own = (byKey.get(node.key) ?? []).filter((concern) => concern.node === node.node);
    if (node.pipelines.length === 0) return [rowOf(node, undefined, own)];
    return node.pipelines.map((status) =>
      rowOf(
        node,
        status,
        own.filter(({ pipeline = status.pipeline }) => pipeline === status.pipeline),
      ),
    );
  });
}
