import { defined } from "../../base/errors.ts";
import { forSymbol } from "../../market/pipeline/config.ts";
import { IdleWork } from "../../runtime/idle.ts";
import { SymbolBoard } from "./board.ts";
import { loadBuilt } from "./features.ts";
import { Mailbox } from "./mailbox.ts";
import type { Command, HotData, Notice } from "./protocol.ts";
import { resume, type SymbolState, stateOf } from "./resume.ts";
import { TickRing } from "./ring.ts";
import { PendingSwap } from "./swaps.ts";
import { type RunnerHost, SymbolRunner } from "./symbol-runner.ts";
import type { HotFeatures } from "./timed-pipeline.ts";

/** Reading the clock is most of what telemetry costs, so one tick in so many is timed. A prime follows no feed's rhythm. */
const TIME_EVERY = { few: 13, many: 101 };
/** From so many symbols on, a thread has ticks enough to time fewer. */
const MANY_SYMBOLS = 16;

export interface SchedulerHooks {
  tell(notice: Notice): void;
  /** It must call `runner.record`. */
  onAnswer(runner: SymbolRunner): void;
  onStart(): void;
  /** Names what a plugin has thrown. */
  describe(error: unknown): string;
}

/** What a thread does between its symbols' ticks: the node's commands, and the models' preparation, in short steps. */
export class Scheduler implements RunnerHost {
  readonly pipeline: string;
  readonly ring: TickRing;
  readonly board: SymbolBoard;
  readonly mailbox: Mailbox;
  /** They are made with the first features that are kept. */
  runners: readonly SymbolRunner[] = [];
  coalesces = false;
  /** For a feed that gives the thread no time between ticks in which to run slices. */
  preparesAtOnce = false;
  readonly #data: HotData;
  readonly #hooks: SchedulerHooks;
  readonly #features = new Map<number, HotFeatures>();
  readonly #unprepared = new Set<SymbolRunner>();
  readonly #idle = new IdleWork(() => this.idleStep());
  #unanswered: SymbolRunner[] = [];
  #command: Iterator<void> | undefined = undefined;
  #pending: PendingSwap | undefined = undefined;
  readonly #timeEvery: number;
  #untilTimed: number;

  constructor(data: HotData, hooks: SchedulerHooks) {
    this.pipeline = data.source.name;
    this.ring = new TickRing(data.ring);
    this.board = new SymbolBoard(data.board);
    this.mailbox = new Mailbox(data.commands, data.mailbox);
    this.#data = data;
    this.#hooks = hooks;
    this.#timeEvery = data.symbols.length < MANY_SYMBOLS ? TIME_EVERY.few : TIME_EVERY.many;
    this.#untilTimed = this.#timeEvery - 1;
  }

  get timesNextRow(): boolean {
    return this.#untilTimed === 0;
  }

  /** No row waits for its answer, and each model is prepared for the next. */
  get isIdle(): boolean {
    return this.#unanswered.length === 0 && this.#unprepared.size === 0;
  }

  beforeRow(runner: SymbolRunner): void {
    this.#pending?.changeIfDue(runner);
  }

  madeRow(): void {
    this.#untilTimed = (this.#untilTimed || this.#timeEvery) - 1;
  }

  onAnswer(runner: SymbolRunner): void {
    this.#hooks.onAnswer(runner);
  }

