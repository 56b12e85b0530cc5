import { isDeepStrictEqual } from "node:util";
import fc from "fast-check";
import { expect, onTestFinished, test } from "vitest";
import { range } from "../../src/base/lists.ts";
import { Backlog } from "../../src/market/feeds/binance/backlog.ts";
import { binanceFeed } from "../../src/market/feeds/binance/live.ts";
import { BinanceMessage } from "../../src/market/feeds/binance/message.ts";
import { WeightBudget } from "../../src/market/feeds/binance/weights.ts";
import { SymbolTable } from "../../src/market/feeds/symbols/table.ts";
import { PIPELINE } from "../../src/market/pipeline/config.ts";
import { LocalBinance, type LocalBinanceOptions } from "../support/local-binance.ts";
import { eventually, liveOptions, Watched } from "./live-support.ts";
import { Listener } from "./support.ts";

async function serve(symbols: readonly string[], options?: LocalBinanceOptions): Promise<LocalBinance> {
  const server = await LocalBinance.start(symbols, options);
  onTestFinished(() => server.close());
  return server;
}

const symbolsOf = (count: number): string[] => range(count).map((index) => `COIN${index}USDT`);
const limitsAsked = ({ requests }: LocalBinance): string[] => requests.flatMap((url) => url.split("limit=")[1] ?? []);

test("400 symbols share two connections, keep to the limits, and one connection's loss leaves the other's alone", async () => {
  const symbols = symbolsOf(400);
  const server = await serve(symbols, { weightPerMinute: 6000 });
  const options = liveOptions();
  const feeds = symbols.map((symbol) => new Watched(binanceFeed({ ...server.feed, symbol, ...options })));
  await eventually(() => expect(server.streams).toBe(1200));
  await server.publish(2);
  await eventually(() => expect(feeds.every(({ status }) => status === "ready")).toBe(true));
  expect([server.connections, server.violations, options.errors]).toEqual([2, [], []]);
  expect(limitsAsked(server)).toEqual(symbols.map(() => "100"));
  server.drop(1);
  await eventually(() => expect([341, 59]).toContain(feeds.filter(({ status }) => status === "stale").length));
});

test("a gap, a bad message, an unknown name or a failing listener touches one symbol, and all replays exactly", async () => {
  const server = await serve(["CALM", "GAP", "BAD", "THROWS"]);
  const options = { ...liveOptions(), silenceMs: 2000 };
  const feedOf = (symbol: string) => binanceFeed({ ...server.feed, symbol, ...options });
  const [calm, twin, gap, bad, unknown] = ["CALM", "calm", "GAP", "BAD", "NONE"].map((one) => new Watched(feedOf(one)));
  const throws = new Listener().play(feedOf("THROWS"), () => {
    throw new Error("mine");
  });
  const failed = expect(throws).rejects.toThrow("mine");
  const watched = [calm, twin, gap, bad];
  const playUntil = (check: () => void) => eventually(() => server.publish(20).then(check));
  await playUntil(() => expect(watched.map(({ status }) => status)).toEqual(watched.map(() => "ready")));
  expect([server.connections, server.streams]).toEqual([1, 15]);

  // An interval can come while the feed runs.
  calm.listener.market.rowInterval = 1e7;
  server.spoil("GAP", "lost");
  server.spoil("BAD", "damaged");
  for (const { statuses } of [gap, bad]) await playUntil(() => expect(statuses.slice(-2)).toEqual(["gap", "ready"]));
  await eventually(() => expect(unknown.failure).toContain("Binance does not know the symbol NONE"));
  await eventually(() => expect(calm.lines.join()).toContain('"tick"'));
  await failed;
  for (const { statuses } of [calm, twin]) expect(statuses).not.toContain("gap");
  expect(server.requests.filter((url) => url.includes("symbol=CALM"))).toHaveLength(1);
  expect(options.errors).toEqual([expect.stringMatching(/^BAD: expected /)]);

  server.drop();
  await playUntil(() => expect([bad.statuses.includes("stale"), bad.status]).toEqual([true, "ready"]));
  const levels = ({ bids, asks }: Record<"bids" | "asks", unknown[][]>) =>
    [bids, asks].map((side) => side.flat().map(Number));
  const { bids, asks } = bad.listener.book;
  await eventually(() =>
    expect(levels({ bids: bids.levels, asks: asks.levels })).toEqual(
      levels(server.snapshot("BAD", 99) ?? expect.fail()),
    ),
  );
  options.stop();
  for (const feed of watched) {
    await feed.ended;
    const [live, replayed] = await feed.liveAndReplayed();
    expect(isDeepStrictEqual(replayed, live)).toBe(true);
  }
  await eventually(() => expect(server.connections).toBe(0));
});

