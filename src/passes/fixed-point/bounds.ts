import { total } from "../../base/lists.ts";

/** The least and the greatest that a value can be. */
export interface Bounds {
  readonly low: number;
  readonly high: number;
}

export const boundsOf = (value: Bounds | number): Bounds =>
  typeof value === "number" ? { low: value, high: value } : { low: value.low, high: value.high };

export function hullOf(values: Iterable<Bounds | number>): Bounds {
  let low = Infinity;
  let high = -Infinity;
  for (const value of values) {
    low = Math.min(low, typeof value === "number" ? value : value.low);
    high = Math.max(high, typeof value === "number" ? value : value.high);
  }
  return { low, high };
}

export const clampTo = (value: number, { low, high }: Bounds): number => Math.min(Math.max(value, low), high);

export const signedBounds = (bits: number): Bounds => ({ low: -(2 ** (bits - 1)), high: 2 ** (bits - 1) - 1 });

export const covers = (outer: Bounds, inner: Bounds): boolean => outer.low <= inner.low && inner.high <= outer.high;

/** By bisection, the integer at which `holds` turns true, given that it is false `before` and true `after`. */
export function firstWhere(holds: (x: number) => boolean, before: number, after: number): number {
  if (after - before <= 1) return after;
  const middle = Math.floor((before + after) / 2);
  return holds(middle) ? firstWhere(holds, before, middle) : firstWhere(holds, middle, after);
}

/** For a function that is monotonic in each operand. */
const atCorners =
  (fn: (a: number, b: number) => number) =>
  (a: Bounds, b: Bounds): Bounds =>
    hullOf([fn(a.low, b.low), fn(a.low, b.high), fn(a.high, b.low), fn(a.high, b.high)]);

const BIT: Bounds = { low: 0, high: 1 };

/** The elementwise functions of a fixed-point graph, which are all that a hardware target has to print. */
export const BOUNDS = {
  add: atCorners((a, b) => a + b),
  sub: atCorners((a, b) => a - b),
  mul: atCorners((a, b) => a * b),
  /** By a constant. */
  shr: atCorners((a, b) => Math.floor(a / 2 ** b)),
  max: atCorners(Math.max),
  min: atCorners(Math.min),
  /** The second operand is not negative. */
  and: (_, mask) => ({ low: 0, high: mask.high }),
  /** Of bits. */
  or: () => BIT,
  xor: () => BIT,
  eq: () => BIT,
  lt: atCorners((a, b) => Number(a < b)),
  le: atCorners((a, b) => Number(a <= b)),
} satisfies Record<string, (a: Bounds, b: Bounds) => Bounds>;

export type IntegerFunction = keyof typeof BOUNDS;

export function boundsOfSum(terms: readonly (Bounds | number)[], weights: readonly number[]): Bounds {
  const products = terms.map((term, i) => BOUNDS.mul(boundsOf(term), boundsOf(weights[i])));
  return { low: total(products.map(({ low }) => low)), high: total(products.map(({ high }) => high)) };
}
