import { Scorer, type Scoring } from "../../market/pipeline/scorer.ts";
import type { TickStatus } from "../../runtime/stream.ts";
import { BorrowedEngine } from "./loan.ts";
import { type Swap, WORD } from "./protocol.ts";
import { EVENT, type Ring } from "./ring.ts";

interface Lane {
  readonly swap: Swap;
  readonly scorer: Scorer<BorrowedEngine>;
  /** The first tick that it has not seen. */
  from: number;
}

/** Scores with one borrowed model, and changes to the next between two ticks. */
export class Switchboard implements Scoring {
  score = Number.NaN;
  threshold = 0;
  /** The number of the swap that brought the present model. */
  loan = 0;
  /** What has happened to the present tick. */
  events = 0;
  readonly #ring: Ring;
  readonly #words: Int32Array;
  readonly #origin = performance.timeOrigin;
  #scorer: Scorer<BorrowedEngine> | undefined;
  #next: Lane | undefined;

  constructor(ring: Ring, words: Int32Array) {
    this.#ring = ring;
    this.#words = words;
  }

  expect(swap: Swap | undefined): void {
    this.#next = swap && { swap, from: swap.from, scorer: new Scorer(new BorrowedEngine(swap.loan), swap.loan.score) };
  }

  withdraw(): void {
    this.#serve(undefined, 0);
  }

  /** Call it before each tick. */
  begin(now: number): void {
    this.events = 0;
    if (this.#next !== undefined) this.#changeIfDue(this.#next, now);
  }

  take(row: Float64Array): void {
    this.events |= EVENT.took;
    this.#scorer?.take(row);
  }

  answer(): TickStatus {
    const scorer = this.#scorer;
    if (scorer === undefined) return "warming";
    const status = scorer.answer();
    this.score = scorer.score;
    this.events |= scorer.engine.failed ? EVENT.answered | EVENT.failed : EVENT.answered;
    return status;
  }

  /** Between ticks, the next model is kept as ready as the present one. */
  prepare(): void {
    const next = this.#next;
    if (next !== undefined) {
      this.#changeIfDue(next, performance.now());
      if (this.#next !== undefined) this.#catchUp(next).prepare();
    }
    this.#scorer?.prepare();
  }

  reset(): void {
    this.events |= EVENT.forgot;
    this.#scorer?.reset();
  }

  #catchUp(lane: Lane): Scorer {
    const ring = this.#ring;
    if (lane.swap.state !== "replay") return lane.scorer;
    if (lane.from < ring.oldest) lane.scorer.reset();
    for (lane.from = Math.max(lane.from, ring.oldest); lane.from < ring.head; lane.from++)
      ring.tickAt(lane.from).replayTo(lane.scorer);
    return lane.scorer;
  }

  #changeIfDue(next: Lane, now: number): void {
    const { swap, scorer } = next;
    if (this.#ring.head < swap.sequence || this.#origin + now < swap.time) return;
    this.#catchUp(next);
    if (swap.state === "carry" && this.#scorer) {
      this.#scorer.settle();
      scorer.reset();
      for (const [i, state] of this.#scorer.engine.states.entries()) scorer.engine.states[i].set(state);
    }
    this.#serve(scorer, swap.number);
  }

  #serve(scorer: Scorer<BorrowedEngine> | undefined, loan: number): void {
    this.#scorer = scorer;
    this.#next = undefined;
    this.threshold = scorer?.threshold ?? 0;
    this.loan = loan;
    Atomics.store(this.#words, WORD.since, this.#ring.head | 0);
    Atomics.store(this.#words, WORD.serving, loan);
  }
}
