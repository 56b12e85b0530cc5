import koffi from "koffi";
import { defined } from "../../base/errors.ts";
import { Scorer } from "../../market/pipeline/scorer.ts";
import { bindRelay, type Relay } from "../../runtime/native/handle.ts";
import { AdoptedEngine, type AdoptedPort, adoptFloats } from "./engine.ts";
import type { Mailbox } from "./mailbox.ts";
import type { Adoption, Command, Copy, Swap } from "./protocol.ts";
import type { TickRing } from "./ring.ts";

const memcpy = koffi.load(null).func("void memcpy(uintptr_t to, uintptr_t from, size_t bytes)");

/** What a swap needs of a pipeline. */
export interface Rebindable {
  settle(): void;
  bind(scorer: Scorer | undefined): void;
}

interface PendingSwap {
  readonly swap: Swap;
  readonly scorer: Scorer<AdoptedEngine>;
  /** The first tick that it has not seen. */
  from: number;
}

/** Carries out the node's commands: it adopts the next model, keeps it up to date, and binds it when its moment comes. */
export class ModelSwaps {
  /** The bound model's. */
  engine: AdoptedEngine | undefined = undefined;
  /** The number of the swap that brought it. */
  number = 0;
  /** The node has said that the feed may begin. */
  started = false;
  readonly #pipeline: Rebindable;
  readonly #ring: TickRing;
  readonly #mailbox: Mailbox;
  readonly #origin = performance.timeOrigin;
  #adopted: Scorer<AdoptedEngine> | undefined;
  #next: PendingSwap | undefined;
  readonly #ports: AdoptedPort[] = [];
  #copies: Copy[] = [];
  #relay: Relay | undefined;

  constructor(pipeline: Rebindable, ring: TickRing, mailbox: Mailbox) {
    this.#pipeline = pipeline;
    this.#ring = ring;
    this.#mailbox = mailbox;
  }

  /** Whether the tick with that number is the next model's. */
  isDue(sequence: number): boolean {
    const swap = this.#next?.swap;
    if (swap === undefined || sequence < swap.sequence) return false;
    return swap.time <= 0 || this.#origin + performance.now() >= swap.time;
  }

  /** Carries out a command, if there is one, and keeps the next model as ready as the present one. Every row must be in the ring. */
  step(command: Command | undefined): void {
    if (command !== undefined) this.#execute(command);
    if (this.#next === undefined) return;
    if (this.isDue(this.#ring.head)) this.#change(this.#next);
    else this.#catchUp(this.#next).prepare();
  }

  #execute(command: Command): void {
    if (command.kind === "start") this.started = true;
    else if (command.kind === "withdraw") this.#withdraw();
    else if (command.kind === "cancel") this.#next = undefined;
    else if (command.kind === "port") this.#addPort(command.address, command.length, command.bytesEach);
    else if (command.kind === "adopt") this.#adopt(command);
    else if (command.kind === "copy") this.#copies.push(command);
    else this.#next = { swap: command, from: command.from, scorer: defined(this.#adopted) };
  }

  #withdraw(): void {
    this.#pipeline.settle();
    this.#serve(undefined, 0);
  }

  #addPort(address: number, length: number, bytesEach: number): void {
    this.#ports.push(adoptFloats({ address, length, dtype: bytesEach === 8 ? "float64" : "float32" }));
  }

  #adopt(command: Adoption): void {
    const { index, minus, threshold } = command;
    this.#next = undefined;
    this.#copies = [];
    this.#relay ??= bindRelay(command);
    const engine = new AdoptedEngine(command, this.#relay, this.#ports.splice(0));
    this.#adopted = new Scorer(engine, { index, minus: minus < 0 ? undefined : minus, threshold });
  }

  #catchUp(pending: PendingSwap): Scorer<AdoptedEngine> {
    const ring = this.#ring;
    if (pending.from < ring.oldest) pending.scorer.reset();
    for (pending.from = Math.max(pending.from, ring.oldest); pending.from < ring.head; pending.from++)
      ring.tickAt(pending.from).replayTo(pending.scorer);
    return pending.scorer;
  }

  #change(next: PendingSwap): void {
    const scorer = this.#catchUp(next);
    scorer.settle();
    this.#pipeline.settle();
    if (this.#copies.length > 0) scorer.reset();
    for (const { to, from, bytes } of this.#copies) memcpy(to, from, bytes);
    this.#serve(scorer, next.swap.number);
  }

  #serve(scorer: Scorer<AdoptedEngine> | undefined, number: number): void {
    this.#pipeline.bind(scorer);
    this.engine = scorer?.engine;
    this.number = number;
    this.#next = undefined;
    this.#mailbox.markServing(number, this.#ring.head);
  }
}
