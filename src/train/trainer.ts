import { validate } from "../base/json-file.ts";
import { chooseBackend } from "../compiler/backend.ts";
import { buildModel } from "../compiler/build.ts";
import { blockLongSums } from "../passes/gradient/blocks.ts";
import type { ModelSource } from "../runtime/files.ts";
import type { Explanation, Model } from "../runtime/model.ts";
import type { Session } from "../runtime/session.ts";
import { objectiveOf } from "./objective.ts";
import {
  FIT,
  type FitOptions,
  OPTIMIZER,
  type OptimizerOptions,
  TRAINER,
  type TrainerOptions,
  type TrainerSettings,
} from "./options.ts";
import { areValidWeights, ParameterFile, type ParameterInfo } from "./parameters.ts";
import { evaluationGraph, paddedSize, stepGraph } from "./programs.ts";
import { countRows, loadSample, type RowLayout, type Rows, samplesIn } from "./rows.ts";
import { Diverged, Run } from "./run.ts";

export interface Fitted {
  readonly steps: number;
  /** How many usable samples the rows hold. */
  readonly samples: number;
  /** The mean over the steps, without the proximal term. */
  readonly loss: number;
}

export interface Evaluation {
  readonly samples: number;
  /** The mean over the samples: NaN without any. */
  readonly loss: number;
  /** For each row; NaN where it ends no usable sample. */
  readonly losses: Float32Array;
  /** The model's output at each row, likewise. */
  readonly predictions: Float32Array;
}

interface Parts {
  readonly file: ParameterFile;
  readonly settings: TrainerSettings;
  readonly layout: RowLayout;
  readonly reached: readonly boolean[];
  readonly models: readonly [step: Model, evaluation: Model];
}

/** These look for patterns of inference, and the backward half has none: it needs the very scores that they would not store. */
const INFERENCE_PASSES = ["roll", "linear", "attention"];

/** Compiles a model's training step and its evaluation, once for any parameters and any data. */
export async function createTrainer(model: ModelSource, options: TrainerOptions = {}): Promise<Trainer> {
  const settings = validate(TRAINER, options, "options");
  const { backend, instructionSet, cache } = settings;
  const build = { backend, instructionSet, cache, disable: INFERENCE_PASSES, anyOrder: true };
  const file = new ParameterFile(model, settings);
  const { machine } = await chooseBackend(build);
  const objective = objectiveOf(file, settings, machine);
  const { graph, reached } = stepGraph(objective.graph);
  const step = { ...graph, ...blockLongSums(graph, machine) };
  const models = await Promise.all([buildModel(step, build), buildModel(evaluationGraph(objective.graph), build)]);
  return new Trainer({ file, settings, layout: objective.layout, reached, models });
}

/** A compiled training step, and the present parameters. They start as the file's. */
export class Trainer {
  readonly layout: RowLayout;
  readonly settings: TrainerSettings;
  readonly tensors: readonly ParameterInfo[];
  /** The tensors that the output has no gradient for, such as another output's layers. Training leaves them as they are. */
  readonly unreached: readonly string[];
  readonly #file: ParameterFile;
  readonly #models: Parts["models"];
  readonly #step: Session;
  readonly #evaluation: Session;

  constructor({ file, settings, layout, reached, models }: Parts) {
    this.layout = layout;
    this.settings = settings;
    this.tensors = file.tensors;
    this.unreached = file.tensors.filter((_, i) => !reached[i]).map(({ name }) => name);
    this.#file = file;
    this.#models = models;
    this.#step = models[0].createSession();
    this.#evaluation = models[1].createSession();
    this.setParameters(file.values);
  }

  /** A copy, in the order of `readParameters`. */
  getParameters(): Float32Array {
    return this.#unpadded(this.#step.inputs.parameters);
  }

  setParameters(values: Float32Array): void {
    this.#file.check(values);
    this.#eachTensor(({ offset, size }, at) =>
      this.#step.inputs.parameters.set(values.subarray(offset, offset + size), at),
    );
  }

  /** Of the last step's loss, before clipping and without the proximal term. */
  getGradient(): Float32Array {
    return this.#unpadded(this.#step.outputs.gradient);
  }

  /** Trains from the present parameters, with a fresh optimizer. If it throws, as on divergence, they stay as they were. */
  fit(rows: Rows, options: FitOptions = {}): Fitted {
    const { steps, epochs = 1, ...optimizer } = validate(FIT, options, "options");
    const before = this.getParameters();
    const run = this.start(rows, optimizer);
    const count = steps ?? epochs * run.stepsPerEpoch;
    try {
      let sum = 0;
      while (run.steps < count) sum += run.step();
      if (!areValidWeights(this.getParameters())) throw new Diverged(count);
      return { steps: count, samples: run.samples, loss: sum / count };
    } catch (error) {
      this.setParameters(before);
      throw error;
    }
  }

  /** The same, for a caller that takes the steps one by one. */
  start(rows: Rows, options: OptimizerOptions = {}): Run {
    return new Run(this.#step, this.layout, rows, validate(OPTIMIZER, options, "options"));
  }

  evaluate(rows: Rows): Evaluation {
    const { layout, settings } = this;
    const { inputs, outputs } = this.#evaluation;
    const samples = samplesIn(rows, layout);
    const losses = new Float32Array(countRows(rows, layout)).fill(Number.NaN);
    const predictions = new Float32Array(losses.length * layout.outputs).fill(Number.NaN);
    inputs.parameters.set(this.#step.inputs.parameters);
    let sum = 0;
    for (let start = 0; start < samples.length; start += settings.batch) {
      const batch = samples.subarray(start, start + settings.batch);
      for (let slot = 0; slot < settings.batch; slot++) loadSample(inputs, slot, rows, batch[slot] ?? batch[0], layout);
      this.#evaluation.run();
      for (const [slot, row] of batch.entries()) {
        losses[row] = outputs.losses[slot];
        sum += losses[row];
        predictions.set(
          outputs.predictions.subarray(slot * layout.outputs, (slot + 1) * layout.outputs),
          row * layout.outputs,
        );
      }
    }
    return { samples: samples.length, loss: sum / samples.length, losses, predictions };
  }

  /** The model's file with the present parameters. */
  toOnnx(): Uint8Array {
    return this.#file.with(this.getParameters());
  }

  /** The kernels and memory of one step. */
  explain(): Explanation {
    return this.#models[0].explain();
  }

  dispose(): void {
    for (const model of this.#models) model.dispose();
  }

  #eachTensor(visit: (tensor: ParameterInfo, at: number) => void): void {
    let at = 0;
    for (const tensor of this.tensors) {
      visit(tensor, at);
      at += paddedSize(tensor.size);
    }
  }

  #unpadded(padded: Float32Array): Float32Array {
    const values = new Float32Array(this.#file.values.length);
    this.#eachTensor(({ offset, size }, at) => values.set(padded.subarray(at, at + size), offset));
    return values;
  }
}
