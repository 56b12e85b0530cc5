import { range } from "../../base/lists.ts";
import type { Machine } from "../../base/machine.ts";
import { evaluate } from "../../graph/interpreter.ts";
import { baseOf, type Graph, type Node } from "../../graph/node.ts";
import type { Ops } from "../../graph/ops.ts";
import { type Constant, roundToHalf } from "../../graph/packed-format.ts";
import { integerProduct } from "./integer-product.ts";
import { type Layer, rewriteLayers } from "./layers.ts";
import { INTEGERS, type Integers } from "./rounding.ts";
import { largest } from "./scales.ts";

export type Precision =
  | { readonly weights: "float16" | "bfloat16" }
  /** `centre` has a value for each channel of the input, from which it is measured. By default that is zero. */
  | { readonly weights: Integers; readonly centre?: readonly number[] };

/** By the layers' places in `layersOf`. The others stay float32. */
export type Precisions = readonly (Precision | undefined)[];

/** float16 has few exponents, so each output's largest weight is brought near 2 to this power. */
const FLOAT16_EXPONENT = 14;
/** An int32 sum of products of bytes cannot overflow below this many terms. */
const MAX_TERMS = 2 ** 16;

const isInteger = (precision: Precision): precision is Extract<Precision, { weights: Integers }> =>
  precision.weights in INTEGERS;

/** Whether a layer's weights can be stored in a precision. */
export function canTake(layer: Layer, precision: Precision): boolean {
  const values = evaluate(baseOf(layer.weights)).data as Float32Array;
  if (!values.every(Number.isFinite)) return false;
  if (isInteger(precision)) return layer.channels !== undefined && layer.channels.count <= MAX_TERMS;
  return precision.weights === "float16" || roundToHalf(values, "bfloat16").every(Number.isFinite);
}

export function quantize(graph: Graph, precisions: Precisions, machine: Machine): Graph {
  return rewriteLayers(graph, precisions, (layer, precision, ops) => quantizeLayer(layer, precision, machine, ops));
}

/** The layer's result in another precision. Norms, activations and states around it stay float32. */
export function quantizeLayer(layer: Layer, precision: Precision, machine: Machine, ops: Ops): Node {
  return isInteger(precision)
    ? integerProduct(layer, precision.weights, precision.centre, machine, ops)
    : halfProduct(layer, precision.weights, ops);
}

function halfProduct(layer: Layer, packedFormat: "float16" | "bfloat16", ops: Ops): Node {
  const { node, x } = layer;
  const folded = range(x.shape.length).slice(node.shape.length);
  const exact = ops.withoutBroadcast(layer.weights);
  const exponents = ops.apply("round", ops.div(ops.apply("log", largest(exact, folded, ops)), Math.LN2));
  const scale =
    packedFormat === "float16"
      ? ops.apply("pow", 2, ops.sub(exponents, FLOAT16_EXPONENT))
      : ops.full("float32", exponents.shape, 1);
  const { dims, data } = evaluate(ops.div(exact, scale));
  const value: Constant = {
    dtype: "float32",
    dims,
    data: roundToHalf(data as Float32Array, packedFormat),
    packedFormat,
  };
  const product = ops.contract(x, ops.broadcast(ops.parameter(node.origin, value), x.shape), folded.length);
  return packedFormat === "float16"
    ? ops.mul(product, ops.reshape(scale, scale.shape.slice(0, node.shape.length)))
    : product;
}
