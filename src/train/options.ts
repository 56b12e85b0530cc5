import { z } from "zod";
import { CPU_BACKENDS, INSTRUCTION_SETS, type InstructionSet } from "../base/machine.ts";

const LOSSES = ["squared", "cross-entropy", "quantile"] as const;
const QUANTIZED = ["int8", "int4"] as const;

const count = z.int().positive();
const names = z.array(z.string().min(1));

/** Which tensors train. Both sides of an exchange of parameters must make the same choice. */
export const SELECTION = z.object({
  /** Layers or tensors, by their names or the start of them up to a dot. By default, all. */
  layers: names.min(1).optional(),
  /** Those to leave out. */
  freeze: names.default([]),
});

export const LOSS = z.object({
  loss: z.enum(LOSSES).default("squared"),
  /** For the quantile loss: the level of each value along the output's last axis. */
  quantiles: z.array(z.number().gt(0).lt(1)).min(1).default([0.1, 0.5, 0.9]),
});

export const TRAINER = z.strictObject({
  ...SELECTION.shape,
  ...LOSS.shape,
  /** The output to train. By default, the only one that is no state. */
  output: z.string().optional(),
  /** Samples per step. */
  batch: count.max(65_536).default(32),
  /** Trains through the rounding of this format, for a model that will be quantized. */
  quantize: z.enum(QUANTIZED).optional(),
  /** As for `compile`. By default, a sole input of three or more axes slides along axis 1. */
  window: z.record(z.string(), z.int()).optional(),
  state: z.record(z.string(), z.string()).optional(),
  /** With `state`: a sample is this many ticks, from a state of zeros. */
  unroll: count.max(65_536).default(64),
  shapes: z.record(z.string(), z.array(z.int().nonnegative()).readonly()).optional(),
  backend: z.enum(CPU_BACKENDS).optional(),
  instructionSet: z
    .enum(Object.keys(INSTRUCTION_SETS) as InstructionSet[])
    .exclude(["cuda"])
    .optional(),
  cache: z.union([z.boolean(), z.string().min(1)]).optional(),
});

export const OPTIMIZER = z.strictObject({
  learningRate: z.number().positive().default(1e-3),
  weightDecay: z.number().nonnegative().default(0.01),
  /** A gradient of a greater norm is scaled down to it. 0 switches that off. */
  clip: z.number().nonnegative().default(1),
  /** FedProx's μ: adds μ/2 times the squared distance from the parameters that the run began with. */
  proximal: z.number().nonnegative().default(0),
  /** Decides the order of the samples. */
  seed: z.int().default(0),
});

export const FIT = OPTIMIZER.extend({ steps: count.optional(), epochs: count.optional() }).refine(
  ({ steps, epochs }) => steps === undefined || epochs === undefined,
  "give steps or epochs, not both",
);

export type Selection = z.input<typeof SELECTION>;
export type LossSettings = z.output<typeof LOSS>;
export type TrainerOptions = z.input<typeof TRAINER>;
export type TrainerSettings = z.output<typeof TRAINER>;
export type OptimizerOptions = z.input<typeof OPTIMIZER>;
export type OptimizerSettings = z.output<typeof OPTIMIZER>;
/** One epoch by default. */
export type FitOptions = z.input<typeof FIT>;
