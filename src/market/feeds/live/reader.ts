import type { Market } from "../../market.ts";
import { type FeedNote, type MessageDecoder, Receiver } from "../receiver.ts";
import { MessageError } from "../scanner.ts";
import { nextReceiveTime, rowTimer, type Sampled } from "./clock.ts";
import type { LiveOptions } from "./options.ts";

export interface LiveDecoder extends MessageDecoder {
  readonly needsSnapshot: boolean;
}

const warn = (error: Error): void => process.emitWarning(error);

/** One call of a live feed. What its listener throws, which no retry can mend, ends it and no other. */
export class LiveReader implements Sampled {
  readonly market: Market;
  readonly decoder: LiveDecoder;
  readonly onError: (error: Error) => void;
  readonly ended: Promise<void>;
  hasEnded = false;
  onEnd = (): void => {};
  readonly #receiver: Receiver;
  readonly #onTick: () => void;
  /** A signal of its own, since the user's may have more feeds than it allows listeners. */
  readonly #signal: AbortSignal | undefined;
  /** Undefined until the market has been told. */
  #isOpen: boolean | undefined = undefined;
  #resolve = (): void => {};
  #reject = (_: unknown): void => {};

  constructor(market: Market, decoder: LiveDecoder, onTick: () => void, { signal, onError = warn }: LiveOptions) {
    this.market = market;
    this.decoder = decoder;
    this.onError = onError;
    this.#receiver = new Receiver(market, decoder);
    this.#onTick = onTick;
    this.ended = new Promise((resolve, reject) => {
      this.#resolve = resolve;
      this.#reject = reject;
    });
    rowTimer.add(this);
    this.#signal = signal && AbortSignal.any([signal]);
    this.#signal?.addEventListener("abort", () => this.#end());
    if (this.#signal?.aborted) this.#end();
  }

  get rowInterval(): number | undefined {
    return this.market.rowInterval;
  }

  /** `isOpen` says whether all of the symbol's streams are. Returns the fault of a message that cannot be read. */
  take(bytes: Uint8Array, start: number, end: number, isOpen: boolean): MessageError | undefined {
    if (isOpen !== this.#isOpen) this.#setOpen(isOpen);
    if (this.hasEnded) return undefined;
    let ticks: boolean;
    try {
      ticks = this.#receiver.take(nextReceiveTime(), bytes, start, end);
    } catch (error) {
      if (!(error instanceof MessageError)) return void this.fail(error);
      this.#note("unreadable");
      return error;
    }
    if (ticks) this.#tick();
    return undefined;
  }

  /** Messages may have been lost. */
  markLost(): void {
    this.#setOpen(false);
  }

  tickByClock(): void {
    if (this.#isOpen !== undefined) this.#note("tick");
  }

  fail(error: unknown): void {
    this.#reject(error);
    this.#end();
  }

  #setOpen(isOpen: boolean): void {
    this.#isOpen = isOpen;
    this.#note(isOpen ? "open" : "lost");
  }

  #note(note: FeedNote): void {
    try {
      if (!this.hasEnded && this.#receiver.note(nextReceiveTime(), note)) this.#onTick();
    } catch (error) {
      this.fail(error);
    }
  }

  #tick(): void {
    try {
      this.#onTick();
    } catch (error) {
      this.fail(error);
    }
  }

  #end(): void {
    if (this.hasEnded) return;
    this.hasEnded = true;
    rowTimer.delete(this);
    this.#resolve();
    this.onEnd();
  }
}
