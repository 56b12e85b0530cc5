// Binance on loopback, for any number of symbols. It needs no test runner, so benchmarks use it too.
import { once } from "node:events";
import { createServer, type IncomingMessage, type Server, type ServerResponse } from "node:http";
import type { AddressInfo } from "node:net";
import type { Duplex } from "node:stream";
import { type WebSocket, WebSocketServer } from "ws";
import { syntheticLines } from "../../src/market/feeds/synthetic.ts";

const MOST_STREAMS = 1024;
const MOST_URL_CHARACTERS = 8000;
const TIME_CHARACTERS = 20;
/** Every book has a level far out, as real ones do, so that the price does not leave a snapshot. */
const FAR_LEVELS = [
  ["1.00", "1.000"],
  ["999999.00", "1.000"],
];

export interface LocalBinanceOptions {
  /** With it, answers count the weight that has been used, and `exchangeInfo` states this limit. */
  readonly weightPerMinute?: number;
  /** The time in messages and in headers. */
  readonly clock?: () => number;
  readonly port?: number;
}

function frameOf(text: string): Buffer {
  const length = Buffer.byteLength(text);
  const header = length < 126 ? [0x81, length] : [0x81, 126, length >> 8, length & 0xff];
  return Buffer.concat([Buffer.from(header), Buffer.from(text)]);
}

/** One symbol's invented messages, and the book that they have made so far. */
class Listing {
  readonly #symbol: string;
  readonly #lines: Iterator<string>;
  readonly #sides: Map<string, string>[];
  #id: number;
  #trades = 0;
  /** What becomes of its next depth message. */
  fault: "lost" | "damaged" | undefined;

  constructor(symbol: string, seed: number) {
    this.#symbol = symbol;
    this.#lines = syntheticLines(Infinity, seed);
    const { lastUpdateId, bids, asks } = this.#read();
    this.#id = lastUpdateId;
    this.#sides = [bids, asks].map((levels, side) => new Map([...levels, FAR_LEVELS[side]]));
  }

  snapshot(limit: number): { lastUpdateId: number; bids: string[][]; asks: string[][] } {
    const [bids, asks] = this.#sides.map((levels, side) =>
      [...levels].sort(([a], [b]) => (side ? 1 : -1) * (Number(a) - Number(b))).slice(0, limit),
    );
    return { lastUpdateId: this.#id, bids, asks };
  }

  next(E: number): { readonly stream: string; readonly text?: string } {
    const message = { ...this.#read(), s: this.#symbol };
    const { e, s } = message;
    const kind = e === "depthUpdate" ? "depth@100ms" : (e ?? "bookTicker");
    const stream = `${s.toLowerCase()}@${kind}`;
    const trade = (): object => ({
      e,
      E,
      s,
      t: ++this.#trades,
      p: message.p,
      q: message.q,
      T: E,
      m: message.m,
      M: true,
    });
    const data = e === "trade" ? trade() : e ? { e, E, ...message } : message;
    const text = JSON.stringify({ stream, data });
    if (e !== "depthUpdate") return { stream, text };
    for (const [side, changes] of [message.b, message.a].entries()) {
      for (const [price, size] of changes) {
        if (size === "0") this.#sides[side].delete(price);
        else this.#sides[side].set(price, size);
      }
    }
    this.#id = message.u;
    const { fault } = this;
    this.fault = undefined;
    return { stream, text: fault === "lost" ? undefined : fault ? text.slice(0, -9) : text };
  }

  #read(): ReturnType<typeof JSON.parse> {
    return JSON.parse(this.#lines.next().value.slice(TIME_CHARACTERS));
  }
}

interface Client {
  readonly socket: WebSocket;
  readonly wire: Duplex;
  readonly streams: Set<string>;
}

/** The frames that are due to each connection. */
export interface Batch {
  readonly messages: number;
  readonly frames: ReadonlyMap<Client, Buffer>;
}

/** It speaks as spot does, and says nothing until `publish` is called. */
export class LocalBinance {
  /** The addresses of all requests and handshakes so far. */
  readonly requests: string[] = [];
  /** The rules of Binance that a client has broken. */
  readonly violations: string[] = [];
  usedWeight = 0;
  readonly #server: Server = createServer((request, response) => this.#answer(request, response));
  readonly #listings: ReadonlyMap<string, Listing>;
  readonly #options: LocalBinanceOptions;
  readonly #clients = new Set<Client>();
  #minute = 0;

