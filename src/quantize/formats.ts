import type { Integers } from "../passes/precision/integer-weights.ts";
import type { Layer } from "../passes/precision/layers.ts";
import { canTake, type Precision } from "../passes/precision/quantize.ts";
import type { Format } from "./precisions.ts";
import { type Channel, rangesOf } from "./statistics.ts";

/** Undefined for float32, and for a format that the layer cannot take. */
export function precisionFor(
  format: Format,
  layer: Layer,
  channels: readonly Channel[] | undefined,
): Precision | undefined {
  const fixed = (weights: Integers): Precision[] => (channels ? [{ weights, activations: rangesOf(channels) }] : []);
  const choices: Record<Format, () => Precision[]> = {
    float32: () => [],
    float16: () => [{ weights: "float16" }],
    bfloat16: () => [{ weights: "bfloat16" }],
    int16: () => [{ weights: "int16" }, ...fixed("int16")],
    "int8-dynamic": () => [{ weights: "int8" }],
    "int8-static": () => fixed("int8"),
    int4: () => [{ weights: "int4" }, ...fixed("int4")],
  };
  return choices[format]().find((precision) => canTake(layer, precision));
}