test.each([
  ["waits for the next minute", 6000, 1],
  ["goes on, if the server states a higher limit", 60_000, 0],
])("when others have used the weight, the queue %s", async (_, weightPerMinute, minutes) => {
  const symbols = symbolsOf(12);
  let time = 59_000;
  const server = await serve(symbols, { weightPerMinute, clock: () => time });
  server.usedWeight = 5000;
  const options = liveOptions();
  const feeds = symbols.map((symbol) => new Watched(binanceFeed({ ...server.feed, symbol, ...options })));
  await eventually(() => expect(server.streams).toBe(36));
  await server.publish(2);
  await eventually(() => expect(server.requests.join()).toContain("exchangeInfo"));
  if (minutes) expect(limitsAsked(server).length).toBeLessThan(12);
  time += 60_000 * minutes;
  await eventually(() => expect(feeds.every(({ status }) => status === "ready")).toBe(true));
  expect([server.violations, options.errors]).toEqual([[], []]);
});

test("threads that know of each other only by the server's count stay within its limit", () => {
  const tiers = [
    [1000, 20],
    [500, 10],
    [100, 5],
    [50, 2],
  ] as const;
  const turns = fc.array(fc.tuple(fc.nat(15), fc.nat(40)), { minLength: 3000, maxLength: 3000 });
  fc.assert(
    fc.property(turns, fc.nat(59_999), (steps, skew) => {
      let now = 0;
      const budgets = range(16).map(() => new WeightBudget(2400, () => now));
      const used = new Map<number, number>();
      for (const [thread, millis] of steps) {
        now += millis;
        const budget = budgets[thread];
        const [, weight] = budget.choose(tiers, 10, 1);
        if (budget.delayFor(weight) > 0) continue;
        const minute = Math.floor((now + skew) / 60_000);
        used.set(minute, (used.get(minute) ?? 0) + weight);
        budget.begin(weight);
        budget.settle(weight, 1000 * Math.floor((now + skew) / 1000), used.get(minute));
      }
      expect(Math.max(...used.values())).toBeLessThanOrEqual(2400);
      expect(Math.max(...used.values())).toBeGreaterThan(1800);
    }),
    { seed: 1, numRuns: 10 },
  );
});

test("the table finds just its symbols, in either case", () => {
  const symbol = fc.stringMatching(/^[AB1_-]{1,4}$/);
  fc.assert(
    fc.property(fc.uniqueArray(symbol, { maxLength: 200, size: "max" }), symbol, (symbols, wanted) => {
      const bytes = Buffer.from(`"${wanted.toLowerCase()}@depth"`);
      const found = new SymbolTable(symbols.map((one) => ({ symbol: one }))).find(bytes, 1, bytes.length);
      expect(found?.symbol).toBe(symbols.find((one) => one === wanted));
    }),
    { seed: 1 },
  );
});

test("the backlog holds the last 50 messages whole, and shrinks after a burst", () => {
  const backlog = new Backlog();
  const message = new BinanceMessage();
  const sent: number[][] = [];
  const sizes = [...range(120).map((at) => (at * 37) % 200), ...range(9000).map((at) => at % 3)];
  for (const [at, size] of sizes.entries()) {
    const prices = range(size).map((level) => 1000 * at + level + 1);
    const levels = prices.map((price) => [`${price}`, "1"]);
    const half = size >> 1;
    const text = JSON.stringify({
      e: "depthUpdate",
      U: at + 1,
      u: at + 1,
      pu: at,
      b: levels.slice(0, half),
      a: levels.slice(half),
    });
    message.read(Buffer.from(text), 0, text.length);
    backlog.keep(message);
    sent.push(prices);
    if (at % 97 !== 96) continue;
    const listener = new Listener();
    expect(backlog.spans(at + 1 - 50, at + 1)).toBe(true);
    backlog.writeAfter(at + 1 - 50, listener.market.book);
    listener.endMessage();
    expect(listener.message.map(({ price }) => price)).toEqual(sent.slice(-50).flat());
  }
  expect([backlog.bytes, backlog.spans(0, sizes.length)]).toEqual([8192, false]);
});

test.each([
  [{ feed: { exchange: "binance" }, symbols: ["BTC/USDT"] }, 'looks like BTCUSDT, not "BTC/USDT"'],
  [{ feed: { exchange: "bybit", symbol: "BTCUSDT", venue: "usdm" } }, "spot, linear, inverse, not usdm"],
  [{ instruments: { x: { exchange: "kraken", symbol: "X/Y", streamUrl: "ws://127.0.0.1" } } }, "takes no streamUrl"],
  [{ feed: { exchange: "kraken" }, symbols: ["../x"] }, "expected a symbol"],
  [{ feed: { exchange: "okx" }, symbols: ["BTC/USDT:USDT-261225"] }, undefined],
])("a file's feed is checked: %j", (keys, fault) => {
  const message = PIPELINE.safeParse({ features: ["mid"], ...keys }).error?.issues[0].message;
  expect(message).toEqual(fault && expect.stringContaining(fault));
});

test("Binance's feed refuses the `feed` of another exchange", () => {
  const feed = { exchange: "bybit", symbol: "BTCUSDT" };
  expect(() => binanceFeed(feed)).toThrow("this is the feed of binance, not of bybit");
});
