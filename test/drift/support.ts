import { range } from "../../src/base/lists.ts";
import type { Random } from "../support/random.ts";

export const COLUMNS = ["slow", "fast", "ticks", "constant", "patchy"];

/** Stationary, but autocorrelated, tied, constant and sometimes missing. */
export function marketLike(random: Pick<Random, "uniform">) {
  let [slow, fast] = [0, 0];
  const next = () => {
    slow = 0.97 * slow + random.uniform() - 0.5;
    fast = 0.5 * fast + random.uniform() - 0.5;
    return [slow, fast, Math.round(slow / 2), 7, random.uniform() < 0.05 ? Number.NaN : random.uniform()];
  };
  range(300).forEach(next);
  return (count: number) => range(count).map(next);
}
