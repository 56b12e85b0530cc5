import { describe, expect, it } from "vitest";
import { range } from "../../src/base/lists.ts";
import { ARRAY_TYPES, bytesPer, type DType, isFloat, limitsOf, type Scalar, tensorOf } from "../../src/base/tensor.ts";
import { indexOfExtreme } from "../../src/formats/onnx/operators/reductions.ts";
import { type Arithmetic, accepts, scalarFunction } from "../../src/graph/elementwise.ts";
import { interpret } from "../../src/graph/interpreter.ts";
import { hostMachine } from "../../src/runtime/host.ts";
import { differences, graphOf, RUNNABLE_SETS, runCompiled } from "../support/compiled.ts";
import { Random } from "../support/random.ts";

/** The greatest relative error of each approximated function, as docs/numerics.md states it. */
const BOUNDS = { exp: 3e-7, log: 3e-7, tanh: 3e-7, sigmoid: 4e-7, softplus: 5e-7, erf: 5e-7 };
/** Results smaller than this may be flushed to zero. */
const TINY = 2e-38;
const LARGEST = 3.4028234663852886e38;

/** Every 10,007th normal float of either sign, and a fine grid where the functions bend. */
function sweep() {
  const positive = new Float32Array(Uint32Array.from(range(212_900), (i) => 0x00800000 + i * 10_007).buffer);
  const grid = range(200_001).map((i) => (i - 100_000) / 1024);
  const values = [...positive, ...positive.map((x) => -x), ...grid, LARGEST, -LARGEST, Infinity, -Infinity, Number.NaN];
  return tensorOf("float32", [values.length], values);
}

describe.each(RUNNABLE_SETS)("on %s", (instructionSet) => {
  const machine = hostMachine(instructionSet);

  it("approximated functions keep their error bounds, and their limits at infinity", async () => {
    const x = sweep();
    const names = Object.keys(BOUNDS) as (keyof typeof BOUNDS)[];
    const results = await runCompiled(
      graphOf([x], (ops, input) => names.map((fn) => ops.map(fn, input))),
      [x],
      { machine },
    );
    for (const [k, fn] of names.entries()) {
      const exact = scalarFunction(fn, "float64", "float64");
      const errorAt = (value: number, i: number) => {
        const [want, got] = [exact(value, 0, 0) as number, results[k].data[i] as number];
        if (!Number.isFinite(Math.fround(want)) || !Number.isFinite(value))
          return Object.is(got + 0, Math.fround(want) + 0) ? 0 : Infinity;
        return Math.abs(got - want) <= TINY ? 0 : Math.abs(got / want - 1);
      };
      const worst = (x.data as Float32Array).reduce((most, value, i) => Math.max(most, errorAt(value, i)), 0);
      expect.soft(worst, fn).toBeLessThanOrEqual(BOUNDS[fn]);
      if (fn === "tanh" || fn === "erf" || fn === "sigmoid")
        expect(
          results[k].data.some((y) => Math.abs(Number(y)) > 1),
          fn,
        ).toBe(false);
    }
  });

  it("int32 extremes, positions of extremes and casts after float32 work are exact on long rows", async () => {
    const random = new Random(1);
    const [least, greatest] = limitsOf("int32").map(Number);
    const shape = [3, 1001];
    const whole = range(3003).map(() => random.pick([least, greatest, random.int(-99, 99), random.int(-99, 99)]));
    const inputs = [random.floats(shape), tensorOf("int32", shape, whole)];
    const graph = graphOf(inputs, (ops, x, n) => [
      ...(["max", "min"] as const).flatMap((fn) => [
        ops.reduceAxes(fn, ops.add(n, 7), [1]),
        ops.cast(ops.apply(fn, n, ops.reverse(n, 1)), "float32"),
        ...[false, true].map((last) => indexOfExtreme(ops, fn, ops.apply("round", x), 1, last)),
      ]),
      ...(["uint8", "int8", "int16", "int64", "float64"] as const).map((to) =>
        ops.cast(ops.apply("round", ops.mul(x, 256)), to),
      ),
    ]);
    const exactly = { atol: 0, rtol: 0 };
    expect(differences(await runCompiled(graph, inputs, { machine }), interpret(graph, inputs), exactly)).toEqual([]);
  });

  const UNARY =
    "neg abs sqrt exp log tanh sigmoid softplus erf tan asin acos atan sinh cosh asinh acosh atanh floor ceil round";
  const BINARY = "add sub mul div rem pow max min and or xor shl shr eq lt le";
  const TYPES = Object.keys(ARRAY_TYPES) as DType[];

  function edges(dtype: DType): Scalar[] {
    if (isFloat(dtype))
      return [0, -0, 1, -1, 0.5, 2.5, -3.5, 7, 300, -70000, 2 ** 31, 1e20, Infinity, -Infinity, Number.NaN];
    return dtype === "bool" ? [0, 1] : [0, 1, -1, 2, 7, -7, 33, 100, ...limitsOf(dtype)];
  }

  it.each(TYPES)("every function and cast of %s agrees with the interpreter on edge cases", async (dtype) => {
    const values = edges(dtype);
    const inputs = [tensorOf(dtype, [values.length, 1], values), tensorOf(dtype, [values.length], values)];
    const usable = (names: string) => (names.split(" ") as Arithmetic[]).filter((fn) => accepts(fn, dtype));
    const graph = graphOf(inputs, (ops, a, b) => [
      ...usable(UNARY).map((fn) => ops.apply(fn, b)),
      ...usable(BINARY).map((fn) => ops.apply(fn, a, b)),
      ...TYPES.map((to) => ops.cast(b, to)),
      ...TYPES.filter((to) => bytesPer(to) === bytesPer(dtype) && !isFloat(to) && to !== "bool").map((to) =>
        ops.bitcast(b, to),
      ),
      ...(["max", "min"] as const).map((fn) => ops.reduceAxes(fn, b, [0])),
      ops.where(ops.apply("lt", a, b), a, b),
    ]);
    expect(
      differences(await runCompiled(graph, inputs, { machine }), interpret(graph, inputs), { atol: TINY, rtol: 1e-6 }),
    ).toEqual([]);
  });
});
