// Gives rows to whatever model is bound, and turns its output into a score and a side.
import type { Step } from "../../kernels/ir.ts";
import { MORE_TO_PREPARE, TICK_STATUS } from "../../runtime/manifest.ts";
import { MODEL_EVENTS, MODEL_KINDS, type PipelineManifest } from "../../runtime/pipeline-manifest.ts";
import { STATUS } from "./books.ts";
import type { KernelWriter, Quantity, StepWriter } from "./code.ts";
import type { HostCells } from "./host.ts";
import { FAILURES } from "./intake.ts";
import type { Field, MemoryLayout } from "./memory.ts";

type ModelEntry = keyof PipelineManifest["modelCalls"];

/** A function's address, and its two arguments. */
export const externalTarget = (memory: MemoryLayout): Field =>
  memory.records("host", 1, ["int64", "int64", "int64"])[0];

/** A row waits in the model's input until it is answered, or the next one pushes it in. So a burst asks only once. */
export class ModelDriver {
  readonly calls: Record<ModelEntry, Field>;
  readonly #memory: MemoryLayout;
  readonly #cells: HostCells;
  readonly #words: Record<"reset" | "push" | "take" | "ask" | "prepare" | "returned", Field>;
  /** The model has had rows since it was reset; and one of them lies in its input. */
  readonly #own: Record<"hasRows" | "pending", Field>;

  constructor(memory: MemoryLayout, cells: HostCells) {
    const [target, word] = [() => externalTarget(memory), () => memory.word()];
    this.calls = { tick: target(), push: target(), prepare: target(), prepareStep: target(), reset: target() };
    this.#memory = memory;
    this.#cells = cells;
    this.#words = { reset: word(), push: word(), take: word(), ask: word(), prepare: word(), returned: word() };
    this.#own = memory.struct("state", 1, { hasRows: "int64", pending: "int64" });
  }

  /** Decides what a row means for the model. A window must take even one that is not finite, or it would close up over the hole. */
  plan(code: KernelWriter, takes: Quantity, afterBreak: Quantity): void {
    const { hasRows, pending } = this.#own;
    const words = this.#words;
    const resets = code.flag(hasRows).and(afterBreak.or(takes.not()));
    const bound = code.get(this.#cells.modelKind).ne(MODEL_KINDS.none);
    const streams = this.#isStream(code);
    code.set(words.reset, streams.and(resets));
    code.set(words.push, streams.and(code.flag(pending)).and(resets.not()));
    code.set(words.take, bound.and(takes));
    code.set(words.ask, bound.and(code.get(this.#cells.status).eq(STATUS.ready)));
    code.set(hasRows, takes);
    code.set(pending, bound.and(takes));
    code.set(this.#cells.modelEvents, resets.choose(MODEL_EVENTS.reset, 0).add(takes.choose(MODEL_EVENTS.took, 0)));
  }

  take(steps: StepWriter, row: Field, width: number): Step[] {
    const words = this.#words;
    const { modelInput: address, modelInputBytes } = this.#cells;
    const copy = steps.kernel((code) => {
      const to = (dtype: "float32" | "float64") => (): void =>
        code.each(0, width, (i) => code.set({ address, dtype }, code.get(row, i), i));
      code.when(code.get(modelInputBytes).eq(4), to("float32"), to("float64"));
    });
    return [...this.#callIf(steps, "reset"), ...this.#callIf(steps, "push"), ...steps.when(words.take, copy)];
  }

  answer(steps: StepWriter): Step[] {
    const cells = this.#cells;
    const words = this.#words;
    const read = steps.kernel((code) => {
      const output = (address: Field): Quantity[] => {
        const as = (dtype: "float32" | "float64") => (): Quantity[] => [code.get({ address, dtype }).as("float64")];
        return code.either(code.get(cells.modelOutputBytes).eq(4), as("float32"), as("float64"));
      };
      const [minus] = code.either(
        code.flag(cells.modelMinus),
        () => output(cells.modelMinus),
        () => [code.real(0)],
      );
      const score = output(cells.modelScore)[0].sub(minus);
      const returned = code.get(words.returned);
      const threshold = code.get(cells.threshold);
      code.set(words.ask, 0);
      code.set(this.#own.pending, 0);
      code.when(
        returned.eq(TICK_STATUS.ready).and(score.apply("abs").lt(Infinity)),
        () => {
          code.set(cells.score, score);
          code.set(
            cells.side,
            score
              .gt(threshold)
              .as("int64")
              .sub(score.lt(threshold.apply("neg")).as("int64")),
          );
        },
        () => {
          code.set(cells.status, returned.eq(TICK_STATUS.warming).choose(STATUS.warming, STATUS["non-finite"]));
          this.#reportFailure(code);
        },
      );
    });
    return steps.when(words.ask, steps.call(this.calls.tick, words.returned), read);
  }

  settle(steps: StepWriter): Step[] {
    const decide = steps.kernel((code) => {
      code.set(this.#words.push, this.#isStream(code).and(code.flag(this.#own.pending)));
      code.set(this.#words.prepare, this.#isStream(code));
      code.set(this.#words.ask, 0);
      code.set(this.#own.pending, 0);
    });
    return [...decide, ...this.#callIf(steps, "push")];
  }

  prepare(steps: StepWriter): Step[] {
    return [...this.settle(steps), ...this.#callIf(steps, "prepare")];
  }

  prepareStep(steps: StepWriter): Step[] {
    const { prepare, returned } = this.#words;
    const { result } = this.#memory;
    const report = steps.kernel((code) => {
      const more = code.get(returned).eq(MORE_TO_PREPARE).and(code.get(result).eq(0));
      code.when(more, () => code.set(result, MORE_TO_PREPARE));
      this.#reportFailure(code);
    });
    return [...this.settle(steps), ...steps.when(prepare, steps.call(this.calls.prepareStep, returned), report)];
  }

  reset(steps: StepWriter): Step[] {
    const decide = steps.kernel((code) => {
      code.set(this.#words.reset, this.#isStream(code));
      code.set(this.#words.ask, 0);
    });
    return [...decide, ...this.#callIf(steps, "reset")];
  }

  #isStream(code: KernelWriter): Quantity {
    return code.get(this.#cells.modelKind).eq(MODEL_KINDS.stream);
  }

  #callIf(steps: StepWriter, entry: Exclude<ModelEntry, "tick" | "prepareStep">): Step[] {
    const call = steps.call(this.calls[entry], this.#words.returned);
    return steps.when(
      this.#words[entry],
      call,
      steps.kernel((code) => this.#reportFailure(code)),
    );
  }

  #reportFailure(code: KernelWriter): void {
    const returned = code.get(this.#words.returned);
    code.when(returned.gt(0), () => code.set(this.#memory.result, returned.add(Object.keys(FAILURES).length)));
  }
}
