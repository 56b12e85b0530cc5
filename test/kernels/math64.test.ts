import { beforeAll, describe, expect, test } from "vitest";
import { defined } from "../../src/base/errors.ts";
import { range } from "../../src/base/lists.ts";
import { Emitter } from "../../src/kernels/emitter.ts";
import { cos64, decay64, exp64, log1p64, log64, pow64, sin64, tanh64 } from "../../src/kernels/math64.ts";
import { RUNNABLE_SETS } from "../support/compiled.ts";
import { at, callOf, loadProgram } from "../support/program.ts";
import { Random } from "../support/random.ts";

const FUNCTIONS = { exp64, decay64, log64, log1p64, tanh64, sin64, cos64, pow64 };
type Name = keyof typeof FUNCTIONS;
const COUNT = 100_000;
const LEAST_NORMAL = 2.2250738585072014e-308;

function stepsOf(name: Name) {
  const pointers = [false, false, true].map((written) => ({ dtype: "float64" as const, written }));
  const code = new Emitter(1, pointers);
  code.loop(COUNT, [], (counter) => {
    const [x, y, result] = range(3).map((pointer) => ({ pointer, offset: 0, terms: [[defined(counter), 1] as const] }));
    code.store(result, FUNCTIONS[name](code, code.load(x, false), code.load(y, false)));
    return [];
  });
  return [callOf(code, ...range(3).map((i) => at(8 + 8 * COUNT * i)))];
}

const programs: Awaited<ReturnType<typeof loadProgram>>[] = [];
beforeAll(async () => {
  const entries = Object.fromEntries(Object.keys(FUNCTIONS).map((name) => [name, stepsOf(name as Name)]));
  for (const set of RUNNABLE_SETS) programs.push(await loadProgram(entries, set, 8 + 24 * COUNT));
});

/** Also checks that every instruction set, of both backends, gives the same bits. */
function evaluate(name: Name, xs: number[], ys: number[] = []) {
  const [first, ...others] = programs.map(({ bytes, run }) => {
    const numbers = new Float64Array(bytes.buffer, bytes.byteOffset + 8, 3 * COUNT);
    numbers.set(xs);
    numbers.set(ys, COUNT);
    run(name);
    return [...numbers.subarray(2 * COUNT, 2 * COUNT + xs.length)];
  });
  for (const other of others) expect(xs.filter((_, i) => !Object.is(other[i], first[i]))).toEqual([]);
  return first;
}

const bitsOf = (x: number) => new BigInt64Array(Float64Array.of(x).buffer)[0];
const flushed = (x: number) => (Math.abs(x) < LEAST_NORMAL ? x * 0 : x);

function ulpsApart(a: number, b: number) {
  if (Object.is(a, b)) return 0;
  return a !== 0 && b !== 0 && Number.isFinite(a - b) ? Math.abs(Number(bitsOf(a) - bitsOf(b))) : Infinity;
}

const random = new Random(64);
const uniform = () => random.uniform() + random.uniform() / 2 ** 32;
const between = (low: number, high: number) => low + (high - low) * uniform();
const spread = (low: number, high: number) => 10 ** between(low, high);
const signed = (x: number) => (random.chance() ? x : -x);

const SPECIAL = [0, 1, 0.5, 2, 3, 1e-300, LEAST_NORMAL, 800, 2 ** 53, Number.MAX_VALUE, Infinity, NaN].flatMap((x) => [
  x,
  -x,
]);
const EXP_EDGES = [-708.3964185322641, -708.3964185322642, 709.782712893384, 709.7827128933841];
const ANGLES = [() => between(-7, 7), () => signed(spread(-20, 9.3)), () => (Math.round(spread(0, 9.1)) * Math.PI) / 2];
const reducible = (fn: (x: number) => number) => (x: number) => (Math.abs(x) <= 2 ** 31 ? fn(x) : NaN);