  private constructor(symbols: readonly string[], options: LocalBinanceOptions) {
    this.#listings = new Map(symbols.map((symbol, index) => [symbol, new Listing(symbol, index + 1)]));
    this.#options = options;
    new WebSocketServer({ server: this.#server }).on("connection", (socket, request) => this.#accept(socket, request));
  }

  static async start(symbols: readonly string[], options: LocalBinanceOptions = {}): Promise<LocalBinance> {
    const binance = new LocalBinance(symbols, options);
    await once(binance.#server.listen(options.port ?? 0, "127.0.0.1"), "listening");
    return binance;
  }

  /** For a pipeline's file. */
  get feed(): { exchange: "binance"; streamUrl: string; depthUrl: string } {
    const host = `127.0.0.1:${(this.#server.address() as AddressInfo).port}`;
    return { exchange: "binance", streamUrl: `ws://${host}`, depthUrl: `http://${host}/api/v3/depth` };
  }

  get connections(): number {
    return this.#clients.size;
  }

  /** Over all connections. A symbol has three. */
  get streams(): number {
    return [...this.#clients].reduce((sum, { streams }) => sum + streams.size, 0);
  }

  snapshot(symbol: string, limit: number): ReturnType<Listing["snapshot"]> | undefined {
    return this.#listings.get(symbol)?.snapshot(limit);
  }

  /** Makes that many messages of each symbol, in turns. Snapshots are at once those after them. */
  prepare(each: number): Batch {
    const frames = new Map([...this.#clients].map((client): [Client, Buffer[]] => [client, []]));
    let messages = 0;
    for (let round = 0; round < each; round++) {
      const time = this.#now();
      for (const listing of this.#listings.values()) {
        const { stream, text } = listing.next(time);
        if (text === undefined) continue;
        for (const [client, list] of frames) {
          if (!client.streams.has(stream)) continue;
          list.push(frameOf(text));
          messages++;
        }
      }
    }
    return { messages, frames: new Map([...frames].map(([client, list]) => [client, Buffer.concat(list)])) };
  }

  /** Resolves when the system has taken the bytes, or the connection has ended. */
  async send({ frames }: Batch): Promise<void> {
    const open = [...frames].filter(([{ socket }]) => socket.readyState === socket.OPEN);
    await Promise.all(open.map(([{ wire }, bytes]) => new Promise((resolve) => wire.write(bytes, resolve))));
  }

  /** About one in 35 is depth, and one in 5 a trade. Returns how many were sent in all. */
  async publish(each: number): Promise<number> {
    const batch = this.prepare(each);
    await this.send(batch);
    return batch.messages;
  }

  /** Loses or damages the symbol's next depth message. */
  spoil(symbol: string, fault: "lost" | "damaged"): void {
    const listing = this.#listings.get(symbol);
    if (listing) listing.fault = fault;
  }

  /** Cuts that many connections, oldest first. */
  drop(count = Infinity): void {
    for (const client of [...this.#clients].slice(0, count)) {
      this.#clients.delete(client);
      client.socket.terminate();
    }
  }

  async close(): Promise<void> {
    this.drop();
    this.#server.closeAllConnections();
    await new Promise((resolve) => this.#server.close(resolve));
  }

  #now(): number {
    return (this.#options.clock ?? Date.now)();
  }

  #accept(socket: WebSocket, { url = "", socket: wire }: IncomingMessage): void {
    this.requests.push(url);
    if (url.length > MOST_URL_CHARACTERS) this.violations.push(`an address has ${url.length} characters`);
    const client = { socket, wire, streams: new Set<string>() };
    const subscribe = (names: readonly string[]): void => {
      for (const name of names) client.streams.add(name);
      if (client.streams.size > MOST_STREAMS) this.violations.push(`a connection has ${client.streams.size} streams`);
    };
    subscribe(url.split("?streams=")[1]?.split("/") ?? []);
    this.#clients.add(client);
    socket
      .on("message", (text) => {
        const { method, params, id } = JSON.parse(String(text));
        if (method === "SUBSCRIBE") subscribe(params);
        socket.send(JSON.stringify({ result: method === "SUBSCRIBE" ? null : [...client.streams], id }));
      })
      .on("error", () => socket.terminate())
      .on("close", () => this.#clients.delete(client));
  }

  #answer({ url = "" }: IncomingMessage, response: ServerResponse): void {
    this.requests.push(url);
    const { pathname, searchParams } = new URL(url, "http://localhost");
    const { weightPerMinute: limit } = this.#options;
    const isInfo = pathname.endsWith("/exchangeInfo");
    const levels = Number(searchParams.get("limit") ?? 100);
    const time = this.#now();
    if (Math.floor(time / 60_000) !== this.#minute) [this.#minute, this.usedWeight] = [Math.floor(time / 60_000), 0];
    this.usedWeight += isInfo ? 20 : levels <= 100 ? 5 : levels <= 500 ? 25 : levels <= 1000 ? 50 : 250;
    response.setHeader("Date", new Date(time).toUTCString());
    if (limit) response.setHeader("X-MBX-USED-WEIGHT-1M", this.usedWeight);
    if (limit && this.usedWeight > limit) {
      this.violations.push(`the weight is ${this.usedWeight}`);
      response.writeHead(429, { "Retry-After": 60 }).end();
      return;
    }
    const rateLimits = [{ rateLimitType: "REQUEST_WEIGHT", interval: "MINUTE", intervalNum: 1, limit }];
    const body = isInfo ? { rateLimits } : this.snapshot(searchParams.get("symbol") ?? "", levels);
    response.writeHead(body ? 200 : 400).end(JSON.stringify(body ?? { code: -1121, msg: "Invalid symbol." }));
  }
}
