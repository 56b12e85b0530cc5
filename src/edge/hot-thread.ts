import { EventEmitter } from "node:events";
import { setTimeout as sleep } from "node:timers/promises";
import { Worker } from "node:worker_threads";
import { PretickError } from "../base/errors.ts";
import { sibling } from "../base/sibling.ts";
import { bytesPer } from "../base/tensor.ts";
import type { ScoreConfig, StatePolicy } from "../market/pipeline/config.ts";
import type { ModelEngine } from "../market/pipeline/engine.ts";
import type { PipelineSource } from "../market/pipeline/load.ts";
import { type Scorer, scorerOf } from "../market/pipeline/scorer.ts";
import { FailedCheck } from "../runtime/executable.ts";
import { handleOf } from "../runtime/native/handle.ts";
import { Mailbox } from "./hot/mailbox.ts";
import { adoptionOf, type Command, type HotData, type HotOptions, type Moment, type Notice } from "./hot/protocol.ts";
import { type Tick, TickRing } from "./hot/ring.ts";
import type { Answer } from "./hot/signal-ring.ts";
import { type NativeModel, statesOf } from "./release/native-model.ts";

/** How many of the last ticks a model with carried state is run through, under the policy "replay". */
export const REPLAYED_TICKS = 2048;
const READ_EVERY_MILLIS = 5;
/** A command that no tick has fetched by then needs the thread to be woken. */
const QUIET_MILLIS = 20;
/** A model that has not caught up with its feed by then never will. */
const MOST_PASSES = 8;
/** So that a backlog does not keep the broker and the gates waiting. */
const TICKS_AT_A_TIME = 4096;
/** A thread that has not finished its tick by then is terminated. */
const STOP_MILLIS = 1000;

export interface Servable extends NativeModel {
  readonly score: ScoreConfig;
}

const windowOf = ({ manifest }: Servable): number => manifest.stream?.report.windowRows ?? 0;

/** Ticks that were skipped, and how many of their signals were still to be had. */
export interface Gap {
  readonly from: number;
  readonly until: number;
  readonly recovered: number;
  readonly lost: number;
}

interface Events<Version> {
  /** Each tick in turn, with the version that it met. */
  tick: [tick: Tick, version: Version | undefined];
  /** The reader fell a whole ring behind a live feed. */
  missed: [gap: Gap];
  /** The signal of a tick that is skipped, in its turn. */
  recovered: [answer: Answer, version: Version | undefined];
  /** A run-time check in the model failed on that tick. */
  failed: [message: string, version: Version, sequence: number];
  switched: [version: Version | undefined, sequence: number];
  warning: [message: string];
  /** Why the features run as WebAssembly. */
  slowed: [reason: string];
}

/** The node's side of one pipeline's thread: it hands it models, and reads what it did. */
export class HotThread<Version extends Servable> extends EventEmitter<Events<Version>> {
  readonly ring: TickRing;
  serving: Version | undefined;
  /** Waking this thread costs the pipeline's own, so it is done only for those who wait for signals. */
  wakesOnSignals = false;
  /** While this is true, a feed that can wait gets no more room in the ring. */
  holdsFeed = (): boolean => false;
  /** Its feed never waits. */
  isLive = false;
  /** Resolves when the feed has ended and all its ticks are read. Rejects if the thread fails. */
  readonly ended: Promise<void>;
  readonly #ready: Promise<unknown>;
  readonly #worker: Worker;
  readonly #mailbox = new Mailbox();
  /** What the thread may still use, and what unread ticks have met, by the number of the swap. */
  readonly #swaps = new Map<number, { readonly version: Version; readonly scorer: Scorer<ModelEngine> }>();
  /** The thread calls every model through the first one's code, which must therefore stay loaded. */
  #first: Version | undefined;
  #lastSwap = 0;
  #read = 0;
  #signalsRead = 0;
  #gapEnd = -1;
  #closed = false;

