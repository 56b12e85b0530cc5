// Turns a format and calibration statistics into the settings for quantizing one layer.
import type { Layer } from "../passes/precision/layers.ts";
import { canTake, type Precision } from "../passes/precision/quantize.ts";
import type { Format } from "./precisions.ts";
import { type Channel, centreOf } from "./statistics.ts";

/** Undefined for float32, and for a format that the layer cannot take. */
export function precisionFor(
  format: Format,
  layer: Layer,
  channels: readonly Channel[] | undefined,
): Precision | undefined {
  const centre = channels && centreOf(channels);
  const choices: Record<Format, Precision | undefined> = {
    float32: undefined,
    float16: { weights: "float16" },
    bfloat16: { weights: "bfloat16" },
    int16: { weights: "int16", centre },
    "int8-dynamic": { weights: "int8", centre },
    "int8-static": { weights: "int8", centre: channels?.map(({ mean }) => mean) },
    int4: { weights: "int4", centre },
  };
  const precision = choices[format];
  return precision && canTake(layer, precision) ? precision : undefined;
}
