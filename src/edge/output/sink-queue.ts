import { setTimeout as sleep } from "node:timers/promises";
import type { Losses } from "./losses.ts";
import type { NodeSignal, Sink } from "./sinks.ts";

/** With this many in flight to a sink, feeds that can wait are paused. They may be half a ring further by then. */
const HOLD_FEEDS_AT = 4096;
/** How much may be on its way, for each pipeline. Each kind has its own room, so that ticks cannot crowd signals out. */
export const ROOM = { signals: 1 << 19, ticks: 1 << 17 } as const;
/** How long a node that has been told to stop waits for a sink. */
const GRACE_MILLIS = 2000;

const kindOf = ({ side }: NodeSignal): keyof typeof ROOM => (side === 0 ? "ticks" : "signals");

/** Follows each signal to a sink, so that it either arrives or is counted as lost. */
export class SinkQueue {
  readonly sink: Sink;
  readonly #losses: Losses;
  readonly #room: Record<keyof typeof ROOM, number>;
  readonly #unsettled = new Set<NodeSignal>();

  constructor(sink: Sink, losses: Losses, pipelines: readonly string[]) {
    this.sink = sink;
    this.#losses = losses;
    this.#room = { signals: ROOM.signals * pipelines.length, ticks: ROOM.ticks * pipelines.length };
    for (const pipeline of pipelines) losses.expect(pipeline, sink.name);
  }

  get isEmpty(): boolean {
    return this.#unsettled.size === 0;
  }

  get isBehind(): boolean {
    return this.#unsettled.size >= HOLD_FEEDS_AT;
  }

  add(signal: NodeSignal): void {
    const kind = kindOf(signal);
    if (this.#room[kind] === 0) {
      this.#lose(signal, this.sink.fault ?? `the output "${this.sink.name}" fell too far behind a live feed`);
      return;
    }
    this.#room[kind]--;
    this.#unsettled.add(signal);
    this.sink.send(signal, (failure) => {
      if (!this.#unsettled.delete(signal)) return;
      this.#room[kind]++;
      if (failure !== undefined) this.#lose(signal, failure);
    });
  }

  /** What the sink does not take in a short while is lost. */
  async close(): Promise<void> {
    const { sink } = this;
    const deadline = performance.now() + GRACE_MILLIS;
    while (!this.isEmpty && !sink.isGone && performance.now() < deadline) await sleep(5);
    await sink.close?.();
    const reason = sink.fault ?? `the output "${sink.name}" had not taken them when the node stopped`;
    for (const signal of this.#unsettled) this.#lose(signal, reason);
    this.#unsettled.clear();
  }

  #lose({ pipeline, sequence, side }: NodeSignal, reason: string): void {
    const signals = Math.abs(side);
    const output = this.sink.name;
    this.#losses.add({ pipeline, output, reason, from: sequence, until: sequence + 1, signals, ticks: 1 - signals });
  }
}
