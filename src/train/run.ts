// The optimizer's loop over shuffled batches.
import { PretickError } from "../base/errors.ts";
import { seededUniform } from "../base/random.ts";
import { check } from "../formats/checks.ts";
import type { Session } from "../runtime/session.ts";
import type { OptimizerSettings } from "./options.ts";
import { setScalars } from "./programs.ts";
import { loadSample, type RowLayout, type Rows, samplesIn } from "./rows.ts";

/** The loss, a gradient or a parameter stopped being a number. */
export class Diverged extends PretickError {
  constructor(step: number) {
    super(`training diverged at step ${step}; lower the learning rate, or look for extreme values in the data`);
  }
}

/** What a step changes. */
const CARRIED = ["parameters", "first", "second"] as const;
/** Spreads the seeds of the passes, so that neighbouring seeds do not share them. */
const GOLDEN_RATIO = 0x9e3779b1;

/** All that a run needs to go on. The arrays are in the session's own layout. */
export interface RunState extends Readonly<Record<(typeof CARRIED)[number] | "anchor", Float32Array>> {
  readonly steps: number;
}

/** Steps of the optimizer over one table. It lives in its trainer's session, so the trainer's next run ends it. */
export class Run {
  steps = 0;
  readonly samples: number;
  readonly stepsPerEpoch: number;
  readonly #session: Session;
  readonly #layout: RowLayout;
  readonly #rows: Rows;
  readonly #settings: OptimizerSettings;
  readonly #batch: number;
  readonly #inOrder: Uint32Array;
  readonly #shuffled: Uint32Array;
  #pass = -1;

  constructor(session: Session, layout: RowLayout, rows: Rows, settings: OptimizerSettings) {
    const { inputs } = session;
    this.#session = session;
    this.#layout = layout;
    this.#rows = rows;
    this.#settings = settings;
    this.#batch = inputs.targets.length / layout.targets;
    this.#inOrder = samplesIn(rows, layout);
    this.#shuffled = this.#inOrder.slice();
    this.samples = this.#inOrder.length;
    check(
      this.samples > 0,
      `there is nothing to train on: a sample takes ${layout.rows} finite rows and a finite target`,
    );
    this.stepsPerEpoch = Math.ceil(this.samples / this.#batch);
    inputs.first.fill(0);
    inputs.second.fill(0);
    inputs.anchor.set(inputs.parameters);
  }

  /** Returns the batch's loss before the step. A step that diverges throws, and changes nothing. */
  step(): number {
    const { inputs, outputs } = this.#session;
    for (let slot = 0; slot < this.#batch; slot++)
      loadSample(inputs, slot, this.#rows, this.#sampleAt(this.steps * this.#batch + slot), this.#layout);
    setScalars(inputs.scalars, this.#settings, this.steps + 1);
    this.#session.run();
    if (!Number.isFinite(outputs.loss[0] + outputs.norm[0])) throw new Diverged(this.steps + 1);
    for (const name of CARRIED) inputs[name].set(outputs[name]);
    this.steps++;
    return outputs.loss[0];
  }

  save(): RunState {
    const [parameters, first, second, anchor] = [...CARRIED, "anchor"].map(
      (name) => new Float32Array(this.#session.inputs[name]),
    );
    return { steps: this.steps, parameters, first, second, anchor };
  }

  restore(state: RunState): void {
    for (const name of [...CARRIED, "anchor"] as const) this.#session.inputs[name].set(state[name]);
    this.steps = state.steps;
  }

  /** The samples come in one shuffled pass after another. Each order follows from the seed alone, so no state is kept. */
  #sampleAt(position: number): number {
    const pass = Math.floor(position / this.samples);
    const order = this.#shuffled;
    if (pass !== this.#pass) {
      const uniform = seededUniform(Math.imul(pass + 1, GOLDEN_RATIO) ^ this.#settings.seed);
      for (let i = 0; i < order.length; i++) {
        const other = Math.floor(uniform() * (i + 1));
        order[i] = order[other];
        order[other] = this.#inOrder[i];
      }
      this.#pass = pass;
    }
    return order[position % this.samples];
  }
}
