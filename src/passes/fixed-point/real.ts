// Real values as functions of one integer signal.
import { type Bounds, clampTo, hullOf } from "./bounds.ts";
import type { FixedSignal, Integer } from "./signals.ts";
import { type Element, isConstant, unsupported } from "./unroll.ts";

/** `scale · signal + offset`, kept within the bounds. */
export interface Line extends Bounds {
  readonly scale: number;
  readonly offset: number;
}

/**
 * A real number as a function of one signal. Steps on a single value only compose that function, and cost nothing until
 * an integer is needed. So a scale, a bias, a ReLU and the next layer's rounding become one multiplier and one clamp,
 * and any activation, however it is spelled, becomes one table.
 */
export interface Real {
  readonly signal: FixedSignal;
  at(level: number): number;
  /** The function, where it is that simple. */
  readonly line?: Line;
  /** The same value by plain arithmetic, where it needs no table. */
  readonly spelledOut?: () => RealValue;
  /** For the greatest or least of some values: those, and the step that they were rounded to. */
  readonly extreme?: { readonly fn: "max" | "min"; readonly of: readonly RealValue[]; readonly step: number };
}

export type RealValue = Element<Real>;

export const UNBOUNDED: Bounds = { low: -Infinity, high: Infinity };

function onLine(signal: FixedSignal, line: Line): RealValue {
  const at = (level: number): number => clampTo(line.scale * level + line.offset, line);
  return at(signal.low) === at(signal.high) ? at(signal.low) : { signal, line, at };
}

export const realOf = (x: Integer, scale = 1, offset = 0): RealValue =>
  isConstant(x) ? scale * x + offset : onLine(x, { ...UNBOUNDED, scale, offset });

export const valueAt = (x: RealValue, level: number): number => (isConstant(x) ? x : x.at(level));

export const needsTable = (x: RealValue): boolean => !isConstant(x) && !x.line && !x.spelledOut;

/** `fn` of a value that is not affine. `again` does the same to its spelled-out form. */
function composed(x: Real, fn: (value: number) => number, again: (plain: RealValue) => RealValue): Real {
  const { signal, at, spelledOut } = x;
  return { signal, at: (level) => fn(at(level)), spelledOut: spelledOut && (() => again(spelledOut())) };
}

export function affine(x: RealValue, scale: number, offset: number): RealValue {
  if (!Number.isFinite(scale + offset)) unsupported("it has a constant that is not finite");
  const fn = (value: number): number => scale * value + offset;
  if (isConstant(x)) return fn(x);
  if (scale === 0) return offset;
  if (!x.line) return composed(x, fn, (plain) => affine(plain, scale, offset));
  const bounds = hullOf([fn(x.line.low), fn(x.line.high)]);
  return onLine(x.signal, { ...bounds, scale: scale * x.line.scale, offset: fn(x.line.offset) });
}

export function clamped(x: RealValue, bounds: Bounds): RealValue {
  const fn = (value: number): number => clampTo(value, bounds);
  if (isConstant(x)) return fn(x);
  if (!x.line) return composed(x, fn, (plain) => clamped(plain, bounds));
  return onLine(x.signal, { ...x.line, low: fn(x.line.low), high: fn(x.line.high) });
}

/** A clamped line that crosses its whole range in a thousandth of a level needs to be no steeper. */
export function limitSlope(line: Line): Line {
  const excess = Math.abs(line.scale) / (line.high - line.low) / 1024;
  const middle = (line.low + line.high) / 2;
  return excess > 1 ? { ...line, scale: line.scale / excess, offset: middle + (line.offset - middle) / excess } : line;
}

export const powerOfTwoBelow = (value: number): number => 2 ** Math.floor(Math.log2(value));
