// Chooses a stream's next piece of work: always that which the earliest answer needs.
import type { Machine } from "../../base/machine.ts";
import { BATCH_ROWS } from "../../passes/stream/row-program.ts";
import type { Assembler } from "../assembler.ts";
import { cyclesOf } from "../ir.ts";
import {
  around,
  assign,
  atMost,
  below,
  both,
  choose,
  confine,
  either,
  invoke,
  isZero,
  type Limit,
  least,
  minus,
  most,
  nextAround,
  nonzero,
  plus,
  type Steps,
  type Word,
  type WordFormula,
} from "./control.ts";
import type { Work } from "./lowering.ts";
import type { OpenRoutines } from "./open-routines.ts";
import type { EarlyInput, StreamRoutines } from "./routines.ts";
import { slicesOf } from "./slices.ts";
import { firstOf, type TaskCase, TaskRunner } from "./tasks.ts";
import { overflowsCache, repeatedCycles, warmWeights } from "./warm.ts";

type Update = readonly [Word, WordFormula];

interface SchedulerWords {
  /** The rings must be refilled. */
  readonly stale: Word;
  /** The last tick has computed the oldest pending row. */
  readonly ticked: Word;
  /** The next window's results are in place. */
  readonly collected: Word;
  /** A tick is waiting. */
  readonly urgent: Word;
  /** For how many windows the look-ahead is done. */
  readonly windowsAhead: Word;
  /** The tick's weights are in the cache. */
  readonly warm: Word;
  /** How many more tasks `prepare` may run. */
  readonly left: Word;
}

/** A slice is as long as a tick, but at least this many estimated cycles: about 2 µs. */
const LEAST_SLICE = 6000;
/** `prepare` does at most this many ticks' worth of the work for later ones. */
const TICKS_TO_CATCH_UP = 3;

/**
 * First come the rings: pending rows one by one, in batches or by a refill, whichever is cheapest. Then the window that
 * ends next: with its block, but alone or afresh if a tick is waiting; its share of the work ahead; the rest.
 * Then the later windows, the nearest first. A window whose answer was skipped is never worked on again.
 */
export class StreamScheduler {
  /** The next tick needs no more work. */
  readonly prepared: Word;
  /** The work that every tick needs, as it is sliced. */
  readonly forEachTick: Work[] = [];
  readonly #work: StreamRoutines;
  readonly #runner: TaskRunner;
  readonly #select: Work;
  /** The number of the task that is a block's step. */
  readonly #blockStep: number;
  /** For each of `work.derive`: it must run again. */
  readonly #outdated: readonly Word[];
  readonly #words: SchedulerWords;
  readonly #limits: readonly Limit[];
  /** 1 if the work for a tick leaves its weights in the cache. */
  readonly #staysWarm: number;
  readonly #assembler: Assembler;
  readonly #machine: Machine;

  constructor(work: StreamRoutines, assembler: Assembler, machine: Machine) {
    const { control, cursors, pending, open, ahead } = work;
    const word = (): Word => control.word();
    this.prepared = word();
    this.#work = work;
    this.#assembler = assembler;
    this.#machine = machine;
    this.#words = {
      stale: word(),
      ticked: word(),
      collected: word(),
      urgent: word(),
      windowsAhead: word(),
      warm: word(),
      left: word(),
    };
    this.#runner = new TaskRunner(control);
    this.#outdated = work.derive.map(word);
    const { windowsAhead, warm } = this.#words;

