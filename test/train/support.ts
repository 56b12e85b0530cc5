import { InferenceSession, Tensor } from "onnxruntime-node";
import { range } from "../../src/base/lists.ts";
import { type ModelSpec, node, writeModel } from "../support/onnx-writer.ts";
import { Random } from "../support/random.ts";

/** Quick to build, for tests of what is the same on every backend. */
export const QUICK = { backend: "wasm" } as const;

/** Uniform features, and targets that are a function of the rows so far. */
export function makeRows(
  count: number,
  width: number,
  target: (at: (back: number, column: number) => number, random: Random) => number,
  seed = 1,
) {
  const random = new Random(seed);
  const features = random.floats([count, width]).data as Float32Array;
  const targets = Float32Array.from(range(count), (row) =>
    target((back, column) => features[(row - back) * width + column], random),
  );
  return { features, targets };
}

export const weights = (random: Random, dims: number[], scale = 1) => ({ dims, data: random.floats(dims, scale).data });

/** x [1, inputs] → tanh → y [1, 1]. */
export function perceptron(inputs = 3, hidden = 8, changes: Partial<ModelSpec> = {}) {
  const random = new Random(7);
  return writeModel({
    inputs: { x: [1, inputs] },
    nodes: [
      node("z", "Gemm", "x body.weight body.bias"),
      node("h", "Tanh", "z"),
      node("y", "Gemm", "h head.weight head.bias"),
    ],
    outputs: ["y"],
    ...changes,
    initializers: {
      "head.weight": weights(random, [hidden, 1], hidden ** -0.5),
      "head.bias": weights(random, [1]),
      "body.weight": weights(random, [inputs, hidden], inputs ** -0.5),
      "body.bias": weights(random, [hidden]),
      ...changes.initializers,
    },
  });
}

export async function runOnnxRuntime(model: Uint8Array, data: Float32Array, dims: number[]) {
  const session = await InferenceSession.create(model, { intraOpNumThreads: 1, logSeverityLevel: 3 });
  const outputs = await session.run({ [session.inputNames[0]]: new Tensor("float32", data, dims) });
  await session.release();
  return [...(outputs[session.outputNames[0]].data as Float32Array)];
}
