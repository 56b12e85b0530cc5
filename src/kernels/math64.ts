// Elementary functions of float64 scalars. They use only operations that IEEE 754 fixes to the bit, and no fused
// multiply-add, so every processor and backend gives the same result. Only special arguments take a branch.
// Native code flushes denormals, so on all backends `exp64` and `pow64` give 0 for one, and `log64` reads one as 0.
import { range } from "../base/lists.ts";
import type { Emitter, Term } from "./emitter.ts";
import type { Instruction, Value } from "./ir.ts";

const LEAST_NORMAL = 2.2250738585072014e-308;
const SIGN_BIT = -(1n << 63n);
const FRACTION_BITS = 52;
/** Adding this rounds a number to a whole one, which then lies in the low bits of the sum. */
const ROUNDER = 3 * Number(1n << 51n);

/** The first part has 32 bits, so its product with any exponent is exact. */
const LN2 = { high: 0.6931471803691238, low: 1.9082149292705877e-10 };
/** The least and greatest arguments whose exponential is a normal number. */
const EXP_DOMAIN = { least: -708.3964185322641, greatest: 709.782712893384 };

/** π/2, times 2^160. */
const HALF_PI = 0x1921fb54442d18469898cc51701b839a252049c11n;
/** Four parts of 22 bits, whose products with a whole number below 2^31 are exact, and then the rest. */
const HALF_PI_PARTS = [139n, 117n, 95n, 73n, 0n].map((lowest, i, all) => {
  const unused = BigInt.asUintN(Number(all[i - 1] ?? 161n), HALF_PI);
  return Number((unused >> lowest) << lowest) / Number(1n << 160n);
});
const GREATEST_ANGLE = 0x8000_0000;

const factorial = (n: number): number => (n < 2 ? 1 : n * factorial(n - 1));
const alternating = (i: number, magnitude: number): number => (i % 2 === 0 ? magnitude : -magnitude);

// Taylor series, each long enough that what it leaves out is below a tenth of an ulp.
/** (e^r − 1 − r) / r², for |r| ≤ ln 2 / 2. */
const EXP_SERIES = range(12).map((i) => 1 / factorial(i + 2));
/** (2 atanh s − 2s) / s³ in s², for |s| ≤ 0.172. `pow64` needs all its terms, and `log64` the first ten. */
const ATANH_SERIES = range(12).map((i) => 2 / (2 * i + 3));
/** (r − sin r) / r³ and (cos r − 1 + r²/2) / r⁴ in r², for |r| ≤ π/4. */
const SIN_SERIES = range(8).map((i) => alternating(i, 1 / factorial(2 * i + 3)));
const COS_SERIES = range(7).map((i) => alternating(i, 1 / factorial(2 * i + 4)));

/** A number of about 106 bits, as the sum of a float64 and a much smaller one. */
type Wide = readonly [high: Value, low: Value];

/** Short names for one emitter's operations. */
class Arithmetic {
  readonly code: Emitter;

  constructor(code: Emitter) {
    this.code = code;
  }

  private operation(instruction: Instruction): (...terms: Term[]) => Value {
    return (...terms) => this.code.apply(instruction, ...terms);
  }

  readonly add = this.operation("add");
  readonly sub = this.operation("sub");
  readonly mul = this.operation("mul");
  readonly div = this.operation("div");
  readonly abs = this.operation("abs");
  readonly eq = this.operation("eq");
  readonly lt = this.operation("lt");
  readonly le = this.operation("le");
  readonly and = this.operation("and");
  readonly or = this.operation("or");
  readonly xor = this.operation("xor");
  readonly shl = this.operation("shl");
  readonly select = this.operation("select");
  readonly number = (value: number): Value => this.code.literal("float64", value);
  readonly bitsOf = (x: Value): Value => this.code.convert("bitcast", x, "int64");
  readonly fromBits = (bits: Value): Value => this.code.convert("bitcast", bits, "float64");
  readonly signOf = (x: Value): Value => this.and(this.bitsOf(x), this.code.literal("int64", SIGN_BIT));
  /** Negates `x` if the sign bit of `sign`, its only bit, is set. */
  readonly flip = (x: Value, sign: Value): Value => this.fromBits(this.xor(this.bitsOf(x), sign));
  readonly within = (x: Value, least: number, greatest: number): Value =>
    this.and(this.le(least, x), this.le(x, greatest));

