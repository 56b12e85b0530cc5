import { defined } from "../base/errors.ts";
import { range } from "../base/lists.ts";
import { bytesPer } from "../base/tensor.ts";
import type { ScoreConfig, StatePolicy } from "../market/pipeline/config.ts";
import type { ModelEngine } from "../market/pipeline/engine.ts";
import { scorerOf } from "../market/pipeline/scorer.ts";
import { BACKING, FailedCheck } from "../runtime/executable.ts";
import { handleOf, type PortHandle, type StreamHandle } from "../runtime/native/handle.ts";
import type { NativeBlock } from "../runtime/native/memory.ts";
import { ENGINE, type Engines } from "./hot/protocol.ts";
import type { TickRing } from "./hot/ring.ts";
import { Successor } from "./hot/successor.ts";
import type { Tick } from "./hot/tick.ts";
import type { FeatureSet } from "./release/feature-set.ts";
import { type NativeModel, statesOf } from "./release/native-model.ts";

/** How many of the last ticks a model with carried state is run through, under the policy "replay". */
export const REPLAYED_TICKS = 2048;
/** A model that has not caught up with its feed by then never will. */
const MOST_PASSES = 8;

export interface Servable extends NativeModel {
  id: string;
  readonly score: ScoreConfig;
  readonly features: FeatureSet;
}

export const windowOf = ({ manifest }: NativeModel): number => manifest.stream?.report.windowRows ?? 0;

/** The rows that a thread has made of some symbols with one set of features. */
export interface RowHistory {
  readonly ring: TickRing;
  readonly symbols: readonly number[];
  readonly featureSet: number;
}

/** One model's engines, one for each symbol. They share its code and weights. */
export class EngineSet {
  readonly #version: Servable;
  readonly #policy: StatePolicy | undefined;
  readonly #successors: readonly Successor<ModelEngine>[];
  readonly #first: StreamHandle;

  constructor(version: Servable, symbols: number, policy: StatePolicy) {
    const { model, score, features, manifest } = version;
    const width = features.source.config.features.length;
    this.#version = version;
    this.#policy = statesOf(manifest).length > 0 ? policy : undefined;
    this.#successors = range(symbols).map(() => new Successor(scorerOf(model, score, width)));
    for (const { scorer } of this.#successors) scorer.prepare();
    this.#first = handleOf(this.#successors[0].scorer.engine.instance);
  }

  /** Fills some symbols' engines from their last rows, and describes them to their thread. `before` is what those serve. */
  handOver(
    history: RowHistory,
    before: EngineSet | undefined,
    onFailure: (reason: string, tick: Tick) => void,
  ): Engines {
    const from = this.#fill(history, onFailure);
    const carries = this.#policy === "carry" && before !== undefined;
    const table = new Float64Array(ENGINE.length * this.#successors.length);
    for (const symbol of history.symbols) {
      const at = ENGINE.length * symbol;
      table[at + ENGINE.memory] = this.#memoryOf(symbol);
      table[at + ENGINE.isReady] = Number(this.#successors[symbol].isReady);
      if (carries) table[at + ENGINE.carriedFrom] = before.#memoryOf(symbol);
    }
    const { call, inputs, outputs } = this.#first;
    const { inputName, outputName } = this.#successors[0].scorer.engine;
    const carried = (carries ? statesOf(this.#version.manifest) : []).map(({ name, dtype }) => ({
      from: defined(before).#relative(defined(before).#first.inputs[name]).address,
      to: this.#relative(inputs[name]).address,
      bytes: inputs[name].length * bytesPer(dtype),
    }));
    const [input, output] = [inputs[inputName], outputs[outputName]].map((port) => this.#relative(port));
    const resets = this.#policy === "reset" || this.#policy === "carry";
    const rows = Math.max(windowOf(this.#version), this.#policy ? REPLAYED_TICKS : 0);
    return {
      call,
      input,
      output,
      score: this.#version.score,
      stream: this.#version.manifest.stream,
      table,
      from,
      rows,
      resets,
      carried,
    };
  }

  #memoryOf(symbol: number): number {
    return Number(
      (defined(BACKING.get(this.#successors[symbol].scorer.engine.instance)).memory as NativeBlock).address,
    );
  }

  #relative(port: PortHandle): PortHandle {
    return { ...port, address: port.address - this.#first.call.memory };
  }

  /** Returns the first record that they have not seen. */
  #fill({ ring, symbols, featureSet }: RowHistory, onFailure: (reason: string, tick: Tick) => void): number {
    // Even a model that keeps nothing takes one row, which shows whether it is ready.
    const wanted = Math.max(1, windowOf(this.#version), this.#policy === "replay" ? REPLAYED_TICKS : 0);
    const [counts, starts] = [new Map<number, number>(), new Map<number, number>()];
    let from = ring.refresh();
    for (let full = 0; full < symbols.length && from > Math.max(0, ring.head - ring.capacity / 2); ) {
      const tick = ring.tickAt(--from);
      if (tick.featureSet !== featureSet) continue;
      const count = (counts.get(tick.symbol) ?? 0) + 1;
      counts.set(tick.symbol, count);
      if (count <= wanted) starts.set(tick.symbol, from);
      if (count === wanted) full++;
    }
    // Each pass takes in what came during the last.
    for (let pass = 0; pass < MOST_PASSES && from < ring.refresh(); pass++)
      for (const end = ring.head; from < end; from++) {
        const tick = ring.tickAt(from);
        // The thread starts them again when it sees that they have fallen a whole ring behind.
        if (ring.refresh() - from >= ring.capacity) return from;
        if (tick.featureSet !== featureSet || from < (starts.get(tick.symbol) ?? 0)) continue;
        const successor = this.#successors[tick.symbol];
        try {
          successor.follow(tick);
        } catch (error) {
          if (!(error instanceof FailedCheck)) throw error;
          // An old tick must not prevent a rollback, so the model starts again after it.
          onFailure(error.message, tick);
          successor.reset();
        }
      }
    return from;
  }
}
