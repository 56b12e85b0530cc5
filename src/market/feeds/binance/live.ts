import { once } from "node:events";
import { PretickError } from "../../../base/errors.ts";
import { now } from "../../../data/time.ts";
import { type Feed, type Market, timestampOf } from "../../market.ts";
import { asLive } from "../merged.ts";
import { Receiver } from "../receiver.ts";
import { MessageError } from "../scanner.ts";
import { BinanceDecoder } from "./decoder.ts";
import { Embargo, pause, Route } from "./route.ts";

interface Venue {
  readonly streamUrl: string;
  readonly depthUrl: string;
  /** The streams to take from each path, over a connection of its own. */
  readonly routes: Readonly<Record<string, readonly string[]>>;
}

const BOOK_STREAMS = ["depth@100ms", "bookTicker"];

const VENUES = {
  spot: {
    streamUrl: "wss://stream.binance.com:9443",
    depthUrl: "https://api.binance.com/api/v3/depth",
    routes: { "/stream": [...BOOK_STREAMS, "trade"] },
  },
  usdm: {
    streamUrl: "wss://fstream.binance.com",
    depthUrl: "https://fapi.binance.com/fapi/v1/depth",
    routes: { "/public/stream": BOOK_STREAMS, "/market/stream": ["aggTrade"] },
  },
  coinm: {
    streamUrl: "wss://dstream.binance.com",
    depthUrl: "https://dapi.binance.com/dapi/v1/depth",
    routes: { "/stream": [...BOOK_STREAMS, "aggTrade"] },
  },
} satisfies Record<string, Venue>;

export interface BinanceOptions {
  readonly symbol: string;
  readonly venue?: keyof typeof VENUES;
  readonly streamUrl?: string;
  readonly depthUrl?: string;
  /** Ends the feed. */
  readonly signal?: AbortSignal;
  /** Hears of each failure that the feed goes on to retry. By default it is a process warning. */
  readonly onError?: (error: Error) => void;
  /** The first pause before trying again. It doubles while the failures go on. */
  readonly retryMs?: number;
  /** A connection or a request that is silent for this long, though it was asked to answer, is taken for dead. */
  readonly silenceMs?: number;
}

const MAX_RETRY_MS = 30_000;
const SNAPSHOT_LEVELS = 1000;

/** Binance's live depth, best quotes and trades. It reconnects, and takes a snapshot whenever the book needs one. */
export function binanceFeed(options: BinanceOptions): Feed {
  return asLive((market, onTick) => new LiveBinance(options, market, onTick).run());
}

class LiveBinance {
  readonly #options: Required<Omit<BinanceOptions, "venue">> & Venue;
  readonly #market: Market;
  readonly #decoder: BinanceDecoder;
  readonly #receiver: Receiver;
  #isUp = false;
  readonly #onTick: () => void;
  /** Aborted with whatever the tick's listener throws, which no retry can mend. */
  readonly #failure = new AbortController();
  readonly #stopped: AbortSignal;
  readonly #streamEmbargo = new Embargo();
  readonly #depthEmbargo = new Embargo();
  #routes: readonly Route[] = [];

  constructor(options: BinanceOptions, market: Market, onTick: () => void) {
    const { signal = new AbortController().signal, retryMs = 1000, silenceMs = 10_000 } = options;
    const { onError = (error) => process.emitWarning(error) } = options;
    const venue = VENUES[options.venue ?? "spot"];
    const { symbol, streamUrl = venue.streamUrl, depthUrl = venue.depthUrl } = options;
    this.#options = { symbol, streamUrl, depthUrl, routes: venue.routes, signal, onError, retryMs, silenceMs };
    this.#market = market;
    this.#decoder = new BinanceDecoder(market);
    this.#receiver = new Receiver(market, this.#decoder);
    this.#onTick = onTick;
    this.#stopped = AbortSignal.any([signal, this.#failure.signal]);
  }