  /** Computes only the side that it takes. */
  readonly either = (condition: Value, usual: () => Value, rare: () => Value): Value =>
    this.code.branch(
      condition,
      () => [usual()],
      () => [rare()],
    )[0];

  /** By Estrin's scheme, whose chain of dependent operations grows with the logarithm of the degree. */
  readonly polynomial = (x: Value, coefficients: readonly Term[]): Value => {
    const pairs = range(Math.ceil(coefficients.length / 2)).map((i) => {
      const [constant, slope] = coefficients.slice(2 * i);
      return slope === undefined ? constant : this.add(constant, this.mul(slope, x));
    });
    const [first] = pairs;
    if (pairs.length > 1) return this.polynomial(this.mul(x, x), pairs);
    return typeof first === "number" ? this.number(first) : first;
  };

  /** The rounded sum and its error, where `small` has no greater exponent than `large`, or `large` is 0. */
  readonly orderedSum = (large: Term, small: Value): Wide => {
    const sum = this.add(large, small);
    return [sum, this.sub(small, this.sub(sum, large))];
  };

  /** The rounded sum and its error (Knuth). */
  readonly exactSum = (a: Value, b: Value): Wide => {
    const { add, sub } = this;
    const sum = add(a, b);
    const fromB = sub(sum, a);
    return [sum, add(sub(a, sub(sum, fromB)), sub(b, fromB))];
  };

  /** The rounded product and its error, from factors split into halves whose products are exact (Dekker). */
  readonly exactProduct = (a: Value, b: Value): Wide => {
    const { add, sub, mul } = this;
    const [[a1, a2], [b1, b2]] = [a, b].map((x) => {
      const spread = mul(x, 0x800_0001);
      const high = sub(spread, sub(spread, x));
      return [high, sub(x, high)];
    });
    const product = mul(a, b);
    return [product, add(add(add(sub(mul(a1, b1), product), mul(a1, b2)), mul(a2, b1)), mul(a2, b2))];
  };

  readonly wideProduct = ([a, aLow]: Wide, [b, bLow]: Wide): Wide => {
    const { add, mul } = this;
    const [product, error] = this.exactProduct(a, b);
    return [product, add(error, add(mul(a, bLow), mul(aLow, b)))];
  };
}

/** e^x = 2^k · (1 + head + rest), where `head` has no rounding error. */
interface Exponential {
  readonly head: Value;
  readonly rest: Value;
  /** Multiplies by 2^k. The result must be a normal number. */
  readonly scale: (x: Value) => Value;
}

/** Of `x + low`, for `x` in `EXP_DOMAIN`. */
function exponential(math: Arithmetic, x: Value, low?: Value): Exponential {
  const { add, sub, mul, shl, bitsOf, fromBits, polynomial } = math;
  const rounded = add(mul(x, Math.LOG2E), ROUNDER);
  const k = sub(rounded, ROUNDER);
  const head = sub(x, mul(k, LN2.high));
  const excess = low ? sub(mul(k, LN2.low), low) : mul(k, LN2.low);
  const r = sub(head, excess);
  const rest = sub(mul(mul(r, r), polynomial(r, EXP_SERIES)), excess);
  return { head, rest, scale: (value) => fromBits(add(bitsOf(value), shl(bitsOf(rounded), FRACTION_BITS))) };
}

function expOfSum(math: Arithmetic, x: Value, low?: Value): Value {
  const { add, lt, select, number, either, within, orderedSum } = math;
  return either(
    within(x, EXP_DOMAIN.least, EXP_DOMAIN.greatest),
    () => {
      const { head, rest, scale } = exponential(math, x, low);
      const [sum, error] = orderedSum(1, head);
      return scale(add(sum, add(error, rest)));
    },
    () => select(lt(x, 0), number(0), add(x, Number.POSITIVE_INFINITY)),
  );
}

export const exp64 = (code: Emitter, x: Value): Value => expOfSum(new Arithmetic(code), x);

