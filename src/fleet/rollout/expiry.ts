// How long a stage may last. Controllers, nodes and the dashboard all go by this.
import { isUnderWay, type Order, type Rollout } from "./order.ts";

/** After a hold that is longer than the timeout, a controller has this long to move on. */
const AFTER_HOLD_MILLIS = 60_000;

/** From when the present stage's hold and timeout count. */
export const startOf = ({ stage, since, plan }: Rollout): number =>
  Math.max(since, stage === "all" ? (plan.at ?? 0) : 0);

/** How long the present stage waits for evidence. */
export const patienceOf = ({ stage, plan, warmUpMillis = 0 }: Rollout): number =>
  plan.timeoutMillis + (stage === "shadow" ? warmUpMillis : 0);

/** When the present stage runs out of time, in milliseconds since 1970. */
export function expiryOf(rollout: Rollout): number {
  const { holdMillis, timeoutMillis } = rollout.plan;
  return startOf(rollout) + Math.max(patienceOf(rollout), holdMillis + Math.min(timeoutMillis, AFTER_HOLD_MILLIS));
}

/** Whether the order says that a rollout is under way, although its time has run out and the nodes have left it. */
export const hasExpired = ({ rollout }: Pick<Order, "rollout">, now: number): boolean =>
  isUnderWay(rollout) && now > expiryOf(rollout);

/** Whether a rollout still stands in the way of another. */
export const isRunning = (order: Order, now: number): boolean => isUnderWay(order.rollout) && !hasExpired(order, now);
