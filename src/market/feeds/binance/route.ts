import { setTimeout as sleep } from "node:timers/promises";
import WebSocket from "ws";
import { PretickError } from "../../../base/errors.ts";
import { openWebSocket } from "./socket.ts";

/** Binance answers it on any stream, so a quiet connection can be told from a dead one. */
const PROBE = JSON.stringify({ method: "LIST_SUBSCRIPTIONS", id: 1 });
const LONGEST_TIMER_MS = 2 ** 31 - 1;

/** Ends early, and without an error, when `signal` aborts. */
export const pause = (millis: number, signal: AbortSignal): Promise<void> =>
  sleep(millis, undefined, { signal }).catch(() => {});

/** The time before which a server must not be asked again. It outlasts connections. */
export class Embargo {
  #until = 0;

  extend(millis: number): void {
    if (millis > 0) this.#until = Math.max(this.#until, performance.now() + millis);
  }

  /** `Retry-After` is a number of seconds or a date. */
  obey(retryAfter: string | null | undefined): void {
    if (retryAfter)
      this.extend(/^[\d.]+$/.test(retryAfter) ? 1000 * Number(retryAfter) : Date.parse(retryAfter) - Date.now());
  }

  async wait(signal: AbortSignal): Promise<void> {
    while (!signal.aborted && performance.now() < this.#until) {
      await pause(Math.min(LONGEST_TIMER_MS, Math.ceil(this.#until - performance.now())), signal);
    }
  }
}

export interface RouteOptions {
  readonly silenceMs: number;
  /** How long a connection stays open beside its successor. */
  readonly overlapMs: number;
  readonly embargo: Embargo;
  /** Closes the route. */
  readonly closed: AbortSignal;
  /** Returns whether the message says that the server is about to shut down. The next read overwrites it. */
  readonly onMessage: (bytes: Buffer, start: number, end: number) => boolean;
  /** Messages may have been lost. There is no error if the server closed the connection. */
  readonly onEnd: (error?: Error) => void;
}

/** The messages from one address. When its server announces a shutdown, a second connection takes over from the first. */
export class Route {
  /** Whether the first connection has opened. */
  isOpen = false;
  readonly #url: string;
  readonly #options: RouteOptions;
  readonly #sockets = new Set<WebSocket>();
  /** The newest connection that has opened. Nothing is lost when an older one ends. */
  #current: WebSocket;
  #handingOver = false;
  #warned: WebSocket | undefined;

  constructor(url: string, options: RouteOptions) {
    this.#url = url;
    this.#options = options;
    this.#current = this.#connect();
    options.closed.addEventListener("abort", () => {
      for (const socket of this.#sockets) socket.terminate();
    });
  }

  /** `ws` answers Binance's pings. */
  #connect(): WebSocket {
    const { silenceMs, embargo, onMessage, onEnd } = this.#options;
    const [address] = this.#url.split("?");
    const socket = openWebSocket(this.#url, (bytes, from, to) => {
      silentChecks = 0;
      if (!onMessage(bytes, from, to) || socket !== this.#current) return;
      this.#warned = socket;
      this.#handOver();
    });
    const end = (error?: Error): void => {
      if (!opened || socket === this.#current) onEnd(error);
    };
    let opened = false;
    let silentChecks = 0;
    const endIfSilent = (): void => {
      if (silentChecks > 2) end(new PretickError(`${address} has been silent for ${silenceMs} ms`));
    };
    const watchdog = setInterval(() => {
      silentChecks++;
      if (silentChecks === 2 && socket.readyState === WebSocket.OPEN) socket.send(PROBE);
      // If this thread was held up, the answer may be waiting to be read.
      if (silentChecks > 2) setImmediate(endIfSilent);
    }, silenceMs / 2);

    this.#sockets.add(socket);
    return socket
      .on("open", () => {
        opened = true;
        this.isOpen = true;
        if (socket !== this.#current) void this.#takeOver(socket);
      })
      .on("unexpected-response", (_, { statusCode, headers }) => {
        embargo.obey(headers["retry-after"]);
        end(new PretickError(`${address} answered ${statusCode}`));
      })
      .on("error", end)
      .on("close", () => {
        clearInterval(watchdog);
        this.#sockets.delete(socket);
        end();
      });
  }

  /** One at a time, so that servers which all announce a shutdown are not called in a loop. */
  #handOver(): void {
    if (this.#handingOver || this.#warned !== this.#current || this.#options.closed.aborted) return;
    this.#handingOver = true;
    this.#connect();
  }

  async #takeOver(successor: WebSocket): Promise<void> {
    const old = this.#current;
    this.#current = successor;
    await pause(this.#options.overlapMs, this.#options.closed);
    old.terminate();
    this.#handingOver = false;
    this.#handOver();
  }
}