/** e^x for an `x` that is NaN or at most 0, in fewer operations than `exp64`. It is never above 1. */
export function decay64(code: Emitter, x: Value): Value {
  const math = new Arithmetic(code);
  return math.either(
    math.le(EXP_DOMAIN.least, x),
    () => {
      const { head, rest, scale } = exponential(math, x);
      return scale(math.add(1, math.add(head, rest)));
    },
    () => code.apply("greater", 0, x),
  );
}

export function tanh64(code: Emitter, x: Value): Value {
  const math = new Arithmetic(code);
  const { add, sub, mul, div, abs, number, flip, signOf } = math;
  // From 20 on, the result rounds to 1.
  const { head, rest, scale } = exponential(math, mul(code.apply("lesser", 20, abs(x)), 2));
  const power = scale(number(1));
  const lessOne = add(add(sub(power, 1), mul(power, head)), mul(power, rest));
  return flip(div(lessOne, add(lessOne, 2)), signOf(x));
}

/** The `k` and `f` of x = 2^k · (1 + f), with 1 + f from √½ to √2, for a positive normal `x`. */
function splitExponent({ code, sub, shl, number, bitsOf, fromBits }: Arithmetic, x: Value): { k: Value; f: Value } {
  const k = code.apply("shr", sub(bitsOf(x), bitsOf(number(Math.SQRT1_2))), FRACTION_BITS);
  return { k: code.convert("cast", k, "float64"), f: sub(fromBits(sub(bitsOf(x), shl(k, FRACTION_BITS))), 1) };
}

/** `usual()` for a positive normal `x`, and for any other its logarithm. */
function guardLogarithm(math: Arithmetic, x: Value, usual: () => Value): Value {
  const { abs, lt, select, number, either, within } = math;
  return either(within(x, LEAST_NORMAL, Number.MAX_VALUE), usual, () =>
    select(lt(abs(x), LEAST_NORMAL), number(Number.NEGATIVE_INFINITY), select(lt(0, x), x, Number.NaN)),
  );
}

/** ln x + `small`. With s = f / (2 + f), ln(1 + f) is 2 atanh s, and 2s is f − f²/2 + s · f²/2. */
function logarithm(math: Arithmetic, x: Value, small?: Value): Value {
  const { add, sub, mul, div, polynomial } = math;
  const { k, f } = splitExponent(math, x);
  const s = div(f, add(f, 2));
  const square = mul(s, s);
  const halfSquare = mul(mul(f, f), 0.5);
  const low = small ? add(mul(k, LN2.low), small) : mul(k, LN2.low);
  const series = mul(mul(s, square), polynomial(square, ATANH_SERIES.slice(0, 10)));
  return add(mul(k, LN2.high), add(f, sub(add(series, add(mul(s, halfSquare), low)), halfSquare)));
}

export function log64(code: Emitter, x: Value): Value {
  const math = new Arithmetic(code);
  return guardLogarithm(math, x, () => logarithm(math, x));
}

export function log1p64(code: Emitter, x: Value): Value {
  const math = new Arithmetic(code);
  const { add, sub, div, or, bitsOf, fromBits, signOf } = math;
  const sum = add(x, 1);
  return guardLogarithm(math, sum, () => {
    const result = logarithm(math, sum, div(sub(x, sub(sum, 1)), sum));
    // The result has the sign of x already, unless that is −0.
    return fromBits(or(bitsOf(result), signOf(x)));
  });
}

/** ln x to about 63 bits, since a power's relative error is up to 710 times that of its logarithm. */
function wideLogarithm(math: Arithmetic, x: Value): Wide {
  const { add, sub, mul, div, number, polynomial, orderedSum, exactProduct, wideProduct } = math;
  const { k, f } = splitExponent(math, x);
  const [divisor, divisorLow] = orderedSum(2, f);
  const quotient = div(f, divisor);
  const [product, productLow] = exactProduct(quotient, divisor);
  const s: Wide = [quotient, div(sub(sub(sub(f, product), productLow), mul(quotient, divisorLow)), divisor)];
  const square = wideProduct(s, s);
  const [twoThirds, ...later] = ATANH_SERIES;
  const [series, seriesLow] = orderedSum(number(twoThirds), mul(square[0], polynomial(square[0], later)));
  // What rounding took from 2/3, and what the low half of the square adds.
  const lost = add(Number.EPSILON / 6, mul(square[1], later[0]));
  const [cubic, cubicLow] = wideProduct(wideProduct(square, s), [series, add(seriesLow, lost)]);
  const [fraction, fractionLow] = orderedSum(mul(s[0], 2), cubic);
  const [sum, sumLow] = orderedSum(mul(k, LN2.high), fraction);
  return orderedSum(sum, add(add(sumLow, fractionLow), add(add(mul(s[1], 2), cubicLow), mul(k, LN2.low))));
}

