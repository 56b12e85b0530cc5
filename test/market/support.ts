import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { gunzipSync } from "node:zlib";
import { range } from "../../src/base/lists.ts";
import type { DataOptions } from "../../src/data/table.ts";
import { EVENT_KINDS, EventBuffer, type EventKind } from "../../src/market/events.ts";
import { BinanceRecording } from "../../src/market/feeds/binance/recording.ts";
import { recordedFeed } from "../../src/market/feeds/recorded.ts";
import { createMarkets, type Feed, type Market } from "../../src/market/market.ts";
import { type ModelSpec, node, writeModel } from "../support/onnx-writer.ts";
import { scratchFile } from "../support/scratch.ts";
import { SHARED } from "../support/shared.ts";

export const recording = (name: string): string => join(SHARED, "market", name);
export const binanceLines = (name: string): string[] =>
  gunzipSync(readFileSync(recording(`binance/${name}.gz`)))
    .toString()
    .trim()
    .split("\n");

export const linesFeed =
  (lines: readonly string[]): Feed =>
  (market, onTick) =>
    new BinanceRecording(market).play([Buffer.from(lines.join("\n"))], onTick);

const KINDS = Object.keys(EVENT_KINDS) as EventKind[];

/** By the offsets that docs/events.md gives. */
export function eventsIn({ bytes, count }: EventBuffer) {
  const view = new DataView(bytes.buffer, bytes.byteOffset);
  return range(count).map((index) => {
    const at = 32 * index;
    return {
      time: view.getBigInt64(at, true),
      price: view.getFloat64(at + 8, true),
      size: view.getFloat64(at + 16, true),
      kind: KINDS[view.getUint8(at + 24)],
      ends: (view.getUint8(at + 25) & 1) !== 0,
      outdated: (view.getUint8(at + 25) & 2) !== 0,
      instrument: view.getUint16(at + 26, true),
      column: view.getUint16(at + 28, true),
    };
  });
}
export type Event = ReturnType<typeof eventsIn>[number];

class ReferenceSide {
  /** Best first. */
  levels: number[][] = [];
  /** Levels ranked below this may be missing. */
  knownFrom = Infinity;
  quote: number[] | undefined;
  quoteIsNewer = false;
  readonly sign: number;

  constructor(sign: number) {
    this.sign = sign;
  }

  change(price: number, size: number, adds: boolean): void {
    let at = 0;
    for (let step = 1 << 16; step > 0; step >>= 1) {
      if (at + step <= this.levels.length && this.sign * this.levels[at + step - 1][0] > this.sign * price) at += step;
    }
    const present = this.levels[at]?.[0] === price;
    const total = adds && present ? this.levels[at][1] + size : size;
    if (total > 0 && present) this.levels[at] = [price, total];
    else if (total > 0) this.levels.splice(at, 0, [price, total]);
    else if (present) this.levels.splice(at, 1);
  }

  knows(depth: number, levels = this.levels): boolean {
    return this.knownFrom === -Infinity || this.sign * levels[depth - 1]?.[0] >= this.knownFrom;
  }

  top(depth: number, broken: boolean): number[][] {
    const { quote, levels, sign } = this;
    if (!quote || !(this.quoteIsNewer || broken || !this.knows(1))) return levels.slice(0, depth);
    const behind = levels.findIndex(([price]) => sign * price < sign * quote[0]);
    return [quote, ...(behind < 0 ? [] : levels.slice(behind, behind + depth - 1))];
  }
}

/** What events say of one instrument, worked out plainly. */
export class ReferenceBook {
  readonly bids = new ReferenceSide(1);
  readonly asks = new ReferenceSide(-1);
  readonly columns: number[] = [];
  readonly trades: Event[] = [];
  flow = 0;
  started = false;
  broken = false;
  halted = false;

  apply(event: Event): void {
    const { kind, price, size } = event;
    const sides = [this.bids, this.asks];
    const side = kind.startsWith("bid") ? this.bids : this.asks;
    if (kind === "bid" || kind === "ask" || kind === "bidChange" || kind === "askChange") {
      side.change(price, size, kind.endsWith("Change"));
      for (const each of sides) each.quoteIsNewer = false;
    } else if (kind === "bidQuote" || kind === "askQuote") {
      Object.assign(side, { quote: [price, size], quoteIsNewer: !event.outdated });
    } else if (kind === "clear" || kind === "price") {
      const levels = kind === "clear" || Number.isNaN(price) ? [] : [[price, Infinity]];
      for (const each of sides) Object.assign(each, { levels: [...levels], knownFrom: -Infinity, quoteIsNewer: false });
      [this.started, this.broken] = [true, false];
    } else if (kind === "truncate") {
      for (const each of sides) each.knownFrom = each.sign * (each.levels.at(-1)?.[0] ?? -each.sign * Infinity);
    } else if (kind === "buy" || kind === "sell" || kind === "trade") {
      this.trades.push(event);
      this.flow += { buy: size, sell: -size, trade: 0 }[kind];
    } else if (kind === "column") this.columns[event.column] = price;
    else if (kind === "gap") this.broken = true;
    else if (kind === "halt" || kind === "resume") this.halted = kind === "halt";
    if (kind === "halt" || kind === "break") for (const each of sides) each.quote = undefined;
  }

