import { getOrAdd, range, total } from "../../base/lists.ts";
import { type Bounds, clampTo, hullOf } from "./bounds.ts";
import {
  affine,
  type Line,
  limitSlope,
  powerOfTwoBelow,
  type Real,
  type RealValue,
  realOf,
  UNBOUNDED,
} from "./real.ts";
import type { FixedSignal, Integer, Signals } from "./signals.ts";
import { accurateRange, probesOf, tabulate } from "./table.ts";
import { isConstant, varies } from "./unroll.ts";

/** A value that the model does not itself round gets at least this many steps over its calibrated range. */
const STEPS = 2 ** 13;
/** The sum of a quantized layer has fewer than this, and is scaled with all its bits. */
const SUM_STEPS = 2 ** 18;
/** Scales have 16 bits, so that a sum times its scale fits one hard multiplier. */
const LEAST_MULTIPLIER = 2 ** 15;
/** In calibrated ranges: how far out a table follows its argument, and a value saturates to keep its bits few. */
const REACH = { table: 4, value: 512 };
const GREATEST_BIAS = 2 ** 46;
const GREATEST_INT8 = 128;

/** What calibration saw. If it saw one value only, the spread is a guess. */
interface Seen extends Bounds {
  readonly middle: number;
  readonly spread: number;
}

/** `scale · signal + offset`, with no clamp. */
interface Linear {
  readonly signal: Integer;
  readonly scale: number;
  readonly offset: number;
}

/** The unit to round weights to, so that a sum of terms with these spreads moves by less than one of its steps. */
function unitFor(weights: readonly number[], spreads: readonly number[]): number {
  const greatest = hullOf([0, ...weights.map(Math.abs)]).high;
  if (greatest === 0) return 1;
  const allowed = Math.hypot(...weights.map((weight, i) => weight * spreads[i])) / STEPS;
  const suits = (unit: number): boolean =>
    weights.every((w, i) => Math.abs(w - Math.round(w / unit) * unit) * spreads[i] <= allowed / weights.length);
  // The weights of a quantized layer are int8 multiples of one scale already.
  const levels = range(GREATEST_INT8 + 1).find((count) => count > 0 && suits(greatest / count));
  return levels ? greatest / levels : powerOfTwoBelow(allowed / Math.hypot(...spreads));
}

/** Real arithmetic on integer signals. Calibration chooses the steps, and the bounds choose the widths. */
export class FixedArithmetic {
  readonly signals: Signals;
  private readonly seen = new Map<FixedSignal, Seen>();
  private readonly steps = new Map<Real, number>();
  private readonly linears = new Map<Real, Linear>();
  private readonly integers = new Map<Real, Map<number, Integer>>();

  constructor(signals: Signals) {
    this.signals = signals;
  }

  /** The power of two in which to count a value. */
  stepFor(x: RealValue): number {
    if (isConstant(x)) return powerOfTwoBelow((Math.abs(x) || 1) / STEPS);
    return getOrAdd(this.steps, x, () => {
      // The model's own float32 resolves nothing finer.
      const least = Math.abs(this.observe(x.signal, x.at).middle) * 2 ** -24;
      return powerOfTwoBelow(Math.max(this.spreadOf(x) / STEPS, least) || 1 / STEPS);
    });
  }

  /** The finest and the coarsest step among the values. Constants count only if all are. */
  stepsFor(values: readonly RealValue[]): Bounds {
    return hullOf((values.every(isConstant) ? values : values.filter(varies)).map((value) => this.stepFor(value)));
  }

  /** The nearest integer to `x / step`. The same request gives the same signal, on which arg-max relies. */
  count(x: RealValue, step: number): Integer {
    if (isConstant(x)) return Math.round(x / step);
    const known = getOrAdd(this.integers, x, () => new Map<number, Integer>());
    return getOrAdd(known, step, () => {
      if (x.line) return this.countLine(x.signal, limitSlope(x.line), step);
      if (x.spelledOut) return this.count(x.spelledOut(), step);
      const { middle } = this.observe(x.signal, x.at);
      const reach = REACH.value * STEPS * this.stepFor(x);
      const bounds = { low: middle - reach, high: middle + reach };
      const domain = this.domainOf(x);
      this.signals.require(x.signal, accurateRange(x, this.seenOf(x.signal), domain, bounds, step));
      return tabulate(this.signals, x.signal, domain, (level) => clampTo(x.at(level), bounds) / step || 0);
    });
  }

  /** Σ weight · term. Quantized weights are kept exactly, and others rounded to the precision that the sum needs. */
  sum(values: readonly RealValue[], weights: readonly number[]): RealValue {
    const linears = values.map((value) => this.linear(value));
    // Arithmetic that the model does in integers loses no bits.
    const isWhole = linears.every(({ scale }, i) => scale === 1 && Number.isInteger(weights[i]));
    const weighted = linears.map((linear, i) => {
      const { signal, scale, offset } = isWhole ? linear : this.narrowed(linear, STEPS);
      const constant = offset + (isConstant(signal) ? scale * signal : 0);
      return { signal, weight: weights[i] * scale, offset: weights[i] * constant };
    });
    const terms = weighted.filter((term): term is typeof term & { signal: FixedSignal } => varies(term.signal));
    const seen = terms.map(({ signal }) => this.seenOf(signal));
    const unit = isWhole
      ? 1
      : unitFor(
          terms.map(({ weight }) => weight),
          seen.map(({ spread }) => spread),
        );
    const whole = terms.map(({ weight }) => Math.round(weight / unit));
    const lost = total(terms.map(({ weight }, i) => (weight - whole[i] * unit) * seen[i].middle));
    const signals = terms.map(({ signal }) => signal);
    return affine(realOf(this.signals.sum(signals, whole)), unit, total(weighted.map(({ offset }) => offset)) + lost);
  }