/** Every exponent of this size is even, and takes any base but ±1 out of range. */
const HUGE_EXPONENT = 1e20;

/** x^y, with the special cases of IEEE 754: x^0 and 1^y are 1 even if the other operand is NaN. */
export function pow64(code: Emitter, x: Value, y: Value): Value {
  const math = new Arithmetic(code);
  const { add, mul, abs, eq, lt, and, or, xor, select, number, flip, signOf, either, within, exactProduct } = math;
  const size = abs(x);
  const exponent = code.apply("greater", -HUGE_EXPONENT, code.apply("lesser", HUGE_EXPONENT, y));
  const magnitude = either(
    within(size, LEAST_NORMAL, Number.MAX_VALUE),
    () => {
      const [log, logLow] = wideLogarithm(math, size);
      const [product, error] = exactProduct(log, exponent);
      return expOfSum(math, product, add(error, mul(logLow, exponent)));
    },
    () => {
      const infiniteLog = select(lt(size, 1), Number.NEGATIVE_INFINITY, size);
      return code.apply("greater", 0, mul(infiniteLog, exponent));
    },
  );
  const hasFraction = (value: Value): Value => lt(code.apply("floor", value), value);
  const isOdd = and(xor(hasFraction(exponent), 1), hasFraction(mul(exponent, 0.5)));
  const signed = flip(magnitude, select(isOdd, signOf(x), 0));
  const isComplex = and(within(x, -Number.MAX_VALUE, -LEAST_NORMAL), hasFraction(exponent));
  return select(or(eq(y, 0), eq(x, 1)), 1, select(isComplex, number(Number.NaN), signed));
}

/** sin(size + turns · π/2), for a `size` from 0 to `GREATEST_ANGLE`. */
function sine(math: Arithmetic, size: Value, turns: number): Value {
  const { add, sub, mul, eq, and, shl, select, bitsOf, flip, polynomial, orderedSum, exactSum } = math;
  const rounded = add(mul(size, 2 / Math.PI), ROUNDER);
  const [first, second, third, fourth, last] = HALF_PI_PARTS.map((part) => mul(sub(rounded, ROUNDER), -part));
  const [coarse, coarseLow] = exactSum(add(add(size, first), second), third);
  const [fine, fineLow] = exactSum(coarse, fourth);
  const [r, low] = orderedSum(fine, add(add(coarseLow, fineLow), last));

  const square = mul(r, r);
  const [parabola, parabolaLow] = orderedSum(1, mul(square, -0.5));
  const sin = add(r, sub(mul(low, parabola), mul(mul(r, square), polynomial(square, SIN_SERIES))));
  const quartic = mul(mul(square, square), polynomial(square, COS_SERIES));
  const cos = add(parabola, add(sub(parabolaLow, mul(r, low)), quartic));
  const quadrant = add(bitsOf(rounded), turns);
  return flip(select(eq(and(quadrant, 1), 0), sin, cos), shl(and(quadrant, 2), 62));
}

/** NaN for an angle too large to be reduced exactly. */
function guardAngle({ abs, le, number, either }: Arithmetic, x: Value, usual: (size: Value) => Value): Value {
  return either(
    le(abs(x), GREATEST_ANGLE),
    () => usual(abs(x)),
    () => number(Number.NaN),
  );
}

export function sin64(code: Emitter, x: Value): Value {
  const math = new Arithmetic(code);
  return guardAngle(math, x, (size) => math.flip(sine(math, size, 0), math.signOf(x)));
}

export function cos64(code: Emitter, x: Value): Value {
  const math = new Arithmetic(code);
  return guardAngle(math, x, (size) => sine(math, size, 1));
}
