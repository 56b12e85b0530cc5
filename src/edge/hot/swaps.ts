import koffi from "koffi";
import { getOrAdd } from "../../base/lists.ts";
import { Scorer } from "../../market/pipeline/scorer.ts";
import { bindRelay, type Relay } from "../../runtime/native/handle.ts";
import { AdoptedEngine, adoptFloats } from "./engine.ts";
import { ENGINE, type Engines, type Swap } from "./protocol.ts";
import type { TickRing } from "./ring.ts";
import { Successor } from "./successor.ts";
import type { SymbolRunner } from "./symbol-runner.ts";

const memcpy = koffi.load(null).func("void memcpy(uintptr_t to, uintptr_t from, size_t bytes)");

/** It calls any model, through the first one's code. */
let relay: Relay | undefined;

/** A swap on its way. It keeps each symbol's next model up to date, and binds it once that is due and ready. */
export class PendingSwap {
  /** The symbols that need not wait until their next model is ready. */
  readonly hurried = new Set<number>();
  readonly #swap: Swap;
  readonly #ring: TickRing;
  readonly #left: Set<number>;
  readonly #successors = new Map<number, Successor<AdoptedEngine>>();
  /** The first record that they have not seen. */
  #from: number;

  constructor(swap: Swap, symbols: readonly number[], ring: TickRing) {
    this.#swap = swap;
    this.#ring = ring;
    this.#left = new Set(symbols);
    this.#from = swap.engines?.from ?? 0;
  }

  get isDone(): boolean {
    return this.#left.size === 0;
  }

  /** Keeps the next models as ready as the present ones. */
  catchUp(): void {
    const ring = this.#ring;
    const { engines, featureSet } = this.#swap;
    if (!engines) return;
    if (this.#from < ring.oldest) for (const symbol of this.#left) this.#successorOf(symbol, engines).reset();
    for (this.#from = Math.max(this.#from, ring.oldest); this.#from < ring.head; this.#from++) {
      const tick = ring.tickAt(this.#from);
      if (tick.featureSet !== featureSet || !this.#left.has(tick.symbol)) continue;
      const successor = this.#successorOf(tick.symbol, engines);
      successor.follow(tick);
      if (successor.scorer.engine.failure > 0) successor.reset();
    }
  }

  /** Call it between two of the symbol's rows. */
  changeIfDue(runner: SymbolRunner): void {
    const { featureSet, engines, number, waits } = this.#swap;
    const { index, serving } = runner;
    const pipeline = runner.pipelineOf(featureSet);
    if (!pipeline || !this.#left.has(index) || !this.#isDue(runner.sequence + Number(runner.hasUnansweredRow))) return;
    const keepsFeatures = pipeline === serving;
    const hasAnswers = keepsFeatures ? serving.status === "ready" : runner.sequence > 0;
    const mustBeReady = waits && serving.engine !== undefined && hasAnswers && !this.hurried.has(index);
    if (!keepsFeatures && (runner.isMidMessage || (mustBeReady && !pipeline.isWarm))) return;
    runner.finishRow();
    this.catchUp();
    const successor = engines && this.#successorOf(index, engines);
    if (mustBeReady && successor?.isReady === false) return;
    // So that the state which is carried has taken its last row.
    serving.serve(undefined);
    if (engines?.resets) successor?.reset();
    if (engines) carryState(engines, index);
    runner.serve(pipeline, successor?.scorer, number);
    runner.release = this.#swap.release;
    runner.recorder?.served(engines?.stream);
    this.#left.delete(index);
    this.#successors.delete(index);
  }

  #isDue(sequence: number): boolean {
    const swap = this.#swap;
    return sequence >= swap.sequence && (swap.time <= 0 || performance.timeOrigin + performance.now() >= swap.time);
  }

  /** One at a time, since adopting all at once would keep a tick waiting. */
  #successorOf(symbol: number, { call, input, output, score, table }: Engines): Successor<AdoptedEngine> {
    return getOrAdd(this.#successors, symbol, () => {
      const memory = table[ENGINE.length * symbol + ENGINE.memory];
      const ports = [input, output].map((port) => adoptFloats({ ...port, address: memory + port.address }));
      relay ??= bindRelay(call);
      const engine = new AdoptedEngine({ ...call, memory }, relay, ports);
      return new Successor(new Scorer(engine, score), table[ENGINE.length * symbol + ENGINE.isReady] === 1);
    });
  }
}

function carryState({ table, carried }: Engines, symbol: number): void {
  const [own, other] = [ENGINE.memory, ENGINE.carriedFrom].map((column) => table[ENGINE.length * symbol + column]);
  if (other !== 0) for (const { from, to, bytes } of carried) memcpy(own + to, other + from, bytes);
}