  product(a: RealValue, b: RealValue): RealValue {
    const [x, y] = [a, b].map((value) => this.count(value, this.stepFor(value)));
    return realOf(this.signals.apply("mul", x, y), this.stepFor(a) * this.stepFor(b));
  }

  private countLine(wide: FixedSignal, line: Line, step: number): Integer {
    const { signals } = this;
    const isExact = Number.isInteger(line.scale / step);
    const { signal, ...own } = isExact
      ? { ...line, signal: wide }
      : this.narrowed({ ...line, signal: wide }, SUM_STEPS);
    const scale = own.scale / step;
    let unit = 1;
    const finest = Math.min(LEAST_MULTIPLIER / Math.abs(scale), GREATEST_BIAS / (Math.abs(own.offset / step) + 1));
    while (!Number.isInteger(scale * unit) && unit < finest) unit *= 2;
    const multiplier = Math.round(scale * unit);
    const lost = (scale * unit - multiplier) * (isConstant(signal) ? signal : this.seenOf(signal).middle);
    const bias = Math.floor((own.offset / step + 0.5) * unit + lost);
    const scaled = signals.apply("add", signals.apply("mul", signal, multiplier), bias);
    const bounds = { low: Math.round(line.low / step), high: Math.round(line.high / step) };
    return signals.clamp(signals.apply("shr", scaled, Math.log2(unit)), bounds);
  }

  private linear(x: RealValue): Linear {
    if (isConstant(x)) return { signal: 0, scale: 0, offset: x };
    return getOrAdd(this.linears, x, () => {
      const { signal, line, spelledOut } = x;
      if (spelledOut) return this.linear(spelledOut());
      if (!line) return { signal: this.count(x, this.stepFor(x)), scale: this.stepFor(x), offset: 0 };
      if (line.low === UNBOUNDED.low && line.high === UNBOUNDED.high) return { signal, ...line };
      // A clamp needs no multiplier: its bounds are put in terms of the signal, if that is fine enough to hold them.
      const { low, high } = hullOf([line.low, line.high].map((bound) => (bound - line.offset) / line.scale));
      const isExact = [low, high].every((bound) => !(Math.abs(bound - Math.round(bound)) > 1e-4));
      const finer = isExact ? 1 : Math.max(1, powerOfTwoBelow((2 * STEPS) / this.seenOf(signal).spread));
      const fine = { signal: this.signals.apply("mul", signal, finer), scale: line.scale / finer, offset: line.offset };
      const own = this.narrowed(fine, STEPS);
      const bounds = hullOf([line.low, line.high].map((bound) => Math.round((bound - own.offset) / own.scale)));
      return { ...own, signal: this.signals.clamp(own.signal, bounds) };
    });
  }

  /** Without the low bits that carry no information, and the high bits that only a chain of worst cases would reach. */
  private narrowed({ signal, scale, offset }: Linear, steps: number): Linear {
    if (isConstant(signal)) return { signal, scale, offset };
    const { middle, spread } = this.seenOf(signal);
    const shift = Math.max(0, Math.floor(Math.log2(spread / steps)));
    const unit = 2 ** shift;
    const centre = Math.round(middle / unit);
    const reach = 2 * steps * REACH.value;
    return {
      signal: this.signals.saturate(this.signals.apply("shr", signal, shift), {
        low: centre - reach,
        high: centre + reach,
      }),
      scale: scale * unit,
      offset: offset + (scale * (unit - 1)) / 2,
    };
  }

  private observe(signal: FixedSignal, at: (level: number) => number): Seen {
    const values = this.signals.samples.map((sample) => at(signal.seen(sample))).filter(Number.isFinite);
    const { low, high } = hullOf(values.length > 0 ? values : [0]);
    return { low, high, middle: (low + high) / 2, spread: high - low };
  }

  private seenOf(signal: FixedSignal): Seen {
    return getOrAdd(this.seen, signal, () => {
      const seen = this.observe(signal, (level) => level);
      return { ...seen, spread: seen.spread || Math.min(signal.high - signal.low, STEPS) };
    });
  }

  private domainOf({ signal }: Real): Bounds {
    const { low, high, spread } = this.seenOf(signal);
    return { low: clampTo(low - REACH.table * spread, signal), high: clampTo(high + REACH.table * spread, signal) };
  }

  private spreadOf(x: Real): number {
    if (x.line) return Math.min(Math.abs(x.line.scale) * this.seenOf(x.signal).spread, x.line.high - x.line.low);
    // A sigmoid that calibration saw only near 0 must still be able to reach 1.
    const possible = hullOf(probesOf(this.domainOf(x)).map(x.at).filter(Number.isFinite));
    return Math.max(this.observe(x.signal, x.at).spread, Math.min(possible.high - possible.low, 1) / 16);
  }
}
