import { expect, it } from "vitest";
import { compile } from "../../src/index.ts";
import { node, writeModel } from "../support/onnx-writer.ts";

it.each([
  ["bool", [0, 1, 1, 1]],
  ["float32", [-Infinity, 0, 0, 0]],
] as const)("a query that padding hides every key from gives zeros, with a %s mask", async (dtype, mask) => {
  const model = writeModel({
    opset: 23,
    inputs: { q: [1, 1, 2, 1], v: [1, 1, 2, 1], mask: { dims: [2, 2], dtype } },
    nodes: [node("y", "Attention", "q q v mask", { is_causal: 1 })],
    outputs: ["y"],
  });
  const { y } = (await compile(model)).createSession().run({ q: [0, 0], v: [2, 4], mask });
  expect([...y]).toEqual([0, 3]);
});
