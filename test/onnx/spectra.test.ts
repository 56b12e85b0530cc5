import { describe, expect, it } from "vitest";
import { integer, single } from "../../bench/operator-cases.ts";
import { range } from "../../src/base/lists.ts";
import { sizeOf, tensorOf } from "../../src/base/tensor.ts";
import { readOnnx } from "../../src/formats/onnx/read.ts";
import { interpret } from "../../src/graph/interpreter.ts";
import { compile } from "../../src/index.ts";
import { writeModel } from "../support/onnx-writer.ts";
import { Random } from "../support/random.ts";
import { expectSameBitsOnAnySchedule } from "../support/schedules.ts";

const noise = (count: number) => range(count).map((i) => Math.sin(i * i + 1));

/** One bin, by the definition. */
function binOf(samples: number[][], length: number, bin: number, sign: number) {
  const sum = [0, 0];
  for (const [i, [real, imaginary = 0]] of samples.slice(0, length).entries()) {
    const angle = (sign * 2 * Math.PI * ((i * bin) % length)) / length;
    sum[0] += real * Math.cos(angle) - imaginary * Math.sin(angle);
    sum[1] += real * Math.sin(angle) + imaginary * Math.cos(angle);
  }
  return sum;
}

function expectedBin(samples: number[][], length: number, bin: number, inverse: number, onesided: number) {
  if (!inverse) return binOf(samples, length, bin, -1);
  if (!onesided) return binOf(samples, length, bin, 1).map((part) => part / length);
  const weightOf = (i: number) => (i === 0 || 2 * i === length ? 1 : 2 * i < length ? 2 : 0);
  const weighted = samples.map((sample, i) => sample.map((part) => part * weightOf(i)));
  return [binOf(weighted, length, bin, 1)[0] / length];
}

describe("DFT", () => {
  // Dense, in steps of each radix, split at the square root, and with a large prime as the length or as a factor.
  it.each([1, 2, 3, 8, 9, 16, 18, 32, 35, 61, 67, 128, 134, 270])("of length %i is right", (length) => {
    for (const [parts, inverse, onesided, given] of [
      [1, 0, 0, length],
      [1, 0, 1, length + 3],
      [1, 1, 0, length],
      [2, 0, 0, Math.ceil(length * 0.7)],
      [2, 1, 0, length],
      [2, 1, 1, Math.floor(length / 2) + 1],
    ]) {
      const dims = [given, 2, parts];
      const spec = single("DFT", [dims, integer(length), integer(0)], { inverse, onesided });
      const graph = readOnnx(writeModel({ ...spec, inputs: { x0: { dims, dtype: "float64" } } }), {});
      const x = noise(sizeOf(dims));
      const [y] = interpret(graph, [tensorOf("float64", dims, x)]);
      const bins = onesided && !inverse ? Math.floor(length / 2) + 1 : length;
      const columns = [0, 1].map((c) => range(given).map((i) => x.slice((2 * i + c) * parts, (2 * i + c + 1) * parts)));
      const expected = range(bins).flatMap((bin) =>
        columns.flatMap((samples) => expectedBin(samples, length, bin, inverse, onesided)),
      );
      expect(y.dims).toEqual([bins, 2, inverse && onesided ? 1 : 2]);
      expect(Math.max(...expected.map((value, i) => Math.abs(value - Number(y.data[i]))))).toBeLessThan(1e-11);
    }
  });

  it("keeps the small bins of a long series of prices, and leaves the real ones real", async () => {
    const length = 2048;
    const x = Float32Array.from(noise(length), (move) => 60000 + move);
    const model = await compile(writeModel(single("DFT", [[1, length, 1]], { onesided: 1 })), {
      instructionSet: "wasm",
    });
    const { y } = model.createSession().run({ x0: x });
    const samples = Array.from(x, (price) => [price - 60000]);
    for (const bin of [1, 777, 512, 1024])
      for (const [part, value] of binOf(samples, length, bin, -1).entries())
        expect(y[2 * bin + part]).toBeCloseTo(value, 4);
    expect([y[1], y[length + 1]].map(Math.abs)).toEqual([0, 0]);
    model.dispose();
  });

  it("of a window streams, and leaves only the newest row's share for the tick", async () => {
    const length = 64;
    const bytes = writeModel(single("DFT", [[1, length, 2, 1], undefined, integer(1)], { onesided: 1 }));
    const model = await compile(bytes, { window: { x0: 1 }, instructionSet: "wasm" });
    const x = Float32Array.from(noise(2 * (length + 9)));
    const stream = model.createStream();
    for (const row of range(length + 9)) stream.tick({ x0: x.subarray(2 * row, 2 * row + 2) });
    expect(stream.outputs.y).toEqual(model.createSession().run({ x0: x.subarray(18) }).y);
    const products = model.explain().stream?.kernels.filter(({ flops }) => flops > 0);
    expect(products?.length).toBeGreaterThan(0);
    expect(products?.filter(({ phase }) => phase === "tick")).toEqual([]);
    expectSameBitsOnAnySchedule(model, new Random(1), length + 40);
    model.dispose();
  });
});
