import { PretickError } from "../../../base/errors.ts";
import type { Feed, Market } from "../../market.ts";
import { asLive } from "../merged.ts";
import { readClock } from "./clock.ts";
import { type LiveOptions, type LiveTiming, timingOf } from "./options.ts";
import { type LiveDecoder, LiveReader } from "./reader.ts";
import { sharedController } from "./waiting.ts";

/** One symbol's streams, and all who read them. */
export class SymbolChannel {
  readonly symbol: string;
  readers: readonly LiveReader[];
  /** A reader lacked a snapshot after the last message. */
  wantsSnapshot = false;
  /** Since it was last subscribed to, every reader has had a snapshot. */
  hasSynced = false;
  isSyncing = false;
  onEnd = (): void => {};
  /** Only the first of a run of unreadable messages is reported. */
  #hasComplained = false;

  constructor(symbol: string, readers: readonly LiveReader[]) {
    this.symbol = symbol;
    this.readers = readers;
    for (const reader of readers) {
      reader.onEnd = () => {
        this.readers = this.readers.filter((other) => other !== reader);
        if (this.hasEnded) this.onEnd();
      };
    }
  }

  get hasEnded(): boolean {
    return this.readers.length === 0;
  }

  /** The most levels that any reader's features read. */
  get depth(): number {
    return this.readers.reduce((most, { market }) => Math.max(most, market.depth), 0);
  }

  get needsSnapshot(): boolean {
    return this.readers.some(({ decoder }) => decoder.needsSnapshot);
  }

  take(bytes: Uint8Array, start: number, end: number, isOpen: boolean, readers = this.readers): void {
    let fault: Error | undefined;
    let wantsSnapshot = false;
    for (let i = 0; i < readers.length; i++) {
      fault = readers[i].take(bytes, start, end, isOpen) ?? fault;
      wantsSnapshot ||= readers[i].decoder.needsSnapshot;
    }
    this.wantsSnapshot = wantsSnapshot;
    if (fault && !this.#hasComplained) this.report(fault);
    this.#hasComplained = wantsSnapshot && (this.#hasComplained || fault !== undefined);
    if (!wantsSnapshot) this.hasSynced = true;
  }

  markLost(): void {
    this.hasSynced = this.#hasComplained = false;
    readClock();
    for (const reader of this.readers) reader.markLost();
  }

  report(cause: Error): void {
    report([this], new PretickError(`${this.symbol}: ${cause.message}`, { cause }));
  }

  fail(error: unknown): void {
    for (const reader of this.readers) reader.fail(error);
  }
}

/** Tells each listener once, however many of the readers it serves. */
export function report(channels: readonly SymbolChannel[], error: Error): void {
  const readers = channels.flatMap((channel) => channel.readers);
  for (const onError of new Set(readers.map((reader) => reader.onError))) {
    try {
      onError(error);
    } catch (thrown) {
      for (const reader of readers) if (reader.onError === onError) reader.fail(thrown);
    }
  }
}

/** Aborts when the last of their readers has ended. */
export function endOf(channels: readonly SymbolChannel[]): AbortSignal {
  const controller = sharedController();
  let left = channels.length;
  for (const channel of channels) channel.onEnd = () => --left === 0 && controller.abort();
  return controller.signal;
}

/** An exchange at some address. */
export interface LiveSource {
  /** Sources with equal keys are one. It must be JSON. */
  readonly key: unknown;
  decoderFor(market: Market): LiveDecoder;
  /** Serves the channels until they have ended. */
  serve(channels: readonly SymbolChannel[], timing: LiveTiming): Promise<unknown>;
}

/** By source, then by symbol. */
const starting = new Map<string, Map<string, LiveReader[]>>();

function start(source: LiveSource, bySymbol: ReadonlyMap<string, readonly LiveReader[]>, timing: LiveTiming): void {
  const channels = [...bySymbol]
    .map(
      ([symbol, readers]) =>
        new SymbolChannel(
          symbol,
          readers.filter(({ hasEnded }) => !hasEnded),
        ),
    )
    .filter(({ hasEnded }) => !hasEnded);
  if (channels.length === 0) return;
  source.serve(channels, timing).catch((error: unknown) => {
    for (const channel of channels) channel.fail(error);
  });
}

/** Feeds of one source that start in the same turn of the event loop share its connections. */
export function sharedFeed(source: LiveSource, symbol: string, options: LiveOptions): Feed {
  const timing = timingOf(options);
  const key = JSON.stringify([source.key, timing]);
  return asLive((market, onTick) => {
    const bySymbol = starting.get(key) ?? new Map<string, LiveReader[]>();
    if (!starting.has(key)) {
      starting.set(key, bySymbol);
      setImmediate(() => {
        starting.delete(key);
        start(source, bySymbol, timing);
      });
    }
    const reader = new LiveReader(market, source.decoderFor(market), onTick, options);
    bySymbol.set(symbol, [...(bySymbol.get(symbol) ?? []), reader]);
    return reader.ended;
  });
}
