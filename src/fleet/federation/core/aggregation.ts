import { PretickError } from "../../../base/errors.ts";
import { total } from "../../../base/lists.ts";
import type { Round, Settings } from "./settings.ts";

export interface Update {
  /** The trained weights less those that the round started from. */
  readonly change: Float32Array;
  /** How many rows it was trained on. */
  readonly weight: number;
}

/** The aggregate change, the sum of the weights, and the nodes whose changes are in it. */
export interface Aggregate extends Update {
  readonly included: readonly string[];
}

export function checkUpdate({ change, weight }: Update, { size, settings: { maxWeight } }: Round): void {
  if (change.length !== size) throw new PretickError(`its update has ${change.length} values, not ${size}`);
  if (!change.every(Number.isFinite)) throw new PretickError("its update is not finite");
  if (!Number.isInteger(weight) || weight < 1 || weight > maxWeight) {
    throw new PretickError(`its weight is not a whole number from 1 to maxWeight, ${maxWeight}`);
  }
}

function weightedMean(updates: readonly Update[]): Float32Array {
  const sum = new Float64Array(updates[0].change.length);
  const weights = total(updates.map(({ weight }) => weight));
  for (const { change, weight } of updates) {
    for (let i = 0; i < sum.length; i++) sum[i] += change[i] * (weight / weights);
  }
  return Float32Array.from(sum);
}

/** For each coordinate, the mean of all but the `cut` least and the `cut` greatest values. */
function trimmedMean(updates: readonly Update[], cut: number): Float32Array {
  const column = new Float64Array(updates.length);
  const middle = column.subarray(cut, updates.length - cut);
  return updates[0].change.map((_, i) => {
    for (let node = 0; node < column.length; node++) column[node] = updates[node].change[i];
    column.sort();
    return middle.reduce((sum, value) => sum + value) / middle.length;
  });
}

/** The median and the trimmed mean ignore weights, which a poisoning node would lie about. */
export function aggregate(updates: readonly Update[], settings: Pick<Settings, "aggregation" | "trim">): Float32Array {
  if (settings.aggregation === "mean") return weightedMean(updates);
  const cut = settings.aggregation === "median" ? (updates.length - 1) / 2 : settings.trim * updates.length;
  return trimmedMean(updates, Math.floor(cut));
}
