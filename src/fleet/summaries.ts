// What `pretick fleet status` and the dashboard show.
import type { RoundRecord } from "./federation/history.ts";
import type { Count } from "./rollout/advance.ts";
import type { Rollout } from "./rollout/order.ts";
import type { Sighting } from "./roster.ts";

export interface ReleaseSummary {
  readonly id: string;
  readonly by?: string;
  readonly note?: string;
  readonly rollbackTo?: string;
  readonly bundleBytes: number;
  /** What a node that runs the release before it has to fetch of the bundle. */
  readonly updateBytes: number;
}

export interface RolloutSummary extends Pick<Rollout, "stage" | "ran" | "endedIn" | "reason" | "since" | "attempt"> {
  readonly underWay: boolean;
  /** Its order still names a stage, but the nodes have left it. */
  readonly expired: boolean;
  readonly release: ReleaseSummary;
  readonly members: number;
  readonly canaries: number;
}

export type RoundOutcome =
  "training" | "abandoned" | "failed" | "on trial" | "adopted" | "declined" | "not adopted" | "unknown";

export interface RoundSummary extends RoundRecord {
  readonly outcome: RoundOutcome;
}

export interface PipelineOverview {
  readonly pipeline: string;
  readonly stable?: ReleaseSummary;
  readonly earlier: readonly ReleaseSummary[];
  readonly rollout?: RolloutSummary & { readonly count: Count };
  /** Newest first. */
  readonly rounds: readonly RoundSummary[];
}

/** Each kind of thing that needs attention, the gravest first. A fault costs signals or data now, and a warning may. */
export const CONCERNS = {
  silent: { severity: "fault", label: "silent" },
  unseen: { severity: "fault", label: "never seen" },
  feed: { severity: "fault", label: "feed down" },
  fault: { severity: "fault", label: "losing data" },
  empty: { severity: "warning", label: "no nodes" },
  rollout: { severity: "warning", label: "rollout failed" },
  unreleased: { severity: "warning", label: "no release" },
  refused: { severity: "warning", label: "refused a release" },
  behind: { severity: "warning", label: "behind" },
  clock: { severity: "warning", label: "wrong clock" },
  retraining: { severity: "warning", label: "asks for retraining" },
  drift: { severity: "warning", label: "drifted" },
  round: { severity: "warning", label: "round failed" },
  stranger: { severity: "warning", label: "not enrolled" },
} as const;
export type ConcernKind = keyof typeof CONCERNS;

/** It is of a node, of a pipeline, of one pipeline on one node, or of the fleet. */
export interface Concern {
  readonly kind: ConcernKind;
  readonly severity: "fault" | "warning";
  readonly node?: string;
  /** The node's key, since a node that is not enrolled can take any name. */
  readonly key?: string;
  readonly pipeline?: string;
  readonly detail: string;
}

export interface Overview {
  readonly fleet: string;
  /** When it was taken, in milliseconds since 1970. */
  readonly time: number;
  readonly nodes: readonly Sighting[];
  readonly pipelines: readonly PipelineOverview[];
  /** The gravest first. */
  readonly attention: readonly Concern[];
}