  /** The best levels of each side, as [price, size]. */
  top(depth: number): { bids: number[][]; asks: number[][] } {
    return { bids: this.bids.top(depth, this.broken), asks: this.asks.top(depth, this.broken) };
  }

  knows(depth: number): boolean {
    return [this.bids, this.asks].every((side) => side.knows(depth, side.top(depth, false)));
  }
}

/** Stands where a pipeline would, with a reference book for each instrument. */
export class Listener {
  readonly market: Market;
  readonly books: ReferenceBook[];
  /** The first instrument's. */
  readonly book: ReferenceBook;
  /** The events of the last message. */
  message: Event[] = [];
  #taken: Event[] = [];
  /** It is small, so that most snapshots fill it. */
  readonly #buffer = new EventBuffer(new Uint8Array(32 * 8), () => this.#take());

  constructor(depth = 1, columns: readonly string[] = [], names = [""]) {
    const needs = names.map((name) => ({ name, depth, columns }));
    [this.market] = createMarkets(this.#buffer, needs);
    this.books = names.map(() => new ReferenceBook());
    [this.book] = this.books;
  }

  endMessage(): void {
    this.#buffer.endMessage();
    this.#take();
    [this.message, this.#taken] = [this.#taken, []];
  }

  /** What `look` gives after each message. */
  async play<T>(feed: Feed, look: (listener: this) => T): Promise<T[]> {
    const seen: T[] = [];
    await feed(this.market, () => {
      this.endMessage();
      seen.push(look(this));
    });
    return seen;
  }

  #take(): void {
    for (const event of eventsIn(this.#buffer)) {
      this.books[event.instrument].apply(event);
      this.#taken.push(event);
    }
    this.#buffer.clear();
  }
}

export async function bookAfter(feed: Feed): Promise<ReferenceBook> {
  const listener = new Listener();
  await listener.play(feed, () => {});
  return listener.book;
}

/** Each message as its events, such as "bid 9x1, truncate". */
export const messagesOf = (feed: Feed, listener = new Listener()): Promise<string[]> =>
  listener.play(feed, ({ message }) =>
    message
      .map(({ kind, price, size, outdated }) => {
        const terms = price === 0 && size === 0 ? "" : ` ${price}x${size}`;
        return `${outdated ? "outdated " : ""}${kind}${terms}`;
      })
      .join(", "),
  );

export const ticksOf = (paths: string | string[], options: DataOptions = {}, depth = 1, columns: string[] = []) =>
  new Listener(depth, columns).play(recordedFeed([paths].flat(), options), ({ book, message }) => ({
    time: message[message.length - 1].time,
    ...book.top(depth),
    flow: book.flow,
    columns: [...book.columns],
  }));

export type Quote = readonly [
  millis: number,
  bid: number,
  bidSize: number,
  ask: number,
  askSize: number,
  flow?: number,
];
export const START_SECONDS = 1_700_000_000;

export const quotesFeed =
  (quotes: readonly Quote[]): Feed =>
  async (market, onTick) => {
    for (const [millis, bid, bidSize, ask, askSize, flow] of quotes) {
      market.advance({ seconds: START_SECONDS + Math.floor(millis / 1000), nanos: Math.round((millis % 1000) * 1e6) });
      market.setBook([[bid, bidSize]], [[ask, askSize]]);
      if (flow) market.trade(flow);
      onTick();
    }
  };

export function modelFile(features: readonly string[], spec: ModelSpec): string {
  const path = scratchFile("model.onnx", writeModel(spec));
  writeFileSync(`${path}.features.json`, JSON.stringify(features));
  return path;
}

/** Its score is the sum of its input. */
export const summing = (dims: number[]): ModelSpec => ({
  inputs: { x: dims },
  nodes: [node("y", "ReduceSum", "x")],
  outputs: ["y"],
});
