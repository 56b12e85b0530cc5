import { defined } from "../../base/errors.ts";
import type { Floats } from "../../market/pipeline/engine.ts";
import { Scorer, type Scoring } from "../../market/pipeline/scorer.ts";
import type { TickStatus } from "../../runtime/stream.ts";
import { BorrowedEngine, bindRelay, copyMemory, floatsAt, type Relay } from "./engine.ts";
import type { Mailbox } from "./mailbox.ts";
import type { Command, Copy, Loan, Swap } from "./protocol.ts";
import { EVENT, type TickRing } from "./ring.ts";

interface PendingSwap {
  readonly swap: Swap;
  readonly scorer: Scorer<BorrowedEngine>;
  /** The first tick that it has not seen. */
  from: number;
}

/** Scores with one borrowed model, and changes to the next between two ticks. */
export class SwappableScorer implements Scoring {
  score = Number.NaN;
  threshold = 0;
  /** The number of the swap that brought the present model. */
  loan = 0;
  /** What has happened to the present tick. */
  events = 0;
  readonly #ring: TickRing;
  readonly #mailbox: Mailbox;
  readonly #origin = performance.timeOrigin;
  #scorer: Scorer<BorrowedEngine> | undefined;
  #borrowed: Scorer<BorrowedEngine> | undefined;
  #next: PendingSwap | undefined;
  readonly #arrays: Floats[] = [];
  #copies: Copy[] = [];
  #relay: Relay | undefined;
  /** The node has said that the feed may begin. */
  started = false;

  constructor(ring: TickRing, mailbox: Mailbox) {
    this.#ring = ring;
    this.#mailbox = mailbox;
  }

  /** Call it before each tick. */
  begin(): void {
    this.events = 0;
    if (this.#next !== undefined) this.#changeIfDue(this.#next);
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

  /** Between ticks, it obeys a command, and keeps the next model as ready as the present one. */
  prepare(): void {
    const commanded = this.#mailbox.isFull;
    if (commanded) this.#obey(this.#mailbox.read());
    const next = this.#next;
    if (next !== undefined) {
      this.#changeIfDue(next);
      if (this.#next !== undefined) this.#catchUp(next).prepare();
    }
    this.#scorer?.prepare();
    if (commanded) this.#mailbox.markHandled();
  }

  reset(): void {
    this.events |= EVENT.reset;
    this.#scorer?.reset();
  }

  #obey(command: Command): void {
    if (command.kind === "start") this.started = true;
    else if (command.kind === "withdraw") this.#serve(undefined, 0);
    else if (command.kind === "cancel") this.#next = undefined;
    else if (command.kind === "array") this.#arrays.push(floatsAt(command.address, command.length, command.bytesEach));
    else if (command.kind === "loan") this.#borrow(command);
    else if (command.kind === "copy") this.#copies.push(command);
    else this.#next = { swap: command, from: command.from, scorer: defined(this.#borrowed) };
  }

  #borrow(loan: Loan): void {
    const { index, minus, threshold } = loan;
    this.#next = undefined;
    this.#copies = [];
    this.#relay ??= bindRelay(loan);
    this.#borrowed = new Scorer(new BorrowedEngine(loan, this.#arrays.splice(0), this.#relay), {
      index,
      minus: minus < 0 ? undefined : minus,
      threshold,
    });
  }

  #catchUp(pending: PendingSwap): Scorer {
    const ring = this.#ring;
    if (pending.from < ring.oldest) pending.scorer.reset();
    for (pending.from = Math.max(pending.from, ring.oldest); pending.from < ring.head; pending.from++)
      ring.tickAt(pending.from).replayTo(pending.scorer);
    return pending.scorer;
  }

  #changeIfDue(next: PendingSwap): void {
    const { swap, scorer } = next;
    if (this.#ring.head < swap.sequence || (swap.time > 0 && this.#origin + performance.now() < swap.time)) return;
    this.#catchUp(next);
    if (this.#copies.length > 0) {
      this.#scorer?.settle();
      scorer.reset();
      this.#copies.forEach(copyMemory);
    }
    this.#serve(scorer, swap.number);
  }

  #serve(scorer: Scorer<BorrowedEngine> | undefined, loan: number): void {
    this.#scorer = scorer;
    this.#next = undefined;
    this.threshold = scorer?.threshold ?? 0;
    this.loan = loan;
    this.#mailbox.markServing(loan, this.#ring.head);
  }
}
