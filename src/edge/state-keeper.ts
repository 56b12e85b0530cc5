import { existsSync } from "node:fs";
import { mkdir, readdir, readFile, rm } from "node:fs/promises";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { range, total } from "../base/lists.ts";
import { forSymbol, type PipelineConfig } from "../market/pipeline/config.ts";
import type { PipelineSource } from "../market/pipeline/load.ts";
import { writeDurably } from "../service/durable-file.ts";
import type { Logger } from "../service/log.ts";
import type { Servable } from "./engine-set.ts";
import type { FeedOptions, SavedStates } from "./hot/protocol.ts";
import type { Start, SymbolState } from "./hot/resume.ts";
import type { HotThread } from "./hot-thread.ts";
import type { PipelineThreads } from "./pipeline-threads.ts";
import { decodeState, encodeState } from "./state-file.ts";

/** What a copy costs a hot thread at most, in milliseconds. */
const COST = { command: 0.1, symbol: 0.05, byte: 1e-6 };
/** A thread runs this many times as long between two copies as it spends on them. */
const REST_PER_COST = 2000;
const SYMBOLS_AT_ONCE = 16;
/** The age of a saved state counts as part of a break, so it is saved this often within a `bridge`, but once a second at most. */
const SAVES_PER_BRIDGE = 10;
const LEAST_MILLIS = 1000;
/** A pipeline's symbols share the first equally. */
const MOST_BYTES = { pipeline: 2 ** 30, symbol: 2 ** 28 };
/** A thread that has not answered by then does not hold up a stop. */
const STOP_MILLIS = 2000;

export interface KeeperSetting<Version extends Servable> {
  readonly source: PipelineSource;
  readonly runner: PipelineThreads<Version>;
  readonly options: FeedOptions;
  readonly folder: string;
  readonly log: Logger;
}

/** Saves the state of a pipeline's symbols as they run, and hands it back to them at the next start. It never fails. */
export class StateKeeper<Version extends Servable> {
  readonly #setting: KeeperSetting<Version>;
  readonly #stopping = new AbortController();
  /** For each symbol: how many messages it had had when it was last saved, and when that was. */
  readonly #saved: { messages: number; at: number }[];
  readonly #replies = new Map<HotThread, (states: SavedStates) => void>();
  /** The causes that have been logged. One may come back with each save. */
  readonly #told = new Set<string>();
  #keeping: Promise<unknown> | undefined;

