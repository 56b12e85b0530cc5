import { setTimeout as sleep } from "node:timers/promises";
import { MessageChannel, type Worker } from "node:worker_threads";
import { PretickError } from "../base/errors.ts";
import { sibling } from "../base/sibling.ts";
import type { PipelineSource } from "../market/pipeline/load.ts";
import { SymbolBoard } from "./hot/board.ts";
import { Mailbox } from "./hot/mailbox.ts";
import type { Command, HotData, HotOptions, Notice } from "./hot/protocol.ts";
import { TickRing } from "./hot/ring.ts";
import { RingReader, type TickListener } from "./ring-reader.ts";
import { startThread } from "./start-thread.ts";

const READ_EVERY_MILLIS = 5;
/** A command that no tick has fetched by then needs the thread to be woken. */
const QUIET_MILLIS = 20;
/** A thread that has not finished its tick by then is terminated. */
const STOP_MILLIS = 1000;

export interface ThreadListener extends TickListener {
  readonly wakesOnSignals: boolean;
  notice(notice: Notice, thread: HotThread): void;
  switched(symbol: number, swap: number, since: number): void;
}

/** The node's side of one thread: it sends it commands, and reads what it did. */
export class HotThread {
  /** Their places in the pipeline's `symbols`. */
  readonly symbols: readonly number[];
  readonly ring: TickRing;
  readonly board: SymbolBoard;
  readonly reader: RingReader;
  /** Resolves when the feeds have ended and all their ticks are read. Rejects if the thread fails. */
  readonly ended: Promise<void>;
  readonly #listener: ThreadListener;
  readonly #ready: Promise<unknown>;
  readonly #worker: Worker;
  readonly #mailbox: Mailbox;
  readonly #served = new Map<number, number>();
  #switches = 0;
  #sending: Promise<void> = Promise.resolve();
  #closed = false;

  constructor(source: PipelineSource, symbols: readonly number[], options: HotOptions, listener: ThreadListener) {
    const { port1, port2: commands } = new MessageChannel();
    this.symbols = symbols;
    this.ring = TickRing.create(source.config.features.length);
    this.board = SymbolBoard.create(Math.max(...symbols) + 1);
    this.reader = new RingReader(this.ring, listener);
    this.#listener = listener;
    this.#mailbox = new Mailbox(port1);
    const shared = { ring: this.ring.memory, mailbox: this.#mailbox.memory, board: this.board.memory };
    const workerData: HotData = { source, symbols, options, commands, ...shared };
    this.#worker = startThread(sibling("./hot/thread", import.meta.url), {
      workerData,
      transferList: options.recording ? [commands, options.recording.port] : [commands],
    });
    this.ended = new Promise<void>((resolve, reject) => {
      this.#worker.on("error", reject).on("message", (notice: Notice) => {
        if (notice.kind === "ended") resolve();
        else if (notice.kind === "fault") reject(new PretickError(`pipeline ${source.name}: ${notice.message}`));
        else listener.notice(notice, this);
      });
      this.#worker.on("exit", (code) => {
        if (!this.#closed) reject(new PretickError(`pipeline ${source.name}: its thread exited, with code ${code}`));
      });
    }).finally(() => this.#readAll());
    this.#ready = new Promise((resolve) =>
      this.#worker.on("message", ({ kind }: Notice) => kind === "ready" && resolve(kind)),
    );
    this.ended.catch(() => {});
    void this.#keepReading();
  }

  get isRunning(): boolean {
    return this.#worker.threadId >= 0;
  }

  /** Resolves once the feeds and the handler have loaded. */
  async ready(): Promise<void> {
    await Promise.race([this.#ready, this.ended]);
  }

  /** Resolves when the thread has carried it out, or has gone. */
  send(command: Command): Promise<void> {
    this.#sending = this.#sending.then(async () => {
      this.#mailbox.put(command);
      for (let waited = 0; this.#mailbox.isFull && this.isRunning; await sleep(1))
        if (waited++ % QUIET_MILLIS === (this.ring.head === 0 ? 0 : QUIET_MILLIS - 1)) this.#worker.postMessage(null);
      this.#noticeSwitches();
    });
    return this.#sending;
  }

  async close(): Promise<void> {
    this.#closed = true;
    this.#mailbox.stop();
    this.#worker.postMessage(null);
    for (let waited = 0; waited < STOP_MILLIS && this.isRunning; waited += 5) await sleep(5);
    await this.#worker.terminate();
    this.#readAll();
  }

  #noticeSwitches(): void {
    const { board } = this;
    const { switches } = board;
    if (switches === this.#switches) return;
    this.#switches = switches;
    for (const symbol of this.symbols) {
      const swap = board.swapOf(symbol);
      if (swap === (this.#served.get(symbol) ?? 0)) continue;
      this.#served.set(symbol, swap);
      this.#listener.switched(symbol, swap, board.sinceOf(symbol));
    }
  }

  async #keepReading(): Promise<void> {
    while (!this.#closed) {
      if (this.#readSome()) await new Promise(setImmediate);
      else await this.ring.wait(READ_EVERY_MILLIS, this.#listener.wakesOnSignals);
    }
  }

  #readAll(): void {
    // Not for ever: a feed module may tick on after it has said that it ended.
    for (const head = this.ring.refresh(); this.#readSome() && this.reader.position < head; );
  }

  #readSome(): boolean {
    const head = this.ring.refresh();
    this.#noticeSwitches();
    return this.reader.readTowards(head);
  }
}
