import type { Controller } from "./controller.ts";
import { type RoundRecord, readHistory } from "./federation/history.ts";
import { type Count, countVotes } from "./rollout/advance.ts";
import { idOf, releaseIn } from "./rollout/history.ts";
import type { Rollout } from "./rollout/order.ts";
import type { Sighting } from "./roster.ts";
import type { Signed } from "./trust/keys.ts";

export interface ReleaseSummary {
  readonly id: string;
  readonly by?: string;
  readonly note?: string;
  readonly rollbackTo?: string;
  readonly bundleBytes: number;
  /** What a node that runs the release before it has to fetch of the bundle. */
  readonly updateBytes: number;
}

export interface RolloutSummary extends Pick<Rollout, "stage" | "reason" | "since" | "attempt"> {
  readonly release: ReleaseSummary;
  readonly members: number;
  readonly canaries: number;
}

export interface PipelineOverview {
  readonly pipeline: string;
  readonly stable?: ReleaseSummary;
  readonly earlier: readonly ReleaseSummary[];
  readonly rollout?: RolloutSummary & { readonly count: Count };
  readonly rounds: readonly RoundRecord[];
}

/** A whole fleet, as `pretick fleet status` and the dashboard show it. */
export interface Overview {
  readonly fleet: string;
  readonly nodes: readonly Sighting[];
  readonly pipelines: readonly PipelineOverview[];
}

function summarize({ keyring }: Controller, signed: Signed): ReleaseSummary {
  const { note, rollbackTo, bundle, deltas } = releaseIn(signed);
  const id = idOf(signed);
  const by = keyring.authorizedName("release", signed.key);
  return { id, by, note, rollbackTo, bundleBytes: bundle.size, updateBytes: (deltas[0] ?? bundle).size };
}

export function summarizeRollout(controller: Controller, rollout: Rollout): RolloutSummary {
  const { stage, reason, since, attempt, release, members, canaries } = rollout;
  return {
    stage,
    reason,
    since,
    attempt,
    release: summarize(controller, release),
    members: members.length,
    canaries: canaries.length,
  };
}

export async function overviewOf(controller: Controller): Promise<Overview> {
  const { keyring, roster } = controller;
  const describe = async (pipeline: string): Promise<PipelineOverview> => {
    const [order, { rounds }] = await Promise.all([controller.order(pipeline), readHistory(controller, pipeline)]);
    return {
      pipeline,
      stable: order?.stable && summarize(controller, order.stable.release),
      earlier: order?.earlier.map((signed) => summarize(controller, signed)) ?? [],
      rollout: order && {
        ...summarizeRollout(controller, order.rollout),
        count: countVotes(order.rollout, roster.running(pipeline)),
      },
      rounds,
    };
  };
  return {
    fleet: keyring.fleet,
    nodes: roster.nodes,
    pipelines: await Promise.all(controller.pipelines.map(describe)),
  };
}
