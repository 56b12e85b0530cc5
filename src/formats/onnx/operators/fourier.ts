// The fast Fourier transform, as small products over views. Signals are [..., samples, 1 or 2]: real or complex.
import { range } from "../../../base/lists.ts";
import type { Node } from "../../../graph/node.ts";
import type { Ops } from "../../../graph/ops.ts";
import { padOrCrop, table, vector } from "./common.ts";

type Complex = readonly [real: number, imaginary: number];
/** The sign of the exponent: -1 for the forward transform, and 1 for the inverse. */
type Direction = -1 | 1;

/** A signal of up to this many numbers is cheapest as one dense product. */
const DENSE_NUMBERS = 16;
/** Past this, a prime length is cheaper as a convolution than as a dense product. */
const DENSE_PRIME = 64;
/** Up to this length, each step's matrices have the twiddle factors in them, and still fit the first-level cache. */
const FUSED_LENGTH = 128;
/** As a dense product, a step of 4 costs no more than two steps of 2. */
const RADIX = 4;

/** e^(2πi · turns / period), exact at each quarter turn, so that a part that must be 0 is 0. */
function root(turns: number, period: number): Complex {
  const share = (turns % period) / period;
  const [cos, sin] = [Math.cos(2 * Math.PI * share), Math.sin(2 * Math.PI * share)];
  return Number.isInteger(4 * share) ? [Math.round(cos), Math.round(sin)] : [cos, sin];
}

/** From 2 up to the square root. */
const smallDivisors = (n: number): number[] =>
  range(Math.floor(Math.sqrt(n)) + 1).filter((divisor) => divisor > 1 && n % divisor === 0);
const isPrime = (n: number): boolean => smallDivisors(n).length === 0;

const lengthOf = (x: Node): number => x.shape[x.shape.length - 2];
const isReal = (x: Node): boolean => x.shape.at(-1) === 1;

function complexTable(ops: Ops, length: number, element: (i: number) => Complex): Node {
  const values = range(length).map(element);
  return table(ops, "float64", [length, 2], (position) => values[position >> 1][position & 1]);
}

const parts = (ops: Ops, x: Node): Node[] =>
  range(x.shape.at(-1) ?? 0).map((i) => ops.slice(x, x.shape.length - 1, i, 1));

export const conjugate = (ops: Ops, x: Node): Node => (isReal(x) ? x : ops.mul(x, vector(ops, "float64", [1, -1])));

/** Multiplies `x`, or its conjugate, by known factors. As a contraction, this would be folded into the next step, whose table would grow. */
function times(ops: Ops, x: Node, factors: Node, conjugated = false): Node {
  const [real, imaginary] = parts(ops, x);
  const along = ops.mul(real, factors);
  if (!imaginary) return along;
  const signs = vector(ops, "float64", conjugated ? [1, -1] : [-1, 1]);
  return ops.add(along, ops.mul(imaginary, ops.mul(ops.reverse(factors, factors.shape.length - 1), signs)));
}

/** Splits the samples into [rest, phases], and makes each phase a signal of its own: [..., phases, rest, parts]. */
function dealt(ops: Ops, x: Node, phases: number): Node {
  const axis = x.shape.length - 2;
  return swapped(ops, ops.reshape(x, x.shape.toSpliced(axis, 1, lengthOf(x) / phases, phases)));
}

/** Exchanges the samples with the axis before them. */
const swapped = (ops: Ops, x: Node): Node => ops.moveAxis(x, x.shape.length - 2, x.shape.length - 3);

/** Joins the spectra of a signal's phases, [..., phases, bins, parts], into [..., phases, bins, 2]: the whole spectrum, in rows. */
function butterflies(ops: Ops, spectra: Node, direction: Direction): Node {
  const [phases, bins, given] = spectra.shape.slice(-3);
  const length = phases * bins;
  const factors = complexTable(ops, phases * given * length, (i) => {
    const row = Math.floor(i / length);
    const [cos, sin] = root(direction * Math.floor(row / given) * (i % length), length);
    return row % given === 0 ? [cos, sin] : [-sin, cos];
  });
  const outer = spectra.shape.slice(0, -3).map((_, i) => `${i}`);
  return ops.einsum(
    spectra,
    [...outer, "phase", "bin", "part"],
    ops.reshape(factors, [phases, given, phases, bins, 2]),
    ["phase", "part", "row", "bin", "result part"],
    [...outer, "row", "bin", "result part"],
  );
}

