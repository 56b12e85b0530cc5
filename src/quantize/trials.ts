// Measures the error and the speed of variants on the user's data.
import { PretickError } from "../base/errors.ts";
import { range } from "../base/lists.ts";
import { sizeOf, type TypedArray } from "../base/tensor.ts";
import { type Feeder, sessionFeeder, streamFeeder, type TimedInputs, WholeInputs } from "../measure/feeding.ts";
import { sharesOf } from "../measure/profile.ts";
import type { TensorInfo } from "../runtime/manifest.ts";
import type { Model } from "../runtime/model.ts";
import type { Arrays } from "../runtime/ports.ts";
import { percentile, type Subject, timeCalls } from "../timing/latency.ts";
import { type Answers, compareAnswers, type Fidelity } from "./fidelity.ts";

/** For each half of the data. */
const MIN_ANSWERS = 8;
const MAX_CALIBRATION_SAMPLES = 2000;
const ROUNDS = 3;
const SECONDS_PER_ROUND = 0.04;

/** p50 in microseconds. A stream's `micros` is its preparation and tick together. */
export interface Speed {
  readonly micros: number;
  readonly tickMicros?: number;
}

/** What the search makes smaller. For a stream, the tick and the sustained rate count alike. */
export const costOf = ({ micros, tickMicros = micros }: Speed): number => Math.sqrt(micros * tickMicros);

export function collectAnswers(
  outputs: readonly TensorInfo[],
  count: number,
  answer: (sample: number) => Arrays,
): Answers {
  const answers = outputs.map(({ dims }) => new Float64Array(count * sizeOf(dims)));
  for (const sample of range(count)) {
    const arrays = answer(sample);
    for (const [i, { name, dims }] of outputs.entries())
      answers[i].set(Float64Array.from(arrays[name] as Float32Array, Number), sample * sizeOf(dims));
  }
  return answers;
}

/** Runs variants of a model on the user's data, as the user will: the first half calibrates, and the second judges. */
export class Trials {
  /** Whole inputs from the first half. */
  readonly calibration: Arrays[] = [];
  readonly heldOut: number;
  private readonly samples: readonly TimedInputs[];
  private readonly fixed: TimedInputs;
  private readonly streamed: boolean;
  /** The outputs that the user reads: not the states. */
  private readonly judged: readonly TensorInfo[];
  private readonly exact: Answers;

  constructor(exact: Model, samples: readonly TimedInputs[], fixed: TimedInputs) {
    const { stream } = exact.explain();
    const states = Object.values(stream?.roles ?? {}).flatMap((role) => (role.kind === "state" ? [role.output] : []));
    // Windows in the second half share no row with those in the first.
    const warmUp = Math.max(0, (stream?.windowRows ?? 0) - 1);
    const half = Math.floor(samples.length / 2);
    if (half - warmUp < MIN_ANSWERS)
      throw new PretickError(
        `quantizing needs at least ${2 * (MIN_ANSWERS + warmUp)} ${stream ? "rows" : "samples"}, half to calibrate and half to check; there are ${samples.length}`,
      );
    this.samples = samples;
    this.fixed = fixed;
    this.streamed = stream !== undefined;
    this.judged = exact.outputs.filter((_, i) => states.length === exact.outputs.length || !states.includes(i));
    this.heldOut = samples.length - half - warmUp;

    const feeder = this.feeder(exact);
    const whole = new WholeInputs(exact, fixed);
    const every = Math.ceil(half / MAX_CALIBRATION_SAMPLES);
    for (const [i, sample] of samples.slice(0, half).entries()) {
      const outputs = feeder.feed(sample);
      whole.take(sample);
      if (outputs && i % every === 0)
        this.calibration.push(
          Object.fromEntries(Object.entries(whole.arrays).map(([name, array]) => [name, array.slice()])),
        );
      if (outputs) whole.carry(outputs);
    }
    this.exact = this.answers(exact);
  }

  fidelity(model: Model, reference = this.exact): Fidelity {
    return compareAnswers(this.judged, reference, this.answers(model));
  }

  /** Times the models in turns, so that a change in the machine's load falls on all of them. */
  async speeds(models: readonly Model[]): Promise<Speed[]> {
    const subjects = models.map((model) => this.runner(model).subjects);
    const best = subjects.map((own) => own.map(() => Infinity));
    for (const _ of range(ROUNDS))
      for (const [i, own] of subjects.entries())
        for (const [k, subject] of own.entries())
          best[i][k] = Math.min(best[i][k], percentile(await timeCalls(subject, { seconds: SECONDS_PER_ROUND }), 0.5));
    return best.map(([micros, tickMicros]) => ({ micros, tickMicros }));
  }

  /** The share of a profiling build's time that each kernel takes. */
  async shares(profiled: Model): Promise<number[]> {
    const { subjects, kernelTicks } = this.runner(profiled);
    kernelTicks?.fill(0n);
    await timeCalls(subjects[0], { seconds: ROUNDS * SECONDS_PER_ROUND });
    return sharesOf(kernelTicks);
  }

  private feeder(model: Model): Feeder {
    return this.streamed ? streamFeeder(model, this.fixed) : sessionFeeder(model);
  }

  /** Its outputs for the held-out half. */
  answers(model: Model): Answers {
    const feeder = this.feeder(model);
    const first = this.samples.length - this.heldOut;
    // A state's errors add up, so a stream runs through all the data.
    if (this.streamed) for (const sample of this.samples.slice(0, first)) feeder.feed(sample);
    return collectAnswers(this.judged, this.heldOut, (i) => feeder.feed(this.samples[first + i]) as Arrays);
  }

  /** Real inputs, since the time of a product after a ReLU depends on them. */
  private runner(model: Model): { subjects: Subject[]; kernelTicks: BigUint64Array | undefined } {
    let next = 0;
    const copyNext = (inputs: Arrays): void => {
      const whole = this.calibration[next++ % this.calibration.length];
      // Of a window, any part of the right length will do.
      for (const name in inputs) inputs[name].set(whole[name].subarray(-inputs[name].length) as never);
    };
    if (!this.streamed) {
      const session = model.createSession<TypedArray>();
      return {
        subjects: [{ inputs: [], before: () => copyNext(session.inputs), run: () => void session.run() }],
        kernelTicks: session.kernelTicks,
      };
    }
    const stream = model.createStream<TypedArray>();
    stream.set(Object.fromEntries(stream.takes.early.map(({ name }) => [name, this.calibration[0][name]])));
    for (const _ of range(model.explain().stream?.windowRows ?? 0)) stream.tick();
    const feed = (): void => copyNext(stream.inputs);
    const tick = (): undefined => void stream.tick();
    const prepare = (): void => stream.prepare();
    const subjects = [
      { inputs: [], before: feed, run: (): undefined => prepare() ?? tick() },
      { inputs: [], before: (): void => prepare() ?? feed(), run: tick },
    ];
    return { subjects, kernelTicks: stream.kernelTicks };
  }
}
