// Runs a built model as its users will, and times two builds against each other.
import { range } from "../../base/lists.ts";
import type { TypedArray } from "../../base/tensor.ts";
import type { Model } from "../../runtime/model.ts";
import { median, refresher, subjectOf } from "../../timing/latency.ts";
import { answer, readyStream } from "../../timing/streams.ts";

/**
 * Short, so that both builds meet the same neighbours and the same clock speed. With threads, its first quarter must
 * outlast the spinning of the other build's.
 */
const BURST_MILLIS = { alone: 2, threaded: 12 };
const LEAST_PAIRS = 5;
const COMPARISON_MILLIS = 150;

/** Means over a burst of runs. */
export interface Burst {
  /** In the order of `Workload.measures`. */
  readonly micros: readonly number[];
  /** For each kernel of a profiling build. */
  readonly ticks: readonly number[];
}

export class Workload {
  readonly measures: readonly string[];
  readonly #refreshers: readonly (() => void)[];
  readonly #prepare: () => void;
  readonly #answer: () => void;
  readonly #kernelTicks: BigUint64Array;
  readonly #burstMillis: number;

  constructor(model: Model) {
    const { stream, threads } = model.explain();
    this.#burstMillis = threads > 1 ? BURST_MILLIS.threaded : BURST_MILLIS.alone;
    const ready = stream && readyStream(model);
    if (ready) {
      this.measures = ["tick", "prepare + tick"];
      this.#prepare = () => ready.stream.prepare();
      this.#answer = () => answer(ready.stream);
      this.#refreshers = ready.inputs.map(refresher);
      this.#kernelTicks = ready.stream.kernelTicks ?? new BigUint64Array();
    } else {
      const session = model.createSession<TypedArray>();
      this.measures = ["run"];
      this.#prepare = () => {};
      this.#answer = () => session.run();
      this.#refreshers = subjectOf(model, session).inputs.map(refresher);
      this.#kernelTicks = session.kernelTicks ?? new BigUint64Array();
    }
  }

  /** The first runs are not counted: they take the caches back from the other build. */
  burst(): Burst {
    this.#run(this.#burstMillis / 4);
    this.#kernelTicks.fill(0n);
    const { runs, answering, all } = this.#run(this.#burstMillis);
    return {
      micros: [answering, all].slice(0, this.measures.length).map((millis) => (1000 * millis) / runs),
      ticks: Array.from(this.#kernelTicks, (ticks) => Number(ticks) / runs),
    };
  }

  #run(millis: number): Record<"runs" | "answering" | "all", number> {
    const clock = performance;
    const start = clock.now();
    let [runs, answering, end] = [0, 0, start];
    for (; end - start < millis; runs++) {
      this.#prepare();
      for (const refresh of this.#refreshers) refresh();
      const arrival = clock.now();
      this.#answer();
      end = clock.now();
      answering += end - arrival;
    }
    return { runs, answering, all: end - start };
  }
}

export type BurstPair = readonly [reference: Burst, trial: Burst];

/** Bursts of the two in turn. */
export function alternate(reference: Workload, trial: Workload): BurstPair[] {
  const deadline = performance.now() + COMPARISON_MILLIS;
  const pairs: BurstPair[] = [];
  while (pairs.length < LEAST_PAIRS || performance.now() < deadline) pairs.push([reference.burst(), trial.burst()]);
  return pairs;
}

/** The trial's time over the reference's. A disturbance spoils a few pairs, and the median ignores those. */
export const ratioOf = (pairs: readonly BurstPair[], timeOf: (burst: Burst, side: number) => number): number =>
  median(pairs.map(([reference, trial]) => timeOf(trial, 1) / timeOf(reference, 0)));

export const ratiosOf = (pairs: readonly BurstPair[]): number[] =>
  range(pairs[0][0].micros.length).map((i) => ratioOf(pairs, ({ micros }) => micros[i]));
