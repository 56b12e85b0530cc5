// `model.predict`: answers any number of rows, in calls that are short enough to let other work in.
import { PretickError } from "../base/errors.ts";
import type { TypedArray } from "../base/tensor.ts";
import type { Block, Executable, Series } from "./executable.ts";
import { MAX_SERIES_THREADS } from "./manifest.ts";
import { checkAgainst, isExtent, type Rule } from "./options.ts";
import type { Arrays } from "./ports.ts";
import { allocateAnswers, atRow, readSeries, rowOf, storeAnswer } from "./series.ts";
import { Session } from "./session.ts";
import { runRows, Stream, tickOn } from "./stream.ts";

export interface PredictOptions {
  /** By default, as many as the model was compiled for. No bit depends on it. */
  readonly threads?: number;
  readonly signal?: AbortSignal;
  /** Hears how many of the answers are done, several times a second. */
  readonly onProgress?: (done: number, total: number) => void;
}

/** What a model that was compiled here can still find out and build. */
export interface LateBuilder {
  /** As `Manifest.seriesRefusal`. */
  seriesRefusal(): Promise<string | undefined>;
  /** The same model, with the code for `predict`. */
  withBlocks?(): Promise<Executable>;
}

const RULES: Record<keyof PredictOptions, Rule> = {
  threads: {
    expected: `a whole number from 1 to ${MAX_SERIES_THREADS}`,
    accepts: (value) => isExtent(value) && value !== 0 && (value as number) <= MAX_SERIES_THREADS,
  },
  signal: { expected: "an AbortSignal", accepts: (value) => value instanceof AbortSignal },
  onProgress: { expected: "a function", accepts: (value) => typeof value === "function" },
};

/** Fewer answers than this are not worth compiling for. Both ways give the same bits. */
const FEWEST_FOR_BUILDING = 32;
const CALL_MILLIS = 50;
/** A call starts afresh on the rows before its first window, so it may take longer while that is a large part of it. */
const LONGEST_CALL = { windows: 32, millis: 500 };

type AnswerRange = (first: number, end: number) => void;

const nextTurn = (): Promise<void> => new Promise((resolve) => (globalThis.setImmediate ?? setTimeout)(resolve));

export class Predictor {
  readonly #executable: Executable;
  readonly #builder: LateBuilder | undefined;
  #refusal: Promise<string | undefined> | undefined;
  #built: Promise<Executable> | undefined;
  /** Calls keep nothing in it, so those of several series can take turns. */
  #memory: { readonly owner: Executable; readonly threads: number; readonly block: Block } | undefined;
  #session: Session<TypedArray> | undefined;

  constructor(executable: Executable, builder?: LateBuilder) {
    this.#executable = executable;
    this.#builder = builder;
  }

  /** The fullest build of the model that there can be. */
  complete(): Promise<Executable> {
    this.#executable.requireLoaded();
    this.#built ??= this.#builder?.withBlocks?.().catch((error: unknown) => {
      this.#built = undefined;
      throw error;
    });
    return this.#built ?? Promise.resolve(this.#executable);
  }

  dispose(): void {
    this.#built?.then(
      (built) => built.unload(),
      () => {},
    );
    this.#memory = undefined;
  }

  async predict<Data extends TypedArray>(rows: unknown, options: PredictOptions): Promise<Arrays<Data>> {
    checkAgainst(RULES, options);
    this.#executable.requireLoaded();
    const { manifest } = this.#executable;
    const { threads = manifest.threads, signal, onProgress } = options;
    const series = readSeries("predict", rows, (manifest.stream ?? manifest).inputs, true);
    this.#refusal ??= this.#builder?.seriesRefusal();
    const refusal = manifest.seriesRefusal ?? (await this.#refusal);
    if (refusal) throw new PretickError(refusal);

    const window = Math.max(1, manifest.stream?.report.windowRows ?? 1);
    const total = Math.max(0, series.rows - window + 1);
    const answers = allocateAnswers<Data>(manifest.outputs, total);
    const executable = this.#built || total >= FEWEST_FOR_BUILDING ? await this.complete() : this.#executable;
    const answer = this.#answerer(executable, series, answers, threads);
    const unit = executable.manifest.series ? executable.manifest.series.blockRows * threads : 1;
    for (let done = 0, count = unit, busy = 0; done < total; ) {
      signal?.throwIfAborted();
      this.#executable.requireLoaded();
      const start = performance.now();
      const end = Math.min(total, done + count);
      answer(done, end);
      const millis = performance.now() - start;
      const longest = count < LONGEST_CALL.windows * window * threads ? LONGEST_CALL.millis : CALL_MILLIS;
      count = unit * Math.max(1, Math.round((count * Math.min(8, longest / millis)) / unit));
      done = end;
      busy += millis;
      if (busy < CALL_MILLIS / 2 && done < total) continue;
      busy = 0;
      onProgress?.(done, total);
      if (done < total) await nextTurn();
    }
    return answers;
  }

  /** The result must be called on consecutive ranges. */
  #answerer(executable: Executable, series: Series, answers: Arrays, threads: number): AnswerRange {
    const { stream: layout, series: blocks } = executable.manifest;
    if (blocks) {
      if (this.#memory?.owner !== executable || this.#memory.threads < threads)
        this.#memory = { owner: executable, threads, block: executable.allocate(threads * blocks.threadBytes) };
      const memory = this.#memory.block;
      return (first, end) => executable.loop?.("predict", { series, answers, first, end, threads, memory });
    }
    if (layout) {
      const stream = new Stream<TypedArray>(executable, layout);
      const lead = layout.report.windowRows - 1;
      if (lead < 0) return (first, end) => runRows(stream, series, answers, first, end);
      for (let row = 0; row < Math.min(lead, series.rows); row++) stream.push(rowOf(series, row, false));
      return (first, end) => {
        for (let i = first; i < end; i++) storeAnswer(answers, i, tickOn(stream, series, i + lead));
      };
    }
    const session = this.#session ?? new Session<TypedArray>(executable);
    this.#session = session;
    return (first, end) => {
      for (let row = first; row < end; row++) {
        try {
          storeAnswer(answers, row, session.run(rowOf(series, row, false)));
        } catch (error) {
          throw atRow(error, row);
        }
      }
    };
  }
}