  constructor(source: PipelineSource, options: HotOptions) {
    super();
    this.ring = TickRing.create(source.config.features.length);
    const workerData: HotData = { source, options, ring: this.ring.memory, mailbox: this.#mailbox.memory };
    // A thread inherits flags such as --input-type, under which it refuses a file but can still import one. Passing
    // `execArgv` instead would fail on every flag of V8's.
    const module = JSON.stringify(sibling("./hot/thread", import.meta.url).href);
    this.#worker = new Worker(new URL(`data:text/javascript,${encodeURIComponent(`import ${module};`)}`), {
      workerData,
    });
    this.ended = new Promise<void>((resolve, reject) => {
      this.#worker.on("error", reject).on("message", (notice: Notice) => {
        if (notice.kind === "ended") resolve();
        if (notice.kind === "live") this.isLive = true;
        if (notice.kind === "warning" || notice.kind === "slowed") this.emit(notice.kind, notice.message);
        if (notice.kind === "fault") reject(new PretickError(`pipeline ${source.name}: ${notice.message}`));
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

  /** Resolves once the features, the feed and the handler have loaded. */
  async ready(): Promise<void> {
    await Promise.race([this.#ready, this.ended]);
  }

  start(): Promise<void> {
    return this.#send({ kind: "start" });
  }

  requireRoomFor(version: Version): void {
    const rows = windowOf(version);
    const kept = this.ring.capacity / 2;
    if (rows > kept) throw new PretickError(`its window of ${rows} rows is longer than the ${kept} that a node keeps`);
  }

  /**
   * Fills a new engine from the last ticks, and hands it to the thread, which changes to it between two ticks: at once,
   * or at `moment`. Resolves when the thread has it.
   */
  async swap(version: Version, policy: StatePolicy, { sequence = 0, time = 0 }: Moment = {}): Promise<void> {
    const { ring } = this;
    const scorer = scorerOf(version.model, version.score, ring.memory.width);
    const states = statesOf(version.manifest);
    const history = states.length > 0 ? (policy === "replay" ? REPLAYED_TICKS : 0) : windowOf(version);
    const number = ++this.#lastSwap;
    this.#first ??= version;
    this.#swaps.set(number, { version, scorer });
    for (const command of adoptionOf(scorer.engine, version.score)) await this.#send(command);
    const running = policy === "carry" && this.#swaps.get(this.#mailbox.serving.swap);
    if (running) {
      const [source, target] = [running.scorer, scorer].map(({ engine }) => handleOf(engine.instance).inputs);
      for (const { name, dtype } of states) {
        const bytes = target[name].length * bytesPer(dtype);
        await this.#send({ kind: "copy", from: source[name].address, to: target[name].address, bytes });
      }
    }
    let from = Math.max(0, ring.refresh() - history);
    scorer.prepare();
    // Row by row, since a stream that takes a burst has work left for later. Each pass takes in what came during the last.
    for (let pass = 0; history > 0 && pass < MOST_PASSES && from < ring.refresh(); pass++)
      for (const end = ring.head; from < end; from++) {
        try {
          ring.tickAt(from).replayTo(scorer);
          scorer.prepare();
        } catch (error) {
          if (!(error instanceof FailedCheck)) throw error;
          // An old tick must not prevent a rollback, so the model starts again after it.
          this.emit("failed", error.message, version, from);
          scorer.reset();
        }
      }
    // The thread's clock never steps, so it may have parted from the system's since the node started.
    const ownTime = time && time - Date.now() + performance.timeOrigin + performance.now();
    return this.#send({ kind: "swap", number, from: history > 0 ? from : Infinity, sequence, time: ownTime });
  }

  /** Takes back a swap whose moment has not come. If it has, `serving` says so. */
  cancel(): Promise<void> {
    return this.#send({ kind: "cancel" });
  }

  withdraw(): Promise<void> {
    return this.#send({ kind: "withdraw" });
  }

  async close(): Promise<void> {
    this.#closed = true;
    this.#mailbox.stop();
    this.#worker.postMessage(null);
    for (let waited = 0; waited < STOP_MILLIS && this.#worker.threadId >= 0; waited += 5) await sleep(5);
    await this.#worker.terminate();
    this.#readAll();
  }

  async #send(command: Command): Promise<void> {
    this.#mailbox.put(command);
    for (let waited = 0; this.#mailbox.isFull && this.#worker.threadId >= 0; await sleep(1))
      if (++waited === QUIET_MILLIS) this.#worker.postMessage(null);
    this.#noticeSwitch();
  }

  #noticeSwitch(): void {
    const { swap, since } = this.#mailbox.serving;
    const version = this.#swaps.get(swap)?.version;
    if (version === this.serving) return;
    const head = this.ring.refresh();
    this.serving = version;
    this.emit("switched", version, head + ((since - head) | 0));
  }

  async #keepReading(): Promise<void> {
    while (!this.#closed)
      await (this.#readSome() ? new Promise(setImmediate) : this.ring.wait(READ_EVERY_MILLIS, this.wakesOnSignals));
  }

  #readAll(): void {
    // Not for ever: a feed module may tick on after it has said that it ended.
    for (const head = this.ring.refresh(); this.#readSome() && this.#read < head; );
  }

  /** Says whether more is waiting. */
  #readSome(): boolean {
    const { ring } = this;
    const head = ring.refresh();
    this.#noticeSwitch();
    if (head - this.#read > 0.75 * ring.capacity) {
      this.#skipTowards(head - ring.capacity / 2);
      return true;
    }
    let swap = 0;
    for (const end = Math.min(head, this.#read + TICKS_AT_A_TIME); this.#read < end; this.#read++) {
      const tick = ring.tickAt(this.#read);
      // A stall of this thread can let the writer come round.
      if (ring.refresh() - this.#read >= ring.capacity) return true;
      swap = tick.swap;
      if (tick.side !== 0) this.#signalsRead++;
      // So that no label is measured across the ticks that were skipped.
      tick.afterBreak ||= this.#read === this.#gapEnd;
      const version = this.#swaps.get(swap)?.version;
      if (version && tick.failure > 0)
        this.emit("failed", version.manifest.failures[tick.failure - 1], version, tick.sequence);
      this.emit("tick", tick, version);
    }
    if (!this.holdsFeed()) ring.markRead(this.#read);
    for (const number of this.#swaps.keys()) if (number < swap) this.#swaps.delete(number);
    return this.#read < head;
  }

  /** Gives up ticks to catch up with a live feed, but takes their signals from the ring that holds only those. */
  #skipTowards(end: number): void {
    const from = this.#read;
    const first = this.#signalsRead;
    let recovered = 0;
    for (; recovered < TICKS_AT_A_TIME; recovered++) {
      const next = this.ring.signals.from(this.#signalsRead);
      if (!next || (next.index === this.#signalsRead && next.answer.sequence >= end)) {
        this.#read = Math.max(this.#read, end);
        break;
      }
      this.#signalsRead = next.index + 1;
      this.#read = next.answer.sequence + 1;
      this.emit("recovered", next.answer, this.#swaps.get(next.answer.swap)?.version);
    }
    this.#gapEnd = this.#read;
    this.emit("missed", { from, until: this.#read, recovered, lost: this.#signalsRead - first - recovered });
  }
}