    const derive = work.derive.map(
      (own, i): TaskCase => [this.#outdated[i], this.#task(own, assign([this.#outdated[i], 0]))],
    );
    const rings = this.#ringTasks();
    const windows = open && this.#windowTasks(open);
    this.#blockStep = windows?.step ?? 0;
    const prepare = this.#task(work.prepare, assign([this.prepared, 1]), { everyTick: true });
    const oneFurther = assign([windowsAhead, plus(windowsAhead, 1)]);
    const lookAhead = ahead ? this.#task(ahead.work, oneFurther, { everyTick: true }) : 0;
    const warming = { name: "warm", steps: warmWeights(work.tick, word(), machine) };
    const choice = firstOf(
      ...derive,
      ...rings.cases,
      windows?.next,
      ahead && [isZero(windowsAhead), lookAhead],
      [isZero(this.prepared), prepare],
      windows?.later,
      ahead && [below(windowsAhead, ahead.windows), lookAhead],
      [isZero(warm), this.#task(warming, assign([warm, 1]))],
    );

    const everyTick = [work.tick, work.prepare, open?.step ?? [], ahead?.work ?? []].flat();
    this.#staysWarm = Number(warming.steps.length === 0 || !overflowsCache(everyTick, machine));
    const cursorLimits = [
      ...cursors.logs.limits(),
      ...cursors.rings.limits(),
      ...(open?.blocks.limits() ?? []),
      ...(ahead ? [ahead.distance, ahead.written, ahead.read].map((own): Limit => [own, ahead.windows - 1]) : []),
    ];
    this.#limits = [...cursorLimits, [pending, rings.mostPending]];
    const aim = ahead
      ? assign([ahead.distance, windowsAhead], [ahead.written, around(plus(ahead.read, windowsAhead), ahead.windows)])
      : [];
    this.#select = {
      name: "select_task",
      steps: [
        confine(cursorLimits),
        this.#reviewPending(rings.mostPending),
        open ? [...open.blocks.select(), ...open.blocks.aim(windowsAhead)] : [],
        aim,
        assign([this.#runner.current, choice]),
      ].flat(),
    };
  }

  /** Does what the next tick still needs. */
  catchUp(): Steps {
    const { control } = this.#work;
    const unfinished = both(isZero(this.prepared), isZero(this.#assembler.status));
    return [
      ...assign([this.#words.urgent, 1]),
      ...control.while(unfinished, this.#next(), this.#run(true)),
      ...assign([this.#words.urgent, 0]),
    ];
  }

  /** The same, and then a share of the work for later ticks. */
  prepare(catchUp: Work): Steps {
    const { control, open, ahead } = this.#work;
    const { left, warm } = this.#words;
    const tasksForEachTick = (open ? open.blocks.blocks : 0) + (ahead ? 1 : 0);
    const more = both(both(below(0, left), nonzero(this.#runner.current)), isZero(this.#assembler.status));
    return [
      // Called again with nothing to do, it brings the tick's weights back into the cache.
      assign([warm, choose(this.prepared, 0, warm)]),
      control.times(isZero(this.prepared), invoke(catchUp)),
      assign([left, TICKS_TO_CATCH_UP * tasksForEachTick + 1]),
      control.times(isZero(this.#assembler.status), this.#next()),
      control.while(
        more,
        this.#run(true),
        assign([left, minus(left, 1)]),
        control.times(isZero(this.#assembler.status), this.#next()),
      ),
      assign([left, 0]),
    ].flat();
  }

  /** One slice. Afterwards `hasMore` tells whether there is another. */
  step(): Steps {
    return [
      ...this.#next(),
      ...this.#run(false),
      ...this.#work.control.times(isZero(this.#assembler.status), this.#next()),
    ];
  }

  /**
   * For a background thread. In place of a block's step that the next tick can do without, `step` only makes copies and
   * sets `isDetached`. If no call has come while the thread worked on those, it runs `keep`.
   */
  inBackground(isDetached: Word): { step: Steps; keep: Steps } | undefined {
    const { control, open } = this.#work;
    if (!open?.detachedStep) return undefined;
    const { copyIn, copyOut } = open.detachedStep;
    const isLaterStep = both(nonzero(this.prepared), isZero(minus(this.#runner.current, this.#blockStep)));
    const begin = control.times(open.blocks.begins, invoke(open.begin));
    return {
      step: [
        this.#next(),
        assign([isDetached, isLaterStep]),
        control.times(isDetached, this.confine(), begin, invoke(copyIn), this.interrupt()),
        control.times(isZero(isDetached), this.step()),
      ].flat(),
      keep: [...this.confine(), ...invoke(copyOut), ...open.blocks.finishStep()],
    };
  }

  get hasMore(): WordFormula {
    return nonzero(this.#runner.current);
  }

  /** Before the tick reads through any cursor. */
  confine(): Steps {
    return confine(this.#limits);
  }

  /** A row has been logged. `answered` says that a tick has computed what the rings keep of it. */
  takeRow(answered: WordFormula): Steps {
    const { pending, open, ahead, logs } = this.#work;
    const { ticked, collected, windowsAhead } = this.#words;
    const longest = Math.max(...[...logs.values()].map(({ length }) => length));
    return [
      ...assign(
        [pending, least(plus(pending, 1), longest + 1)],
        [ticked, either(ticked, answered)],
        [collected, 0],
        [windowsAhead, most(0, minus(windowsAhead, 1))],
        ...(ahead ? [[ahead.read, nextAround(ahead.read, ahead.windows)] as const] : []),
      ),
      ...(open ? [...confine(open.blocks.limits()), ...open.blocks.advance()] : []),
      ...this.unprepare(),
    ];
  }

  /** What was prepared no longer holds. */
  unprepare(): Steps {
    return [...assign([this.prepared, 0], [this.#words.warm, this.#staysWarm]), ...this.interrupt()];
  }

  /** Other work has used the scratch memory. */
  interrupt(): Steps {
    return this.#runner.drop();
  }

  /** All that depends on an early input must be computed again. */
  takeChange({
    derivations,
    affectsRings,
    affectsOpenWindows,
    affectsAhead,
  }: Omit<EarlyInput, "take" | "changed">): Steps {
    const { open } = this.#work;
    const { stale, collected, windowsAhead } = this.#words;
    const windows = affectsRings || affectsOpenWindows;
    const updates: Update[] = derivations.map((i) => [this.#outdated[i], 1]);
    if (affectsRings) updates.push([stale, 1]);
    if (windows) updates.push([collected, 0]);
    if (windows || affectsAhead) updates.push([windowsAhead, 0]);
    return [
      ...assign(...updates),
      ...(open && windows ? [...confine(open.blocks.limits()), ...open.blocks.forget(false)] : []),
      ...this.unprepare(),
    ];
  }

  /** A bad index spoils what is kept, so after a failure all is computed again until that row has left the window. */
  spoil(): Steps {
    return this.takeChange({
      derivations: [...this.#outdated.keys()],
      affectsRings: true,
      affectsOpenWindows: true,
      affectsAhead: true,
    });
  }

  reset(): Steps {
    const { pending, open } = this.#work;
    const { stale, ticked } = this.#words;
    return [...this.spoil(), ...assign([stale, 0], [ticked, 0], [pending, 0]), ...(open?.blocks.forget(true) ?? [])];
  }

  /** Slices a routine, and returns its number as a task. */
  #task({ name, steps }: Work, after: Steps, { before = [] as Steps, everyTick = false } = {}): number {
    const slices = slicesOf(steps, Math.max(LEAST_SLICE, cyclesOf(this.#work.tick.steps)), this.#assembler);
    if (everyTick) this.forEachTick.push({ name, steps: slices.flat() });
    return this.#runner.add({ name, slices, before, after });
  }

  /** How many times `each` can run in the time of `all`. */
  #breakEven(all: Work, each: Work): number {
    return Math.floor(repeatedCycles(all, this.#machine) / Math.max(1, repeatedCycles(each, this.#machine)));
  }

  /** After `append` has put the oldest pending row into the rings. */
  #commit(append: Work): Steps {
    const { cursors, pending } = this.#work;
    return [...invoke(append), ...assign(...cursors.rings.advanced(), [pending, minus(pending, 1)])];
  }

  /** With more than `mostPending` rows pending, a refill is cheaper. */
  #ringTasks(): { cases: TaskCase[]; mostPending: number } {
    const { control, cursors, logs, pending, refill, advance, batch, commit } = this.#work;
    const { stale } = this.#words;
    const fewestInBatch = batch ? Math.max(2, this.#breakEven(batch.advance, advance) + 1) : Infinity;
    const cases: TaskCase[] = [[stale, this.#task(refill, assign(...cursors.rings.rewound(), [stale, 0]))]];
    let cheaperThanRefill = this.#breakEven(refill, advance);
    if (batch && fewestInBatch <= BATCH_ROWS) {
      const forRows = (count: WordFormula, ...body: Steps[]): Steps => [
        ...assign([batch.row, 0]),
        ...control.times(count, ...body, assign([batch.row, plus(batch.row, 1)])),
      ];
      const locate = assign([batch.rowsAgo, most(1, minus(pending, batch.row))]);
      const before = forRows(BATCH_ROWS, locate, invoke(batch.take));
      const after = forRows(least(pending, BATCH_ROWS), this.#commit(batch.commit));
      cases.push([atMost(fewestInBatch, pending), this.#task(batch.advance, after, { before })]);
      cheaperThanRefill = Math.max(cheaperThanRefill, BATCH_ROWS * this.#breakEven(refill, batch.advance));
    }
    cases.push([pending, this.#task(advance, this.#commit(commit))]);
    const logged = [...logs.values()].map(({ length }) => length - 1);
    return { cases, mostPending: Math.max(0, Math.min(cheaperThanRefill, ...logged)) };
  }

  /** Gives too many pending rows up to a refill, and commits the one that a tick has computed, which is the oldest. */
  #reviewPending(mostPending: number): Steps {
    const { control, pending, commit } = this.#work;
    const { stale, ticked } = this.#words;
    return [
      assign([stale, either(stale, below(mostPending, minus(pending, nonzero(ticked))))]),
      assign([pending, choose(stale, 0, most(0, least(pending, mostPending + 1)))], [ticked, choose(stale, 0, ticked)]),
      control.times(both(nonzero(ticked), nonzero(pending)), this.#commit(commit), assign([ticked, 0])),
    ].flat();
  }

  #windowTasks(open: OpenRoutines): Record<"next" | "later", TaskCase> & { step: number } {
    const { control, ahead } = this.#work;
    const { collected, urgent, windowsAhead } = this.#words;
    const { blocks } = open;
    const done = assign([collected, 1]);
    const before = control.times(blocks.begins, invoke(open.begin));
    const step = this.#task(open.step, [...invoke(open.keepStep), ...blocks.finishStep()], { before, everyTick: true });
    const collect = this.#task(open.collect, done, { everyTick: true });
    const stretches = open.stretches.map(({ steps, work }) => [steps, invoke(work)] as const);
    const missingSteps = [...invoke(open.isolate), ...blocks.forMissingSteps(stretches)];
    const cheaperThanAfresh = open.stretches.map(({ steps, work }) => steps * this.#breakEven(open.recompute, work));
    const atOnce = choose(
      both(blocks.nearestHasBegun, atMost(blocks.stepsBehind, Math.max(1, ...cheaperThanAfresh))),
      this.#task({ name: "finish_window", steps: missingSteps }, done),
      this.#task(open.recompute, done),
    );
    const isBehind = both(blocks.anyBehind, isZero(blocks.distance));
    const comesFirst = ahead ? either(atMost(blocks.distance, windowsAhead), atMost(ahead.windows, windowsAhead)) : 1;
    return {
      step,
      next: [isZero(collected), choose(isBehind, choose(urgent, atOnce, step), collect)],
      later: [both(blocks.anyBehind, comesFirst), step],
    };
  }

  #next(): Steps {
    return this.#work.control.times(isZero(this.#runner.isUnderWay), invoke(this.#select));
  }

  #run(whole: boolean): Steps {
    return [
      ...this.confine(),
      ...this.#runner.run(whole),
      ...this.#work.control.times(nonzero(this.#assembler.status), this.spoil()),
    ];
  }
}