  constructor(setting: KeeperSetting<Version>) {
    const { runner } = setting;
    this.#setting = setting;
    this.#saved = runner.feeds.map(() => ({ messages: 0, at: -Infinity }));
    runner.on("saved", (states, thread) => this.#replies.get(thread)?.(states));
    runner.on("started", (symbol, start) => this.#tellStart(symbol, start));
  }

  /** Call it once the features that serve are known, before the feeds start. */
  async start(): Promise<void> {
    const { runner, folder } = this.#setting;
    const names = new Set(existsSync(folder) ? await readdir(folder).catch(() => []) : []);
    for (const thread of runner.threads) {
      const states = new Map<number, SymbolState>();
      for (const symbol of thread.symbols) {
        const state = names.has(this.#fileOf(symbol)) && (await this.#read(symbol));
        if (!state) continue;
        states.set(symbol, state);
        names.delete(this.#fileOf(symbol));
      }
      if (states.size > 0) await thread.send({ kind: "resume", states });
    }
    // What is left is of no use, or is a draft that a killed node left behind.
    for (const name of names) await rm(join(folder, name)).catch(() => {});
    this.#keeping = Promise.all(runner.threads.map((thread) => this.#keep(thread)));
  }

  /** Saves what has changed. Call it before the threads stop. */
  async close(): Promise<void> {
    this.#stopping.abort();
    await this.#keeping;
  }

  async #read(symbol: number): Promise<SymbolState | undefined> {
    const { folder, runner } = this.#setting;
    let reason = "its saved state is of other features";
    try {
      const state = decodeState(await readFile(join(folder, this.#fileOf(symbol))), this.#marketOf(symbol));
      if (state.featureSet === runner.featuresOf(symbol).id) return state;
    } catch (error) {
      reason = (error as Error).message;
    }
    this.#tellStart(symbol, { kind: "cold", reason });
    return undefined;
  }

  async #keep(thread: HotThread): Promise<void> {
    const { signal } = this.#stopping;
    const changed = (): number[] => thread.symbols.filter((symbol) => this.#isWorthSaving(thread, symbol));
    for (let rest = LEAST_MILLIS; await sleep(rest, true, { signal, ref: false }).catch(() => false); ) {
      const now = performance.now();
      const due = changed().filter((symbol) => now - this.#saved[symbol].at >= this.#intervalOf(thread, symbol));
      const oldest = due.sort((a, b) => this.#saved[a].at - this.#saved[b].at || 0).slice(0, SYMBOLS_AT_ONCE);
      const bytes = oldest.length > 0 ? await this.#save(thread, oldest) : 0;
      if (bytes === undefined) return;
      rest = REST_PER_COST * (COST.command + COST.symbol * oldest.length + COST.byte * bytes);
    }
    const last = changed();
    for (const i of range(Math.ceil(last.length / SYMBOLS_AT_ONCE)))
      if ((await this.#save(thread, last.slice(i * SYMBOLS_AT_ONCE, (i + 1) * SYMBOLS_AT_ONCE))) === undefined) return;
  }

  /** Without a `bridge`, only rows that hold until the next can outlast a restart. */
  #isWorthSaving({ board }: HotThread, symbol: number): boolean {
    if (board.messagesOf(symbol) === this.#saved[symbol].messages) return false;
    const { bridge, staleAfter } = this.#configOf(symbol);
    return bridge !== undefined || board.periodOf(symbol) > staleAfter;
  }

  #intervalOf({ board }: HotThread, symbol: number): number {
    const { bridge = 0, staleAfter } = this.#configOf(symbol);
    // Each bar counts.
    return Math.max(LEAST_MILLIS, board.periodOf(symbol) > staleAfter ? 0 : bridge / 1e6 / SAVES_PER_BRIDGE);
  }

  /** Resolves to the bytes that the thread copied, or undefined if it has gone. */
  async #save(thread: HotThread, symbols: readonly number[]): Promise<number | undefined> {
    for (const symbol of symbols)
      this.#saved[symbol] = { messages: thread.board.messagesOf(symbol), at: performance.now() };
    const mostBytes = Math.min(MOST_BYTES.symbol, MOST_BYTES.pipeline / this.#saved.length);
    const states = await this.#ask(thread, symbols, mostBytes);
    if (!states) return undefined;
    await Promise.all(
      states.map(async (state, i) => {
        if (state) await this.#write(symbols[i], state);
        else this.#warn(`a symbol's state is over the limit of ${(mostBytes / 2 ** 20).toFixed(1)} MiB: set sample`);
      }),
    );
    return total(states.map((state) => (state ? state.features.byteLength + state.rows.byteLength : 0)));
  }

  async #ask(thread: HotThread, symbols: readonly number[], mostBytes: number): Promise<SavedStates | undefined> {
    let states: SavedStates | undefined;
    this.#replies.set(thread, (reply) => {
      states = reply;
    });
    void thread.send({ kind: "save", symbols, mostBytes });
    for (let waited = 0; !states && thread.isRunning && waited < STOP_MILLIS; await sleep(2))
      if (this.#stopping.signal.aborted) waited += 2;
    return states;
  }

  async #write(symbol: number, state: SymbolState): Promise<void> {
    const { folder } = this.#setting;
    try {
      await mkdir(folder, { recursive: true, mode: 0o700 });
      await writeDurably(join(folder, this.#fileOf(symbol)), encodeState(state, this.#marketOf(symbol)));
    } catch (error) {
      // The older file stays, and is as true as it was.
      const { code, message } = error as NodeJS.ErrnoException;
      this.#warn(message, code ?? "write");
    }
  }

  #warn(reason: string, cause = reason): void {
    const { log, source } = this.#setting;
    if (!this.#told.has(cause)) log.warn({ pipeline: source.name, reason }, "the features' state cannot be saved");
    this.#told.add(cause);
  }

  #tellStart(index: number, start: Start): void {
    const { log, source } = this.#setting;
    const subject = { pipeline: source.name, symbol: source.config.symbols?.[index] };
    if (start.kind === "cold") log.warn({ ...subject, reason: start.reason }, "the features start cold");
    else log.info({ ...subject, seconds: start.seconds, isBreak: start.kind === "interrupted" }, "the features resume");
  }

  #configOf(symbol: number): PipelineConfig {
    return this.#setting.runner.featuresOf(symbol).source.config;
  }

  #fileOf(symbol: number): string {
    return `${encodeURIComponent(this.#setting.source.config.symbols?.[symbol] ?? "features")}.state`;
  }

  /** Addresses are left out, since the same market may be reached by another. */
  #marketOf(index: number): string {
    const { source, options } = this.#setting;
    const { symbols } = source.config;
    const { feed, instruments, data } = symbols ? forSymbol(source.config, symbols[index]) : source.config;
    const all = instruments ? Object.values(instruments) : [{ ...feed, data }];
    return JSON.stringify([
      options.synthetic,
      all.map((one) => [one.exchange, one.venue, one.symbol, one.data?.symbol]),
    ]);
  }
}
