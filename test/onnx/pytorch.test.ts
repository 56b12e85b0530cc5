// Masks and lists as PyTorch exports them, against its own answers. pytorch/export.py writes the models.
import { fileURLToPath } from "node:url";
import { expect, it } from "vitest";
import { topological } from "../../src/graph/node.ts";
import { loadCases } from "../support/shared.ts";
import { readModel, verify } from "./engine.ts";

const examples = loadCases(fileURLToPath(new URL("pytorch", import.meta.url)), /_(dynamo|torchscript)$/);

it.each(examples)("$name equals PyTorch", (example) => verify(example, "wasm"));

it.each(examples.filter(({ name }) => name.startsWith("assignments")))(
  "$name moves no element under one mask",
  ({ path }) => {
    const { outputs, outputNames } = readModel(path, {});
    const moving = outputNames.filter((_, i) =>
      topological([outputs[i]], ({ known }) => known).some(({ op }) => ["gather", "scatter", "scan"].includes(op)),
    );
    expect(moving).toEqual(["y_other_mask"]);
  },
);
