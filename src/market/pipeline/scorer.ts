import { PretickError } from "../../base/errors.ts";
import type { TypedArray } from "../../base/tensor.ts";
import type { Model } from "../../runtime/model.ts";
import type { Stream, TickStatus } from "../../runtime/stream.ts";
import type { ScoreConfig } from "./config.ts";
import { type Engine, ModelEngine } from "./engine.ts";

/** A model with its choice of score. A pipeline binds it; the methods are for rows that come from elsewhere. */
export class Scorer<Kind extends Engine = Engine> {
  score = Number.NaN;
  readonly threshold: number;
  readonly engine: Kind;
  /** For early inputs and snapshots. */
  readonly stream: Stream<TypedArray> | undefined;
  /** The score is the output's element `index`, less its element `minus`. */
  readonly index: number;
  readonly minus: number | undefined;
  /** A row lies in the input that the engine has not taken yet. */
  #pending = false;

  constructor(engine: Kind, { index = 0, minus, threshold }: ScoreConfig) {
    this.engine = engine;
    this.stream = engine.stream;
    this.threshold = threshold;
    this.index = index;
    this.minus = minus;
  }

  take(row: Float64Array): void {
    this.settle();
    const { input } = this.engine;
    for (let i = 0; i < row.length; i++) input[i] = row[i];
    this.#pending = true;
  }

  answer(): TickStatus {
    this.#pending = false;
    const status = this.engine.tick();
    const { output } = this.engine;
    this.score = output[this.index] - (this.minus === undefined ? 0 : output[this.minus]);
    return status;
  }

  /** Gives the engine the last row, which will get no answer. */
  settle(): void {
    if (this.#pending) this.engine.push();
    this.#pending = false;
  }

  prepare(): void {
    this.settle();
    this.engine.prepare();
  }

  reset(): void {
    this.#pending = false;
    this.engine.reset();
  }
}

/** Refuses a model that does not take `width` features, or has no such score. */
export function scorerOf(model: Model, config: ScoreConfig, width: number): Scorer<ModelEngine> {
  const engine = new ModelEngine(model, width, config.output);
  const { index, minus = 0 } = config;
  const { length } = engine.output;
  if ((index === undefined && length > 1) || Math.max(index ?? 0, minus) >= length) {
    throw new PretickError(
      `${engine.outputName} has ${length} values: choose the score with model.index, from 0 to ${length - 1}`,
    );
  }
  return new Scorer(engine, config);
}
