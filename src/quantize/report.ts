import type { MemoryLevel } from "../runtime/model.ts";
import type { Fidelity } from "./fidelity.ts";
import type { Format } from "./precisions.ts";
import type { Speed } from "./trials.ts";

/** One variant of the model, measured on the held-out half of the data. */
export interface Measured extends Speed, Fidelity {
  /** How many layers have each format, and how many units were pruned. */
  readonly summary: string;
  /** Of the layers' weights. */
  readonly weightBytes: number;
  readonly weightsFitIn: MemoryLevel;
}

export interface LayerState {
  readonly format: Format;
  /** The channels of its input. */
  readonly units: number;
  readonly weightBytes: number;
  readonly weightsFitIn: MemoryLevel;
  /** Its share of the profile, applied to the whole model's time. */
  readonly micros: number;
}

export interface LayerReport {
  readonly name: string;
  readonly before: LayerState;
  readonly after: LayerState;
  /** The model's error when only this layer has its new format. */
  readonly error: number;
}

export interface QuantizeReport {
  readonly maxError: number;
  readonly samples: { readonly calibration: number; readonly heldOut: number };
  readonly before: Measured;
  /** Missing if no variant is both faster and within the budget. */
  readonly after?: Measured;
  /** Of `after`, or else of a forced format that missed the budget. */
  readonly layers: readonly LayerReport[];
  /** Where the layers' errors come from: all the held-out data, or the search's probe of a few calibration samples. */
  readonly layerErrorsFrom: "held-out" | "probe";
  /** Every variant that was tried, float32 first. */
  readonly frontier: readonly Measured[];
}
