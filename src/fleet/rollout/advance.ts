// The state machine of a rollout.
import { unique } from "../../base/lists.ts";
import { hashOf } from "../../edge/internal.ts";
import type { Attendee } from "../roster.ts";
import { hasExpired, patienceOf, startOf } from "./expiry.ts";
import { isUnderWay, type Order, type Rollout, type RolloutOutcome, type RolloutStage } from "./order.ts";

/** For an order to reach every node before they switch together. */
const LEAD_MILLIS = 2000;
const KEPT_RELEASES = 16;
const NAMED_NODES = 3;

export type NodeReport = Pick<Attendee, "node" | "present" | "progress">;

export interface Count {
  /** Of the nodes whose reports decide the present stage. */
  readonly nodes: number;
  readonly passed: readonly string[];
  readonly declined: number;
  /** Of the nodes that have done neither: which are silent, and then what one of the others is waiting for. */
  readonly waiting?: string;
  readonly failure?: string;
}

function describeSilent(names: readonly string[]): string {
  const more = names.length > NAMED_NODES ? ` and ${names.length - NAMED_NODES} more` : "";
  return `${names.slice(0, NAMED_NODES).join(", ")}${more} ${names.length > 1 ? "are" : "is"} silent`;
}

export function countVotes({ attempt, stage, members, canaries }: Rollout, reports: readonly NodeReport[]): Count {
  const heard = new Map(reports.filter(({ progress }) => progress?.attempt === attempt).map((one) => [one.node, one]));
  const deciding = stage === "canary" ? canaries : members;
  const hasPassed = (name: string): boolean => {
    const { present, progress } = heard.get(name) ?? {};
    return Boolean(present) && progress?.verdict === "pass" && (stage === "shadow" || progress.phase !== "shadow");
  };
  const hasDeclined = (name: string): boolean => heard.get(name)?.progress?.verdict === "declined";
  const explain = (name: string | undefined): string | undefined =>
    name && `${name}: ${heard.get(name)?.progress?.reason ?? "it has not switched yet"}`;
  const present = new Set(reports.filter((report) => report.present).map(({ node }) => node));
  const undecided = deciding.filter((name) => !hasPassed(name) && !hasDeclined(name));
  const silent = undecided.filter((name) => !present.has(name));
  const causes = [silent.length > 0 && describeSilent(silent), explain(undecided.find((name) => present.has(name)))];
  return {
    nodes: deciding.length,
    passed: deciding.filter(hasPassed),
    declined: deciding.filter(hasDeclined).length,
    waiting: causes.filter(Boolean).join("; ") || undefined,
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

/** The order that sends a release into the shadow. */
export function begin(
  pipeline: string,
  order: Order | undefined,
  rollout: Omit<Rollout, "stage" | "ran" | "canaries">,
): Order {
  return {
    format: 2,
    pipeline,
    serial: rollout.attempt,
    stable: order?.stable,
    earlier: order?.earlier ?? [],
    rollout: { ...rollout, stage: "shadow", ran: ["shadow"], canaries: [] },
  };
}

export function end(order: Order, stage: RolloutOutcome, now: number, reason?: string): Order {
  const { rollout } = order;
  return { ...order, rollout: { ...rollout, stage, since: now, endedIn: rollout.ran.at(-1), reason } };
}

/** Makes the rollout's release the stable one. */
export function settle(order: Order, now: number): Order {
  const { attempt, release, gates } = order.rollout;
  const earlier = [...(order.stable ? [order.stable.release] : []), ...order.earlier].slice(0, KEPT_RELEASES);
  return { ...end(order, "done", now), stable: { attempt, release, gates }, earlier };
}

/** The order that follows from the nodes' reports, or undefined if it is too soon. It depends on nothing else. */
export function advance(order: Order, reports: readonly NodeReport[], now: number): Order | undefined {
  const { rollout } = order;
  const { stage, plan } = rollout;
  if (!isUnderWay(rollout)) return undefined;
  const enter = (next: RolloutStage, change: Partial<Rollout>): Order => ({
    ...order,
    rollout: { ...rollout, ...change, stage: next, since: now, ran: unique([...rollout.ran, next]) },
  });
  const { nodes, passed, declined, waiting, failure } = countVotes(rollout, reports);
  if (failure) return end(order, "aborted", now, failure);
  if (declined === nodes)
    return end(order, "declined", now, `every ${stage === "canary" ? "canary" : "node"} keeps its own model`);

  const elapsed = now - startOf(rollout);
  if (passed.length === 0 || (passed.length + declined) / nodes < plan.minShare)
    return elapsed > patienceOf(rollout) ? end(order, "inconclusive", now, waiting) : undefined;
  if (hasExpired(order, now)) return end(order, "inconclusive", now, "no controller moved it on in time");
  if (elapsed < plan.holdMillis) return undefined;
  if (stage === "all") return settle(order, now);
  const canaries = nextCanaries(rollout, reports);
  if (canaries) return enter("canary", { canaries });
  return enter("all", { plan: { ...plan, at: plan.at && Math.max(plan.at, now + LEAD_MILLIS) } });
}
