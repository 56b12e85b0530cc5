// Decides what in a fleet needs attention, for the dashboard and `pretick fleet status` alike.
import { formatAge } from "../base/format.ts";
import { getOrAdd } from "../base/lists.ts";
import { DRIFT_KINDS, shortId } from "../edge/internal.ts";
import type { Sighting } from "./roster.ts";
import type { PipelineStatus } from "./status.ts";
import {
  CONCERNS,
  type Concern,
  type ConcernKind,
  type Overview,
  type PipelineOverview,
  type RolloutSummary,
} from "./summaries.ts";

/** Below this, a slow report cannot be told from a slow clock. */
const WRONG_CLOCK_MILLIS = 5000;
const NAMED_COLUMNS = 3;
const KINDS = Object.keys(CONCERNS) as ConcernKind[];

/** The detail of each kind that applies. */
type Findings = Partial<Record<ConcernKind, string | false>>;

const concernsIn = (findings: Findings, subject: Pick<Concern, "node" | "key" | "pipeline"> = {}): Concern[] =>
  KINDS.flatMap((kind) => {
    const detail = findings[kind];
    return detail ? [{ kind, severity: CONCERNS[kind].severity, ...subject, detail }] : [];
  });

/** Such as "features (spread, imbalance), predictions", or nothing. */
export function describeDrift({ drift }: PipelineStatus): string {
  const drifted = DRIFT_KINDS.filter((kind) => drift[kind].state === "drifted");
  const named = drifted.map((kind) => {
    const { columns } = drift[kind];
    const more = columns.length > NAMED_COLUMNS ? ` and ${columns.length - NAMED_COLUMNS} more` : "";
    return kind === "predictions" || columns.length === 0
      ? kind
      : `${kind} (${columns.slice(0, NAMED_COLUMNS).join(", ")}${more})`;
  });
  return named.join(", ");
}

/** Such as "canary", "aborted in shadow" or "rolled back". */
export function describeStage({ stage, endedIn, expired, release }: RolloutSummary): string {
  if (expired) return `expired in ${stage}`;
  if (stage === "done") return release.rollbackTo ? "rolled back" : stage;
  return endedIn ? `${stage} in ${endedIn}` : stage;
}

function findOnNode(node: Sighting, now: number): Findings {
  const { enrolled, present, time, lastSeen, key, faults = [], clockOffsetMillis: offset = 0 } = node;
  if (!enrolled) return { stranger: `its key is ${key}` };
  if (time === undefined) return { unseen: "it is enrolled, but no report of it is known" };
  if (lastSeen === undefined) return { silent: "last seen at an unknown time, since its clock was wrong" };
  if (!present) return { silent: `last seen ${formatAge(now - lastSeen)} ago` };
  return {
    fault: faults.join("; "),
    clock: Math.abs(offset) > WRONG_CLOCK_MILLIS && `${formatAge(Math.abs(offset))} ${offset > 0 ? "ahead" : "behind"}`,
  };
}

function findOnStatus(status: PipelineStatus, { stable, rollout }: Partial<PipelineOverview> = {}): Findings {
  const { release, progress, feedFaults = [], feedsEnded, wantsRetraining } = status;
  const drift = describeDrift(status);
  const isBehind = stable && release !== stable.id && !rollout?.underWay && progress?.verdict !== "declined";
  const why = progress?.reason && progress.verdict === "inconclusive" ? `: ${progress.reason}` : "";
  return {
    feed: feedFaults.join("; ") || (feedsEnded && "its feed has ended"),
    refused: progress?.verdict === "fail" && (progress.reason || "it gave no reason"),
    behind: isBehind && `it runs ${release ? shortId(release) : "no model"}, not ${shortId(stable.id)}${why}`,
    retraining: wantsRetraining && (drift ? `lasting drift in ${drift}` : "lasting drift"),
    drift: !wantsRetraining && drift,
  };
}

function findOnPipeline({ stable, rollout, rounds }: PipelineOverview): Findings {
  const hasFailed = rollout && (rollout.expired || rollout.stage === "aborted" || rollout.stage === "inconclusive");
  const round = rounds.at(0);
  return {
    rollout: hasFailed && [describeStage(rollout), rollout.reason].filter(Boolean).join(": "),
    unreleased: !stable && !rollout?.underWay && "no release is stable: roll one out",
    round:
      (round?.outcome === "failed" || round?.outcome === "abandoned") &&
      `round ${round.number}: ${round.failure ?? "its coordinator is gone"}`,
  };
}

export function attentionOf({ time, nodes, pipelines }: Omit<Overview, "attention">): Concern[] {
  const byName = new Map(pipelines.map((overview) => [overview.pipeline, overview]));
  const ofNodes = nodes.flatMap((sighting) => {
    const { node, key, enrolled, present } = sighting;
    // What a silent node last said may no longer hold, and what a stranger says counts for nothing.
    const current = enrolled && present ? sighting.pipelines : [];
    return [
      ...concernsIn(findOnNode(sighting, time), { node, key }),
      ...current.flatMap((status) =>
        concernsIn(findOnStatus(status, byName.get(status.pipeline)), { node, key, pipeline: status.pipeline }),
      ),
    ];
  });
  return [
    ...concernsIn({ empty: !nodes.some(({ enrolled }) => enrolled) && "no node is enrolled" }),
    ...pipelines.flatMap((overview) => concernsIn(findOnPipeline(overview), { pipeline: overview.pipeline })),
    ...ofNodes,
  ].sort((a, b) => KINDS.indexOf(a.kind) - KINDS.indexOf(b.kind));
}

/** Keeps their order. */
export function groupConcerns<Key>(
  concerns: readonly Concern[],
  keyOf: (concern: Concern) => Key,
): Map<Key, Concern[]> {
  const groups = new Map<Key, Concern[]>();
  for (const concern of concerns) getOrAdd(groups, keyOf(concern), () => []).push(concern);
  return groups;
}
