// Operators that create tensors, such as constants and ranges.
import { isFloat, type Shape, sizeOf } from "../../../base/tensor.ts";
import type { Node } from "../../../graph/node.ts";
import type { Ops } from "../../../graph/ops.ts";
import { check, checkedShape, refuse } from "../../checks.ts";
import type { Family, OperatorCall, Result } from "../call.ts";
import { elementType } from "../element-types.ts";
import { isParameter } from "../static-values.ts";
import { isPlain } from "../values.ts";
import { positions, table, vector } from "./common.ts";

function constant(ops: Ops, call: OperatorCall): Result {
  const tensor = call.find("tensor", "value");
  if (tensor) return call.surroundings.constants.attribute(tensor, call.outputs[0]);
  for (const [kind, dtype] of [
    ["float", "float32"],
    ["int", "int64"],
  ] as const) {
    const [one, many] = [call.exact(kind, `value_${kind}`), call.exact(`${kind}s`, `value_${kind}s`)];
    if (one !== undefined) return ops.full(dtype, [], one);
    if (many) return vector(ops, dtype, many);
  }
  check(!call.unread.has("sparse_value"), "sparse tensors are not supported; export the model with dense weights");
  return refuse("constants of strings are not supported; turn text into numbers before the model");
}

/** How far right of the main diagonal each element of a matrix lies. */
export function diagonals(ops: Ops, shape: Shape): Node {
  return ops.sub(positions(ops, shape, 1, "int64"), positions(ops, shape, 0, "int64"));
}

export const sources: Family = {
  title: "Constants and generated tensors",
  operators: {
    Constant: constant,
    Identity: (_, call) => {
      // Exporters store equal weights once, and give the others their names through Identity.
      const x = call.operand(0);
      if (!isPlain(x) || !isParameter(x.node)) return x;
      return call.surroundings.constants.parameter(call.outputs[0], x.node.value);
    },
    ConstantOfShape: (ops, call) => {
      const shape = checkedShape(call.integers(0, "shape"));
      const tensor = call.find("tensor", "value");
      if (!tensor) return ops.full("float32", shape, 0);
      const { node, half } = call.surroundings.constants.attribute(tensor, call.outputs[0]);
      return { node: ops.broadcast(ops.reshape(node, []), shape), half };
    },
    Shape: (ops, call) =>
      vector(ops, "int64", call.input(0).shape.slice(call.int("start", 0), call.find("int", "end"))),
    Size: (ops, call) => ops.full("int64", [], sizeOf(call.input(0).shape)),
    Range: (ops, call) => {
      call.ignore("stash_type");
      const { dtype } = call.input(0);
      const [[start], [limit], [delta]] = ["start", "limit", "delta"].map((name, i) =>
        isFloat(dtype) ? call.numbers(i, name) : call.integers(i, name),
      );
      check(isFloat(dtype) || Number.isSafeInteger(start), "its start is past 2^53");
      return table(ops, dtype, [Math.max(Math.ceil((limit - start) / delta), 0)], (i) => start + i * delta);
    },
    EyeLike: (ops, call) => {
      const x = call.input(0, 2, 2);
      const code = call.find("int", "dtype");
      const { dtype, half } = code === undefined ? { dtype: x.dtype, half: call.value(0).half } : elementType(code);
      return { node: ops.cast(ops.apply("eq", diagonals(ops, x.shape), call.int("k", 0)), dtype), half };
    },
  },
  notes: {
    Constant: "Not sparse tensors or strings.",
  },
};
