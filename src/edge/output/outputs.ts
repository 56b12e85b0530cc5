import { setTimeout as sleep } from "node:timers/promises";
import { timestampOf } from "../../market/market.ts";
import type { Answer } from "../hot/signal-ring.ts";
import type { LoadedRelease } from "../loaded-release.ts";
import type { PipelineThreads } from "../pipeline-threads.ts";
import { shortId } from "../release/release.ts";
import type { Gap } from "../ring-reader.ts";
import type { Losses } from "./losses.ts";
import { SinkQueue } from "./sink-queue.ts";
import type { NodeSignal, Sink } from "./sinks.ts";

const LOOK_EVERY_MILLIS = 20;
/** A full disk may be cleared. After this long, a node with no live feed to answer stops waiting for that. */
const TIMEOUT_MILLIS = 5000;
const EVERY_OUTPUT = "all";

/** Takes the answers of a node's pipelines to its sinks, and holds back the feeds that can wait while one is behind. */
export class Outputs {
  readonly #runners: ReadonlyMap<string, PipelineThreads<LoadedRelease>>;
  readonly #losses: Losses;
  readonly #allTicks: boolean;
  #queues: readonly SinkQueue[] = [];
  #closed = false;

  /** `runners` are by their pipelines' names. */
  constructor(runners: ReadonlyMap<string, PipelineThreads<LoadedRelease>>, losses: Losses, allTicks = false) {
    this.#runners = runners;
    this.#losses = losses;
    this.#allTicks = allTicks;
    for (const [pipeline, runner] of runners) {
      losses.expect(pipeline, EVERY_OUTPUT);
      runner.holdsFeed = () => this.#queues.some(({ isBehind }) => isBehind);
      runner
        .on("tick", (tick, version) => this.#emit(pipeline, runner.symbols, tick, version))
        .on("recovered", (answer, version) => this.#emit(pipeline, runner.symbols, answer, version))
        .on("missed", (gap) => this.#miss(pipeline, gap));
    }
  }

  /** Why a sink takes nothing at present. */
  get faults(): string[] {
    return this.#queues.flatMap(({ sink }) => sink.fault ?? []);
  }

  /** Returns what takes the sink away again, once it has had what is on its way. */
  add(sink: Sink): () => Promise<void> {
    const queue = new SinkQueue(sink, this.#losses, [...this.#runners.keys()]);
    this.#queues = [...this.#queues, queue];
    for (const runner of this.#runners.values()) runner.wakesOnSignals = true;
    return () => {
      this.#queues = this.#queues.filter((other) => other !== queue);
      return queue.close();
    };
  }

  /** Resolves when the feeds have ended and all has arrived, when a sink has failed for good, or on closing. */
  async finished(feeds: Promise<unknown>): Promise<void> {
    let ended = false;
    let lastWell = performance.now();
    const watch = async (): Promise<void> => {
      for (; !this.#closed; await sleep(LOOK_EVERY_MILLIS)) {
        if (this.#queues.some(({ sink }) => sink.isGone)) return;
        if (ended && this.#queues.every(({ isEmpty }) => isEmpty)) return;
        const isLive = !ended && [...this.#runners.values()].some((runner) => runner.isLive);
        if (isLive || this.faults.length === 0) lastWell = performance.now();
        else if (performance.now() - lastWell > TIMEOUT_MILLIS) return;
      }
    };
    const watching = watch();
    await Promise.race([feeds, watching]);
    ended = true;
    await watching;
  }

  async close(): Promise<void> {
    this.#closed = true;
    await Promise.all(this.#queues.map((queue) => queue.close()));
  }

  #emit(
    pipeline: string,
    symbols: readonly string[] | undefined,
    answer: Answer,
    version: LoadedRelease | undefined,
  ): void {
    const { sequence, status, side, score } = answer;
    if ((side === 0 && !this.#allTicks) || this.#queues.length === 0) return;
    const signal: NodeSignal = {
      pipeline,
      ...(symbols && { symbol: symbols[answer.symbol] }),
      sequence,
      time: String(timestampOf(answer)),
      status,
      side,
      score: Number.isNaN(score) ? null : score,
      release: version ? shortId(version.id) : null,
    };
    for (const queue of this.#queues) queue.add(signal);
  }

  #miss(pipeline: string, { from, until, recovered, lost }: Gap): void {
    if (this.#queues.length === 0) return;
    this.#losses.add({
      pipeline,
      output: EVERY_OUTPUT,
      reason: "the node's main thread fell too far behind a live feed",
      from,
      until,
      signals: lost,
      ticks: this.#allTicks ? until - from - recovered - lost : 0,
    });
  }
}