  async run(): Promise<void> {
    if (this.#market.rowInterval) {
      this.#tickAfterEach(this.#market.rowInterval).catch((error: unknown) => this.#failure.abort(error));
    }
    for (let failures = 0; !this.#stopped.aborted; failures++) {
      const opened = performance.now();
      await this.#connect();
      if (this.#stopped.aborted) break;
      if (performance.now() - opened > MAX_RETRY_MS) failures = 0;
      this.#isUp = false;
      this.#receiver.note(now(), "lost");
      this.#tick();
      this.#streamEmbargo.extend(this.#backoff(failures));
      await this.#streamEmbargo.wait(this.#stopped);
    }
    this.#failure.signal.throwIfAborted();
  }

  /** A row by the clock comes with the first event after its time, so a quiet market needs one. */
  async #tickAfterEach(intervalNs: number): Promise<void> {
    const interval = BigInt(Math.round(intervalNs));
    for (;;) {
      const left = Number(interval - (timestampOf(now()) % interval));
      await pause(Math.min(MAX_RETRY_MS, Math.ceil(left / 1e6)), this.#stopped);
      if (this.#stopped.aborted) return;
      if (Number.isNaN(this.#market.time)) continue;
      this.#receiver.note(now(), "tick");
      this.#tick();
    }
  }

  #backoff(failures: number): number {
    return Math.min(MAX_RETRY_MS, this.#options.retryMs * 2 ** failures);
  }

  /** Resolves when any route has ended. */
  async #connect(): Promise<void> {
    const { symbol, streamUrl, silenceMs, retryMs, onError } = this.#options;
    const closing = new AbortController();
    const closed = closing.signal;
    const close = (): void => closing.abort();
    const onEnd = (error?: Error): void => {
      if (error && !closed.aborted) onError(error);
      close();
    };
    let syncing = false;
    const onMessage = (bytes: Buffer, start: number, end: number): boolean => {
      if (closed.aborted) return false;
      try {
        this.#take(bytes, start, end);
      } catch (error) {
        onEnd(error as Error);
        return false;
      }
      if (!syncing && this.#decoder.needsSnapshot) {
        syncing = true;
        void this.#resync(closed).then(() => {
          syncing = false;
        });
      }
      return this.#decoder.heardShutdown;
    };
    const options = { silenceMs, overlapMs: retryMs, embargo: this.#streamEmbargo, closed, onMessage, onEnd };
    this.#routes = Object.entries(this.#options.routes).map(([path, names]) => {
      const streams = names.map((name) => `${symbol.toLowerCase()}@${name}`).join("/");
      return new Route(`${streamUrl}${path}?streams=${streams}`, options);
    });

    this.#stopped.addEventListener("abort", close);
    await once(closed, "abort");
    this.#stopped.removeEventListener("abort", close);
  }

  /** Pauses even after a success, because Binance bans an address that asks too often. */
  async #resync(closed: AbortSignal): Promise<void> {
    const { symbol, depthUrl, silenceMs, onError } = this.#options;
    for (let failures = 0; ; failures++) {
      await this.#depthEmbargo.wait(closed);
      if (closed.aborted || !this.#decoder.needsSnapshot) return;
      try {
        const signal = AbortSignal.any([closed, AbortSignal.timeout(silenceMs)]);
        const response = await fetch(`${depthUrl}?symbol=${symbol.toUpperCase()}&limit=${SNAPSHOT_LEVELS}`, { signal });
        this.#depthEmbargo.obey(response.headers.get("retry-after"));
        const body = Buffer.from(await response.arrayBuffer());
        if (!response.ok) throw new PretickError(`${depthUrl} answered ${response.status}: ${body.subarray(0, 200)}`);
        if (!closed.aborted) this.#take(body, 0, body.length);
      } catch (error) {
        if (!closed.aborted) onError(error as Error);
      }
      this.#depthEmbargo.extend(this.#backoff(failures));
    }
  }

  #take(bytes: Buffer, start: number, end: number): void {
    const received = now();
    if (!this.#isUp && this.#routes.every(isOpen)) {
      this.#isUp = true;
      this.#receiver.note(received, "open");
    }
    try {
      if (this.#receiver.take(received, bytes, start, end)) this.#tick();
    } catch (error) {
      if (error instanceof MessageError && this.#receiver.note(received, "unreadable")) this.#tick();
      throw error;
    }
  }

  #tick(): void {
    try {
      this.#onTick();
    } catch (error) {
      this.#failure.abort(error);
    }
  }
}

const isOpen = (route: Route): boolean => route.isOpen;