/** The same join for many phases: twiddle factors, then a transform across the phases. */
function across(ops: Ops, spectra: Node, direction: Direction): Node {
  const [phases, bins] = spectra.shape.slice(-3);
  const twiddles = complexTable(ops, phases * bins, (i) =>
    root(direction * Math.floor(i / bins) * (i % bins), phases * bins),
  );
  const turned = times(ops, spectra, ops.reshape(twiddles, [phases, bins, 2]));
  return swapped(ops, transform(ops, swapped(ops, turned), direction));
}

/** The least length from `least` on that is a power of two, or 3 or 5 times one. */
const easyLength = (least: number): number =>
  Math.min(...[1, 3, 5].map((odd) => odd * 2 ** Math.ceil(Math.log2(least / odd))));

/** Bluestein's algorithm: jk = (j² + k² - (k - j)²) / 2 makes a transform of any length a convolution with a chirp. */
function byConvolution(ops: Ops, x: Node, direction: Direction): Node {
  const axis = x.shape.length - 2;
  const length = lengthOf(x);
  const period = easyLength(2 * length - 1);
  const chirp = complexTable(ops, length, (i) => root(direction * i * i, 2 * length));
  const filter = complexTable(ops, period, (i) => root(-direction * Math.min(i, period - i) ** 2, 2 * length));
  const response = ops.div(transform(ops, filter, -1), period);
  const spectrum = transform(ops, padOrCrop(ops, times(ops, x, chirp), axis, 0, period - length, 0), -1);
  return times(ops, ops.slice(transform(ops, times(ops, spectrum, response), 1), axis, 0, length), chirp);
}

function isDense(x: Node): boolean {
  const length = lengthOf(x);
  return length * (isReal(x) ? 1 : 2) <= DENSE_NUMBERS || (length <= DENSE_PRIME && isPrime(length));
}

/** Cooley and Tukey's algorithm, for any factors. A long signal splits near its square root, which keeps the tables small. */
function transform(ops: Ops, x: Node, direction: Direction): Node {
  const length = lengthOf(x);
  const joined = (rows: Node): Node => ops.reshape(rows, x.shape.with(-1, 2));
  if (isDense(x)) return joined(butterflies(ops, dealt(ops, x, length), direction));
  if (isPrime(length)) return byConvolution(ops, x, direction);
  const spectraOf = (phases: number): Node => transform(ops, dealt(ops, x, phases), direction);
  const divisors = smallDivisors(length);
  if (length > FUSED_LENGTH) return joined(across(ops, spectraOf(Math.max(...divisors)), direction));
  return joined(butterflies(ops, spectraOf(length % RADIX === 0 ? RADIX : divisors[0]), direction));
}

/** A real signal's even and odd samples, as the parts of one complex signal, need a transform of only half the length. */
function transformPairs(ops: Ops, x: Node, bins: number, direction: Direction): Node {
  const axis = x.shape.length - 2;
  const length = lengthOf(x);
  const half = transform(ops, ops.reshape(x, x.shape.toSpliced(axis, 2, length / 2, 2)), direction);
  const periods = bins > length / 2 + 1 ? [half, half] : [half];
  const cycle = ops.concat([...periods, ops.slice(half, axis, 0, 1)], axis);
  const weights = (sign: number): Node =>
    complexTable(ops, bins, (bin) => {
      const [cos, sin] = root(direction * bin, length);
      return [(1 + sign * sin) / 2, (-sign * cos) / 2];
    });
  const [ahead, mirrored] = [cycle, ops.reverse(cycle, axis)].map((spectrum) => ops.slice(spectrum, axis, 0, bins));
  return ops.add(times(ops, ahead, weights(1)), times(ops, mirrored, weights(-1), true));
}

/** The first `bins` of the unscaled transform of a float64 signal, which is cropped or padded with zeros to `length`. */
export function spectrumOf(ops: Ops, x: Node, length: number, bins: number, direction: Direction): Node {
  const axis = x.shape.length - 2;
  const firstSamples = (count: number): Node =>
    padOrCrop(ops, ops.slice(x, axis, 0, count), axis, 0, length - count, 0);
  const firstBins = (signal: Node): Node =>
    isReal(signal) && length % 2 === 0 && !isDense(signal)
      ? transformPairs(ops, signal, bins, direction)
      : ops.slice(transform(ops, signal, direction), axis, 0, bins);
  const samples = Math.min(lengthOf(x), length);
  const whole = firstSamples(samples);
  if (direction > 0 || samples < 2 || isDense(whole)) return firstBins(whole);
  // The last sample is added by itself, so that a stream can transform all the others before its tick.
  const last = samples - 1;
  const column = complexTable(ops, bins, (bin) => root(direction * bin * last, length));
  return ops.add(firstBins(firstSamples(last)), times(ops, ops.slice(x, axis, last, 1), column));
}
