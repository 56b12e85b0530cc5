import { attentionOf } from "./attention.ts";
import type { Controller } from "./controller.ts";
import { type RoundRecord, readHistory } from "./federation/history.ts";
import { countVotes } from "./rollout/advance.ts";
import { hasExpired } from "./rollout/expiry.ts";
import { idOf, releaseIn } from "./rollout/history.ts";
import { isUnderWay, type Order, type Rollout } from "./rollout/order.ts";
import type { Overview, PipelineOverview, ReleaseSummary, RolloutSummary, RoundOutcome } from "./summaries.ts";
import type { Signed } from "./trust/keys.ts";

export type { Overview };

function summarize({ keyring }: Controller, signed: Signed): ReleaseSummary {
  const { note, rollbackTo, bundle, deltas } = releaseIn(signed);
  const id = idOf(signed);
  const by = keyring.authorizedName("release", signed.key);
  return { id, by, note, rollbackTo, bundleBytes: bundle.size, updateBytes: (deltas[0] ?? bundle).size };
}

export function summarizeRollout(controller: Controller, rollout: Rollout): RolloutSummary {
  const { stage, ran, endedIn, reason, since, attempt, release, members, canaries } = rollout;
  const expired = hasExpired({ rollout }, Date.now());
  return {
    stage,
    ran,
    endedIn,
    underWay: isUnderWay(rollout) && !expired,
    expired,
    reason: expired ? "its time ran out while no controller drove it" : reason,
    since,
    attempt,
    release: summarize(controller, release),
    members: members.length,
    canaries: canaries.length,
  };
}

/** A round's record ends when its result enters the shadow. What became of that, only the order tells. */
export function outcomeOf(round: RoundRecord, order: Order | undefined, now: number): RoundOutcome {
  const { ended, expires, attempt } = round;
  if (ended === undefined) return expires > now ? "training" : "abandoned";
  if (attempt === undefined) return "failed";
  if (!order) return "unknown";
  const { rollout, stable, earlier } = order;
  if (rollout.attempt === attempt && rollout.stage !== "done") {
    if (rollout.stage === "declined") return "declined";
    return isUnderWay(rollout) && !hasExpired(order, now) ? "on trial" : "not adopted";
  }
  const adopted = [...(stable ? [stable.release] : []), ...earlier].map((signed) => releaseIn(signed).sequence);
  if (adopted.includes(attempt)) return "adopted";
  // An order keeps only so many releases.
  return attempt > Math.min(...adopted) ? "not adopted" : "unknown";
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
      rounds: rounds.map((round) => ({ ...round, outcome: outcomeOf(round, order, Date.now()) })),
    };
  };
  await controller.syncKeys();
  await roster.recall();
  const pipelines = await Promise.all(controller.pipelines.map(describe));
  const state = { fleet: keyring.fleet, time: Date.now(), nodes: roster.nodes, pipelines };
  return { ...state, attention: attentionOf(state) };
}
