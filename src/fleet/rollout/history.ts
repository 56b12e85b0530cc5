import { parseJson } from "../../base/json-file.ts";
import { hashOf, RELEASE, type Release } from "../../edge/internal.ts";
import type { Signed } from "../trust/keys.ts";
import { isUnderWay, type Order } from "./order.ts";

/** For a release inside an order that has been verified. */
export const releaseIn = ({ text }: Signed): Release => parseJson(RELEASE, text, "a release");
export const idOf = ({ text }: Signed): string => hashOf(text);

/** The releases that have been stable, newest first. */
const historyOf = ({ stable, earlier }: Order): Signed[] => (stable ? [stable.release, ...earlier] : earlier);

/** The one release whose id starts like that. */
export function releaseNamed(order: Order, start: string): Signed | undefined {
  const [first, second] = historyOf(order).filter((release) => idOf(release).startsWith(start));
  return second ? undefined : first;
}

/**
 * What the fleet ran before its present model. A rollback stands in the place of the release that it brought back, so
 * each one goes a step further, and none returns to a model that was rolled back.
 */
export function releaseBefore(order: Order): Signed | undefined {
  const history = historyOf(order);
  if (isUnderWay(order.rollout)) return history[0];
  let sought: string | undefined;
  for (const [i, release] of history.entries()) {
    if (sought && idOf(release) !== sought) continue;
    sought = releaseIn(release).rollbackTo;
    if (!sought) return history[i + 1];
  }
  return undefined;
}
