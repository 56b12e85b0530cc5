// Writes invented markets as Binance's combined spot streams would send them, in the order of time.
import { closeSync, openSync, writeFileSync } from "node:fs";
import { defined } from "../src/base/errors.ts";
import { getOrAdd, range } from "../src/base/lists.ts";
import { SYNTHETIC, SyntheticMarket, sizeAt } from "../src/market/feeds/synthetic-market.ts";
import { TimeQueue } from "../src/market/feeds/time-queue.ts";

const LINES_TOGETHER = 2000;
/** Each symbol then has 40 messages a second, so that even 500 of them are warm for most of a recording. */
const SLOWER = 8;
const prices = new Map<number, string>();
const sizes = new Map<number, string>();
const price = (ticks: number): string => getOrAdd(prices, ticks, () => (ticks / SYNTHETIC.ticksPerUnit).toFixed(8));
const size = (amount: number): string => getOrAdd(sizes, amount, () => amount.toFixed(8));

/** `step` leads away from the best level. */
function levels(step: number, before: number, best: number, bestSize: number): string {
  const places = range(SYNTHETIC.levels);
  const gone = places.map((level) => before + level * step).filter((ticks) => !((ticks - best) * step in places));
  const kept = places.map((level) => `["${price(best + level * step)}","${size(sizeAt(level, bestSize))}"]`);
  return `[${[...kept, ...gone.map((ticks) => `["${price(ticks)}","${size(0)}"]`)]}]`;
}

class Stream {
  readonly order: number;
  seconds: number = SYNTHETIC.startSeconds;
  nanos = 0;
  readonly #symbol: string;
  readonly #state: SyntheticMarket;
  #id = 50_000_000_000;
  #depthId = this.#id;
  #shownBid: number;

  constructor(symbol: string, order: number) {
    this.order = order;
    this.#symbol = symbol;
    this.#state = new SyntheticMarket(order + 1);
    this.#shownBid = this.#state.bid;
  }

  /** Adds the lines of its present time, and moves on to the next. */
  write(lines: string[]): void {
    const state = this.#state;
    const { bid, bidSize, askSize, tradeSide } = state;
    const symbol = this.#symbol;
    const time = `${this.seconds}${String(this.nanos).padStart(9, "0")}`;
    const sent = 1000 * this.seconds + Math.floor(this.nanos / 1e6) - 2;
    const add = (stream: string, data: string): number =>
      lines.push(`${time} {"stream":"${symbol.toLowerCase()}@${stream}","data":{${data}}}\n`);
    const bids = (): string => levels(-1, this.#shownBid, bid, bidSize);
    const asks = (): string => levels(1, this.#shownBid + 1, bid + 1, askSize);
    if (state.millis === 0) {
      lines.push(`${time} {"symbol":"${symbol}","lastUpdateId":${this.#id},"bids":${bids()},"asks":${asks()}}\n`);
    } else {
      const id = ++this.#id;
      if (tradeSide !== 0) {
        const deal = `"p":"${price(state.tradeTicks)}","q":"${size(state.tradeSize)}"`;
        add(
          "trade",
          `"e":"trade","E":${sent},"s":"${symbol}","t":${id},${deal},"T":${sent},"m":${tradeSide < 0},"M":true`,
        );
      }
      const quote = `"b":"${price(bid)}","B":"${size(bidSize)}","a":"${price(bid + 1)}","A":"${size(askSize)}"`;
      add("bookTicker", `"u":${id},"s":"${symbol}",${quote}`);
      if (state.hasDepth) {
        const ids = `"U":${this.#depthId + 1},"u":${id}`;
        add("depth@100ms", `"e":"depthUpdate","E":${sent},"s":"${symbol}",${ids},"b":${bids()},"a":${asks()}`);
        [this.#depthId, this.#shownBid] = [id, bid];
      }
    }
    state.step();
    const nanos = Math.round(SLOWER * state.millis * 1e6);
    [this.seconds, this.nanos] = [SYNTHETIC.startSeconds + Math.floor(nanos / 1e9), nanos % 1e9];
  }
}

/** Returns how many messages it wrote, which is `least` or a few more. Each makes a tick. */
export function writeRecording(path: string, symbols: readonly string[], least: number): number {
  const queue = new TimeQueue<Stream>();
  for (const [order, symbol] of symbols.entries()) queue.add(new Stream(symbol, order));
  const file = openSync(path, "w");
  let count = 0;
  while (count < least) {
    const lines: string[] = [];
    for (; lines.length < LINES_TOGETHER; queue.moveFirst()) defined(queue.first).write(lines);
    writeFileSync(file, lines.join(""));
    count += lines.length;
  }
  closeSync(file);
  return count;
}
