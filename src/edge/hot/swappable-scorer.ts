import koffi from "koffi";
import { defined } from "../../base/errors.ts";
import type { Floats } from "../../market/pipeline/engine.ts";
import { Scorer, type Scoring } from "../../market/pipeline/scorer.ts";
import { AdoptedStream, adoptPort, bindRelay, type Relay } from "../../runtime/native/handle.ts";
import type { TickStatus } from "../../runtime/stream.ts";
import { AdoptedEngine } from "./engine.ts";
import type { Mailbox } from "./mailbox.ts";
import type { Adoption, Command, Copy, Swap } from "./protocol.ts";
import { EVENT, FAILURE_SHIFT, type TickRing } from "./ring.ts";

const memcpy = koffi.load(null).func("void memcpy(uintptr_t to, uintptr_t from, size_t bytes)");

interface PendingSwap {
  readonly swap: Swap;
  readonly scorer: Scorer<AdoptedEngine>;
  /** The first tick that it has not seen. */
  from: number;
}

/** Scores with one adopted model, and changes to the next between two ticks. */
export class SwappableScorer implements Scoring {
  score = Number.NaN;
  threshold = 0;
  /** The number of the swap that brought the present model. */
  swap = 0;
  /** What has happened to the present tick. */
  events = 0;
  readonly #ring: TickRing;
  readonly #mailbox: Mailbox;
  readonly #origin = performance.timeOrigin;
  #scorer: Scorer<AdoptedEngine> | undefined;
  #adopted: Scorer<AdoptedEngine> | undefined;
  #next: PendingSwap | undefined;
  readonly #ports: Floats[] = [];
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
    this.events |= EVENT.answered | (scorer.engine.failure << FAILURE_SHIFT);
    return status;
  }

  /** Between ticks, it carries out a command, and keeps the next model as ready as the present one. */
  prepare(): void {
    const commanded = this.#mailbox.isFull;
    if (commanded) this.#execute(this.#mailbox.read());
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

  #execute(command: Command): void {
    if (command.kind === "start") this.started = true;
    else if (command.kind === "withdraw") this.#serve(undefined, 0);
    else if (command.kind === "cancel") this.#next = undefined;
    else if (command.kind === "port") this.#addPort(command.address, command.length, command.bytesEach);
    else if (command.kind === "adopt") this.#adopt(command);
    else if (command.kind === "copy") this.#copies.push(command);
    else this.#next = { swap: command, from: command.from, scorer: defined(this.#adopted) };
  }

  #addPort(address: number, length: number, bytesEach: number): void {
    this.#ports.push(adoptPort({ address, length, dtype: bytesEach === 8 ? "float64" : "float32" }) as Floats);
  }

  #adopt(command: Adoption): void {
    const { index, minus, threshold } = command;
    this.#next = undefined;
    this.#copies = [];
    this.#relay ??= bindRelay(command);
    const engine = new AdoptedEngine(new AdoptedStream(command, this.#relay), this.#ports.splice(0));
    this.#adopted = new Scorer(engine, { index, minus: minus < 0 ? undefined : minus, threshold });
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
      for (const { to, from, bytes } of this.#copies) memcpy(to, from, bytes);
    }
    this.#serve(scorer, swap.number);
  }

  #serve(scorer: Scorer<AdoptedEngine> | undefined, swap: number): void {
    this.#scorer = scorer;
    this.#next = undefined;
    this.threshold = scorer?.threshold ?? 0;
    this.swap = swap;
    this.#mailbox.markServing(swap, this.#ring.head);
  }
}
