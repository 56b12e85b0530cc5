import { createHash } from "node:crypto";
import { PretickError } from "../../base/errors.ts";
import type { Release } from "../../edge/internal.ts";
import { createTrainer, type Rows, readParameters, type Trainer, type TrainerOptions } from "../../train/index.ts";
import type { Update } from "./core/index.ts";
import { LEAST_ROWS, type Training } from "./protocol.ts";

/** Trains a release's score to forecast the label, by squared error. */
async function trainerFor(onnx: Uint8Array, { source, score }: Release, { layers }: Training): Promise<Trainer> {
  const { window, state, shapes } = (source?.options ?? {}) as TrainerOptions;
  const trainer = await createTrainer(onnx, { layers, window, state, shapes, output: score.output });
  if (trainer.layout.outputs === 1) return trainer;
  throw new PretickError(
    "a federation trains a model whose output is one forecast of the return over the pipeline's horizon",
  );
}

/** What one node makes of the weights that all start from. */
export function trainLocally(
  trainer: Trainer,
  start: Float32Array,
  rows: Rows,
  training: Training,
  seed: number,
): Update {
  const { epochs, learningRate, proximal } = training;
  trainer.setParameters(start);
  const { samples } = trainer.fit(rows, { epochs, learningRate, proximal, seed });
  if (samples < LEAST_ROWS / 2) throw new PretickError(`it has only ${samples} labelled samples`);
  return { change: trainer.getParameters().map((value, i) => value - start[i]), weight: samples };
}

export async function trainRelease(
  onnx: Uint8Array,
  release: Release,
  rows: Rows,
  training: Training,
  round: string,
): Promise<Update> {
  const seed = createHash("sha256").update(round).digest().readInt32LE();
  const start = readParameters(onnx, { layers: training.layers });
  return trainLocally(await trainerFor(onnx, release, training), start, rows, training, seed);
}
