// The state machine of a rollout.
import { hashOf } from "../../edge/internal.ts";
import type { Attendee } from "../roster.ts";
import { isUnderWay, type Order, type Rollout } from "./order.ts";

/** For an order to reach every node before they switch together. */
const LEAD_MILLIS = 2000;
const KEPT_RELEASES = 16;

export type NodeReport = Pick<Attendee, "node" | "present" | "progress">;

export interface Count {
  /** Of the nodes whose reports decide the present stage. */
  readonly nodes: number;
  readonly passed: readonly string[];
  readonly declined: number;
  /** What a node that has done neither is waiting for. */
  readonly waiting?: string;
  readonly failure?: string;
}

export function countVotes({ attempt, stage, members, canaries }: Rollout, reports: readonly NodeReport[]): Count {
  const heard = new Map(reports.filter(({ progress }) => progress?.attempt === attempt).map((one) => [one.node, one]));
  const deciding = stage === "canary" ? canaries : members;
  const hasPassed = (name: string): boolean => {
    const { present, progress } = heard.get(name) ?? {};
    return Boolean(present) && progress?.verdict === "pass" && (stage === "shadow" || progress.phase !== "shadow");
  };
  const hasDeclined = (name: string): boolean => heard.get(name)?.progress?.verdict === "declined";
  const explain = (name: string | undefined): string | undefined => {
    const { present, progress } = (name && heard.get(name)) || {};
    return name && `${name}: ${progress?.reason ?? (present ? "it has not switched yet" : "it is silent")}`;
  };
  return {
    nodes: deciding.length,
    passed: deciding.filter(hasPassed),
    declined: deciding.filter(hasDeclined).length,
    waiting: explain(deciding.find((name) => !hasPassed(name) && !hasDeclined(name))),
    failure: explain([...heard.values()].find(({ progress }) => progress?.verdict === "fail")?.node),
  };
}

/** The next canary step that adds a node and leaves one out, drawn from those that have passed the shadow. */
function nextCanaries(
  { attempt, plan, members, canaries }: Rollout,
  reports: readonly NodeReport[],
): string[] | undefined {
  const isFit = ({ present, progress }: NodeReport): boolean =>
    present && progress?.attempt === attempt && progress.verdict === "pass";
  const isMember = new Set(members);
  const isCanary = new Set(canaries);
  const fit = reports.filter((report) => isFit(report) && isMember.has(report.node) && !isCanary.has(report.node));
  const lots = fit.map(({ node }) => `${hashOf(`${attempt} ${node}`)}${node}`).sort();
  const size = plan.steps.map((share) => Math.ceil(share * members.length)).find((count) => count > canaries.length);
  if (size === undefined || size >= canaries.length + fit.length) return undefined;
  return [...canaries, ...lots.slice(0, size - canaries.length).map((lot) => lot.slice(64))];
}

export function settle(order: Order, rollout: Rollout): Order {
  const { attempt, release, gates } = rollout;
  const earlier = [...(order.stable ? [order.stable.release] : []), ...order.earlier].slice(0, KEPT_RELEASES);
  return { ...order, stable: { attempt, release, gates }, earlier, rollout: { ...rollout, stage: "done" } };
}

/** The order that follows from the nodes' reports, or undefined if it is too soon. It depends on nothing else. */
export function advance(order: Order, reports: readonly NodeReport[], now: number): Order | undefined {
  const { rollout } = order;
  const { stage, plan } = rollout;
  if (!isUnderWay(rollout)) return undefined;
  const move = (change: Partial<Rollout>): Order => ({ ...order, rollout: { ...rollout, since: now, ...change } });
  const { nodes, passed, declined, waiting, failure } = countVotes(rollout, reports);
  if (failure) return move({ stage: "aborted", reason: failure });
  if (declined === nodes)
    return move({ stage: "declined", reason: `every ${stage === "canary" ? "canary" : "node"} keeps its own model` });

  const patience = plan.timeoutMillis + (stage === "shadow" ? (rollout.warmUpMillis ?? 0) : 0);
  const elapsed = now - Math.max(rollout.since, stage === "all" ? (plan.at ?? 0) : 0);
  if (passed.length === 0 || (passed.length + declined) / nodes < plan.minShare)
    return elapsed > patience ? move({ stage: "inconclusive", reason: waiting }) : undefined;
  if (elapsed < plan.holdMillis) return undefined;
  if (stage === "all") return settle(order, { ...rollout, since: now });
  const canaries = nextCanaries(rollout, reports);
  if (canaries) return move({ stage: "canary", canaries });
  return move({ stage: "all", plan: { ...plan, at: plan.at && Math.max(plan.at, now + LEAD_MILLIS) } });
}