describe("float64 functions have the same bits on every backend, and differ from Math", () => {
  test.each<[Name, number, (x: number) => number, (() => number)[]]>([
    ["exp64", 1, Math.exp, [() => between(-750, 750), () => signed(spread(-20, 1))]],
    ["decay64", 1, Math.exp, [() => between(-750, 0), () => -spread(-20, 1)]],
    ["log64", 1, Math.log, [() => spread(-307, 308), () => between(0, 4), () => 1 + signed(spread(-16, 0))]],
    ["log1p64", 1, Math.log1p, [() => spread(-30, 30), () => between(-1, 2), () => -spread(-30, 0)]],
    ["tanh64", 4, Math.tanh, [() => between(-25, 25), () => between(-1, 1), () => signed(spread(-30, 0))]],
    ["sin64", 1, reducible(Math.sin), ANGLES],
    ["cos64", 1, reducible(Math.cos), ANGLES],
  ])("in %s by at most %i ulp", (name, bound, reference, kinds) => {
    const edges = [...SPECIAL, ...EXP_EDGES, 2 ** 31].filter((x) => name !== "decay64" || !(x > 0));
    const xs = range(COUNT).map((i) => edges[i] ?? random.pick(kinds)());
    const results = evaluate(name, xs);
    expect(xs.filter((x, i) => ulpsApart(results[i], flushed(reference(x))) > bound).slice(0, 5)).toEqual([]);
  });

  test("in pow64 by at most 1 ulp", () => {
    const reaching = (x: number) => [x, between(-720, 720) / Math.log(x)];
    const kinds = [
      () => reaching(spread(-307, 308)),
      () => reaching(between(0.5, 2)),
      // Math itself loses digits where an exponent passes 2^31.
      () => reaching(1 + signed(spread(-6, 0))),
      () => [between(-20, 20), random.int(-30, 30)],
      () => [between(-1, 20), between(-5, 5)],
    ];
    const edges = SPECIAL.flatMap((x) => SPECIAL.map((y) => [x, y]));
    const pairs = range(COUNT).map((i) => edges[i] ?? random.pick(kinds)());
    const results = evaluate("pow64", ...([0, 1].map((i) => pairs.map((pair) => pair[i])) as [number[], number[]]));
    // JavaScript departs from IEEE 754 for these bases.
    const reference = (x: number, y: number) => (x === 1 || (x === -1 && Math.abs(y) === Infinity) ? 1 : x ** y);
    expect(pairs.filter(([x, y], i) => ulpsApart(results[i], flushed(reference(x, y))) > 1).slice(0, 5)).toEqual([]);
  });
});

test("results that a float64 holds exactly are exact", () => {
  for (const name of ["exp64", "decay64", "cos64"] as const) expect(evaluate(name, [0, -0])).toEqual([1, 1]);
  expect(evaluate("tanh64", [20, -Infinity])).toEqual([1, -1]);
  const powers = range(2001)
    .flatMap((i) => range(54).map((y) => [i - 1000, y, Number(BigInt(i - 1000) ** BigInt(y))]))
    .filter(([, , power]) => Number.isSafeInteger(power));
  const cases = [...powers, ...range(1000).map((x) => [x * x, 0.5, x])];
  const [xs, ys, expected] = range(3).map((i) => cases.map((one) => one[i]));
  expect(evaluate("pow64", xs, ys)).toEqual(expected);
});

test("huge powers of numbers near 1 are right to an ulp", () => {
  // The third column is from Python's decimal module, at 60 digits.
  const cases = [
    [1.0000002385537712, 2536866912.4819984, 6.697956027737665e262],
    [0.9999997594312424, 2201684798.1974535, 9.398182168710202e-231],
    [1.0000002284596696, -2352961152.8469067, 3.4842246651654485e-234],
    [0.9999997809394382, -2912837849.5769844, 1.3124490492242515e277],
    [1.0000000000000397, -1.5844840896763584e16, 3.125262418147928e-274],
  ];
  const [xs, ys, expected] = range(3).map((i) => cases.map((one) => one[i]));
  expect(evaluate("pow64", xs, ys).filter((result, i) => ulpsApart(result, expected[i]) > 1)).toEqual([]);
});

test("a decay is never above 1", () => {
  const xs = range(COUNT).map(() => -spread(-25, 0));
  expect(evaluate("decay64", xs).filter((result) => result > 1)).toEqual([]);
});

test("a denormal has the logarithm of 0 on every backend", () => {
  expect(evaluate("log64", [5e-324, -1e-310])).toEqual([-Infinity, -Infinity]);
});
