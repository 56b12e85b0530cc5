// Runs the work between ticks one slice at a time, or at once.
import {
  assign,
  atMost,
  below,
  both,
  type Control,
  choose,
  invoke,
  isZero,
  minus,
  plus,
  type Steps,
  type Word,
  type WordFormula,
} from "./control.ts";

export interface StreamTask {
  readonly name: string;
  /** Until the last of them has run, they change nothing that the task or the tick would need if it were dropped. */
  readonly slices: readonly Steps[];
  /** Only bookkeeping, before the first slice and after the last. */
  readonly before?: Steps;
  readonly after: Steps;
}

/** One task is under way at a time. Tasks share their scratch memory with all else, so it is dropped whenever that runs. */
export class TaskRunner {
  /** 0 for none, or the task's number. */
  readonly current: Word;
  readonly #control: Control;
  readonly #tasks: StreamTask[] = [];
  /** The slices from `next` up to `end` run. */
  readonly #next: Word;
  readonly #end: Word;
  readonly #routine: { name: string; steps: Steps } = { name: "run_task", steps: [] };

  constructor(control: Control) {
    this.current = control.word();
    this.#control = control;
    this.#next = control.word();
    this.#end = control.word();
  }

  /** Returns its number. */
  add(task: StreamTask): number {
    const number = this.#tasks.push(task);
    const control = this.#control;
    const { name, slices, before = [], after } = task;
    const reaches = (slice: number): WordFormula => both(atMost(this.#next, slice), below(slice, this.#end));
    // A routine that threads share must be a whole one, for its memory to be planned.
    const steps = slices.length === 1 ? slices[0] : slices.flatMap((slice, i) => control.times(reaches(i), slice));
    const run = control.times(
      isZero(minus(this.current, number)),
      control.times(isZero(this.#next), before),
      invoke({ name, steps }),
      assign([this.#next, this.#end]),
      control.times(atMost(slices.length, this.#next), after, this.drop()),
    );
    this.#routine.steps = [...this.#routine.steps, ...run];
    return number;
  }

  /** Whether a task has run some slices, and has more. */
  get isUnderWay(): WordFormula {
    return below(0, this.#next);
  }

  drop(): Steps {
    return assign([this.current, 0], [this.#next, 0]);
  }

  /** Call it once all tasks have been added. */
  run(whole: boolean): Steps {
    const longest = Math.max(1, ...this.#tasks.map(({ slices }) => slices.length));
    // Whatever users write over these words, no task may stay under way for ever.
    const isTask = both(below(0, this.current), atMost(this.current, this.#tasks.length));
    return [
      ...assign([this.#end, whole ? longest : plus(this.#next, 1)], [this.#next, choose(isTask, this.#next, 0)]),
      ...invoke(this.#routine),
    ];
  }
}

export type TaskCase = readonly [condition: WordFormula, task: WordFormula];

/** The number of the first task whose condition holds, or 0. */
export const firstOf = (...cases: (TaskCase | undefined)[]): WordFormula =>
  cases.reduceRight<WordFormula>(
    (otherwise, option) => (option ? choose(option[0], option[1], otherwise) : otherwise),
    0,
  );