  /** A socket hands over all the messages of one read before any microtask runs, so those are a burst. */
  answerLater(runner: SymbolRunner): void {
    if (this.#unanswered.push(runner) === 1) queueMicrotask(() => this.#endBurst());
  }

  afterMessage(runner: SymbolRunner): void {
    if (runner.hasUnansweredRow) return;
    if (this.#pending) this.#advanceSwap(this.#pending, runner);
    const { serving } = runner;
    if (serving.engine?.streams) {
      if (this.preparesAtOnce) serving.prepare();
      else {
        this.#unprepared.add(runner);
        this.#idle.start();
      }
    }
    this.attend();
    serving.endTiming();
  }

  standbyFailed(features: HotFeatures, error: unknown): void {
    for (const runner of this.runners) runner.drop(features);
    this.#features.delete(features.number);
    this.#hooks.tell({ kind: "dropped", featureSet: features.number, message: this.#hooks.describe(error) });
  }

  /** Takes one step of the node's command, if there is one. */
  attend(): void {
    if (!this.mailbox.isFull) return;
    this.#command ??= this.#obey(this.mailbox.read());
    if (!this.#command.next().done) {
      this.#idle.start();
      return;
    }
    this.#command = undefined;
    this.mailbox.markHandled();
  }

  /** Does one short piece of work, and tells whether more is left. */
  idleStep(): boolean {
    const [runner] = this.#unprepared;
    if (runner === undefined) this.attend();
    else if (runner.hasUnansweredRow || !runner.serving.prepareStep()) this.#unprepared.delete(runner);
    return this.#unprepared.size > 0 || this.#command !== undefined;
  }

  #endBurst(): void {
    const runners = this.#unanswered;
    this.#unanswered = [];
    for (const runner of runners) runner.finishRow();
    for (const runner of runners) this.afterMessage(runner);
  }

  #advanceSwap(pending: PendingSwap, runner: SymbolRunner): void {
    pending.catchUp();
    pending.changeIfDue(runner);
    if (pending.isDone) this.#pending = undefined;
  }

  /** Ticks may come at each `yield`. */
  *#obey(command: Command): Generator<void> {
    switch (command.kind) {
      case "start":
        return this.#hooks.onStart();
      case "load":
        return void this.#load(command);
      case "keep":
        return yield* this.#keep(command.featureSets);
      case "resume":
        return this.#resume(command.states);
      case "save":
        return yield* this.#save(command);
      case "cancel":
        this.#pending = undefined;
        return;
      case "hurry":
        for (const symbol of command.symbols) this.#pending?.hurried.add(symbol);
        break;
      case "swap":
        for (const { modelRows } of this.runners) modelRows.most = Math.max(modelRows.most, command.engines?.rows ?? 0);
        this.#pending = new PendingSwap(command, this.#data.symbols, this.ring);
    }
    // A symbol that is quiet must change too.
    for (const runner of this.runners) {
      do yield;
      while (runner.isMidMessage);
      if (this.#pending) this.#advanceSwap(this.#pending, runner);
    }
  }

  async #load({ featureSet: number, built, table }: Extract<Command, { kind: "load" }>): Promise<void> {
    let message: string | undefined;
    try {
      this.#features.set(number, {
        number,
        id: built.id,
        loaded: await loadBuilt(built),
        config: built.source.config,
        table,
      });
      this.ring.tables.set(number, table);
    } catch (error) {
      message = this.#hooks.describe(error);
    }
    this.#hooks.tell({ kind: "loaded", featureSet: number, message });
  }

  *#keep(numbers: readonly number[]): Generator<void> {
    if (this.runners.length === 0) this.#createRunners(defined(this.#features.get(numbers[0])));
    for (const runner of this.runners) {
      do yield;
      while (runner.isMidMessage);
      runner.keep(numbers.flatMap((number) => this.#features.get(number) ?? []));
    }
    for (const number of this.ring.tables.keys()) {
      if (numbers.includes(number)) continue;
      this.#features.delete(number);
      this.ring.tables.delete(number);
    }
  }

  #resume(states: ReadonlyMap<number, SymbolState>): void {
    const startedAt = Date.now();
    for (const runner of this.runners) {
      const { index: symbol } = runner;
      const state = states.get(symbol);
      if (!state) continue;
      runner.beforeFirstEvents = (events) =>
        this.#hooks.tell({ kind: "started", symbol, start: resume(runner, state, events, startedAt) });
    }
  }

  *#save({ symbols, mostBytes }: Extract<Command, { kind: "save" }>): Generator<void> {
    const states: (SymbolState | undefined)[] = [];
    for (const symbol of symbols) {
      const runner = this.runners[this.#data.symbols.indexOf(symbol)];
      do yield;
      while (runner.isMidMessage || runner.hasUnansweredRow);
      states.push(stateOf(runner, mostBytes));
    }
    // Copied, not transferred: once a thread has detached any buffer, V8 recompiles its code, to check at each access.
    this.#hooks.tell({ kind: "saved", states });
  }

  #createRunners(features: HotFeatures): void {
    const { source, symbols } = this.#data;
    const { config } = source;
    this.runners = symbols.map(
      (index) =>
        new SymbolRunner(index, config.symbols ? forSymbol(config, config.symbols[index]) : config, features, this),
    );
  }
}
