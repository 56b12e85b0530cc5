// Approximates a function by a lookup table.
import { range } from "../../base/lists.ts";
import { type Bounds, clampTo, firstWhere, hullOf } from "./bounds.ts";
import type { Real } from "./real.ts";
import type { FixedSignal, Integer, Signals } from "./signals.ts";

/** Either kind fills an 18-kbit block of RAM: bytes that are read as they are, or words that are interpolated. */
const MAX_ENTRIES = { bytes: 2048, words: 1024 };
const FRACTION_BITS = 10;
const PROBES = 4096;

/** Evenly spaced over the bounds, both included. */
export const probesOf = ({ low, high }: Bounds): number[] =>
  range(PROBES + 1).map((i) => low + ((high - low) * i) / PROBES);

/**
 * The levels around those `seen` at which a table over `domain` follows `x`: its value is a number within `values`, and
 * beyond the domain it has levelled off to within a `step`.
 */
export function accurateRange(
  { signal, at }: Real,
  seen: Bounds,
  domain: Bounds,
  values: Bounds,
  step: number,
): Bounds {
  const isLost = (level: number): boolean => clampTo(at(level), values) !== at(level);
  const edge = (side: keyof Bounds, outward: 1 | -1): number => {
    const probes = probesOf({ low: seen[side], high: domain[side] }).map(Math.round);
    const lost = probes.findIndex(isLost);
    if (lost === 0) return probes[0] - outward;
    if (lost > 0) {
      const before = outward * probes[lost - 1];
      const after = outward * probes[lost];
      return outward * (firstWhere((level) => isLost(outward * level), before, after) - 1);
    }
    const end = at(domain[side]);
    const beyond = probesOf({ low: domain[side], high: signal[side] });
    return beyond.every((level) => Math.abs(at(level) - end) <= step) ? outward * Infinity : domain[side];
  };
  return { low: edge("low", -1), high: edge("high", 1) };
}

/** `fn(signal)`, rounded. Beyond the domain, it keeps the value at the nearer end. */
export function tabulate(
  signals: Signals,
  signal: FixedSignal,
  domain: Bounds,
  fn: (level: number) => number,
): Integer {
  const probes = probesOf(domain);
  const values = probes.map(fn);
  // Where the function has levelled off, it needs no entries. A kink there, as of a clamp, must be found exactly.
  const [isFirst, isLast] = [0, PROBES].map((end) => (value: number) => Math.abs(value - values[end]) <= 0.25);
  const first = values.findIndex((value) => !isFirst(value));
  const last = values.findLastIndex((value) => !isLast(value));
  if (first < 0 || last < 0) return Math.round(values[0]);
  const low = firstWhere((level) => !isFirst(fn(level)), Math.floor(probes[first - 1]), Math.ceil(probes[first])) - 1;
  const high = firstWhere((level) => isLast(fn(level)), Math.floor(probes[last]), Math.ceil(probes[last + 1]));
  const results = hullOf(values.map(Math.round));
  const kind = results.high - results.low < 256 ? "bytes" : "words";

  const shift = Math.max(0, Math.ceil(Math.log2((high - low + 1) / MAX_ENTRIES[kind])));
  const width = 2 ** shift;
  const position = signals.apply("sub", signals.clamp(signal, { low, high }), low);
  const index = signals.apply("shr", position, shift);
  const starts = range(Math.floor((high - low) / width) + 1).map((i) => low + i * width);
  const entry = (level: number): number => clampTo(Math.round(fn(level)), results);
  if (kind === "bytes" || shift === 0) {
    return signals.lookUp(
      starts.map((start) => entry(start + (width - 1) / 2)),
      index,
    );
  }

  const bases = starts.map(entry);
  const slopes = starts.map((start, i) => {
    const run = Math.min(width, high - start);
    return run && Math.round(((entry(start + run) - bases[i]) * width) / run);
  });
  const bits = Math.min(shift, FRACTION_BITS);
  const fraction = signals.apply("and", signals.apply("shr", position, shift - bits), 2 ** bits - 1);
  const rise = signals.apply("mul", signals.lookUp(slopes, index), fraction);
  return signals.apply("add", signals.lookUp(bases, index), signals.apply("shr", rise, bits));
}
