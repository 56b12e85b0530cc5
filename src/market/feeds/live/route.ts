import WebSocket from "ws";
import { PretickError } from "../../../base/errors.ts";
import { readClock } from "./clock.ts";
import { openWebSocket } from "./socket.ts";
import type { ConnectionRules, StreamEndpoint } from "./venue.ts";
import { type Embargo, pause } from "./waiting.ts";

export interface RouteOptions {
  readonly rules: ConnectionRules;
  readonly silenceMs: number;
  /** How long a connection stays open beside its successor. */
  readonly overlapMs: number;
  readonly embargo: Embargo;
  /** Closes the route. */
  readonly closed: AbortSignal;
  /** The first connection has made all of its subscriptions. */
  readonly onSubscribed: () => void;
  /** Returns whether the message says that the server is about to shut down. The next read overwrites it. */
  readonly onMessage: (bytes: Buffer, start: number, end: number) => boolean;
  /** Messages may have been lost. There is no error if the server closed the connection. */
  readonly onEnd: (error?: Error) => void;
}

/** The messages from one address. When its server announces a shutdown, a second connection takes over from the first. */
export class Route {
  readonly #endpoint: StreamEndpoint;
  readonly #options: RouteOptions;
  readonly #sockets = new Set<WebSocket>();
  /** The newest connection that has subscribed. Nothing is lost when an older one ends. */
  #current: WebSocket;
  #handingOver = false;
  #warned: WebSocket | undefined;

  constructor(endpoint: StreamEndpoint, options: RouteOptions) {
    this.#endpoint = endpoint;
    this.#options = options;
    this.#current = this.#connect();
    options.closed.addEventListener("abort", () => {
      for (const socket of this.#sockets) socket.terminate();
    });
  }

  send(request: string): void {
    sendIfOpen(this.#current, request);
  }

  /** `ws` answers the server's pings. */
  #connect(): WebSocket {
    const { rules, silenceMs, embargo, onMessage, onEnd } = this.#options;
    const [address] = this.#endpoint.url.split("?");
    const take = (bytes: Buffer, from: number, to: number): void => {
      silentChecks = 0;
      if (!onMessage(bytes, from, to) || socket !== this.#current) return;
      this.#warned = socket;
      this.#handOver();
    };
    const socket = openWebSocket(this.#endpoint.url, take, readClock);
    const end = (error?: Error): void => {
      if (!hasSubscribed || socket === this.#current) onEnd(error);
    };
    let hasSubscribed = false;
    let silentChecks = 0;
    const endIfSilent = (): void => {
      if (silentChecks > 2) end(new PretickError(`${address} has been silent for ${silenceMs} ms`));
    };
    const probe = (): void => sendIfOpen(socket, rules.probe);
    const watchdog = setInterval(() => {
      silentChecks++;
      if (silentChecks === 2) probe();
      // If this thread was held up, the answer may be waiting to be read.
      if (silentChecks > 2) setImmediate(endIfSilent);
    }, silenceMs / 2);
    const heartbeat = rules.heartbeatMs ? setInterval(probe, rules.heartbeatMs) : undefined;
    const subscribe = async (): Promise<void> => {
      for (const [index, request] of this.#endpoint.requests.entries()) {
        if (index > 0 && rules.requestGapMs > 0) await pause(rules.requestGapMs, this.#options.closed);
        sendIfOpen(socket, request);
      }
      hasSubscribed = true;
      if (socket === this.#current) this.#options.onSubscribed();
      else await this.#takeOver(socket);
    };

    this.#sockets.add(socket);
    return socket
      .on("open", subscribe)
      .on("unexpected-response", (_, { statusCode, headers }) => {
        embargo.obey(headers["retry-after"]);
        end(new PretickError(`${address} answered ${statusCode}`));
      })
      .on("error", end)
      .on("close", () => {
        clearInterval(watchdog);
        clearInterval(heartbeat);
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

function sendIfOpen(socket: WebSocket, text: string): void {
  if (socket.readyState === WebSocket.OPEN) socket.send(text);
}
