import { range } from "../../base/lists.ts";
import { type Bounds, clampTo, hullOf } from "./bounds.ts";
import type { Integer, Signal, Signals } from "./signals.ts";

/** Either kind fills an 18-kbit block of RAM: bytes that are read as they are, or words that are interpolated. */
const MAX_ENTRIES = { bytes: 2048, words: 1024 };
const FRACTION_BITS = 10;
const PROBES = 4096;

/** Evenly spaced over the bounds, both included. */
export const probesOf = ({ low, high }: Bounds): number[] =>
  range(PROBES + 1).map((i) => low + ((high - low) * i) / PROBES);

/** `fn(signal)`, rounded. Beyond the domain, it keeps the value at the nearer end. */
export function tabulate(signals: Signals, signal: Signal, domain: Bounds, fn: (level: number) => number): Integer {
  const probes = probesOf(domain);
  const values = probes.map(fn);
  // Where the function has levelled off, it needs no entries.
  const first = values.findIndex((value) => Math.abs(value - values[0]) > 0.25);
  const last = values.findLastIndex((value) => Math.abs(value - values[PROBES]) > 0.25);
  if (first < 0 || last < 0) return Math.round(values[0]);
  const [low, high] = [Math.floor(probes[first - 1]), Math.ceil(probes[last + 1])];
  const results = hullOf(values.map(Math.round));
  const kind = results.high - results.low < 256 ? "bytes" : "words";

  const shift = Math.max(0, Math.ceil(Math.log2((high - low + 1) / MAX_ENTRIES[kind])));
  const width = 2 ** shift;
  const position = signals.apply("sub", signals.clamp(signal, { low, high }), low);
  const index = signals.apply("shr", position, shift);
  const starts = range(Math.floor((high - low) / width) + 1).map((i) => low + i * width);
  const entries = (past: number): number[] => starts.map((start) => clampTo(Math.round(fn(start + past)), results));
  if (kind === "bytes" || shift === 0) return signals.lookUp(entries((width - 1) / 2), index);

  const bases = entries(0);
  const slopes = entries(width).map((next, i) => next - bases[i]);
  const bits = Math.min(shift, FRACTION_BITS);
  const fraction = signals.apply("and", signals.apply("shr", position, shift - bits), 2 ** bits - 1);
  const rise = signals.apply("mul", signals.lookUp(slopes, index), fraction);
  return signals.apply("add", signals.lookUp(bases, index), signals.apply("shr", rise, bits));
}
