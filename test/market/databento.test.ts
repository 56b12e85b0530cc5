import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { Readable } from "node:stream";
import { expect, test } from "vitest";
import { DbnReader } from "../../src/market/feeds/databento/dbn.ts";
import { DatabentoDecoder } from "../../src/market/feeds/databento/records.ts";
import { type DataOptions, loadPipeline, recordedFeed } from "../../src/market/index.ts";
import { forSeeds } from "../support/random.ts";
import { scratchFile } from "../support/scratch.ts";
import { describeShared, SHARED } from "../support/shared.ts";
import { Listener, messagesOf, ticksOf } from "./support.ts";

const START = 1_717_372_800;
const DAY = 86_400;
const time = (seconds: number): string => `${START + seconds}000000000`;
const csv = (header: string, ...rows: (readonly [number, string])[]): string =>
  scratchFile("data.csv", [header, ...rows.map(([seconds, row]) => `${time(seconds)},${row}`)].join("\n"));
const ORDERS = "ts_recv,rtype,publisher_id,instrument_id,action,side,price,size,order_id,flags";
const QUOTES = "ts_recv,rtype,publisher_id,instrument_id,bid_px_00,ask_px_00,bid_sz_00,ask_sz_00,symbol";
const BARS = "ts_event,rtype,publisher_id,instrument_id,open,high,low,close,volume,symbol";

/** Each tick's mid if it is ready, and else its status. */
async function midsOf(paths: string | string[], data: DataOptions = {}, features = ["mid"]) {
  const pipeline = (await loadPipeline({ features, staleAfter: "100h" })).create();
  const mids: (number | string)[] = [];
  await pipeline.run(recordedFeed([paths].flat(), data), ({ status }) => {
    mids.push(status === "ready" ? Number(pipeline.features.row[0].toFixed(6)) : status);
  });
  return mids;
}

test("the orders of several venues, with the same ids, add up to one book", () =>
  forSeeds(10, async (random) => {
    const orders = new Map<string, { side: string; price: number; size: number }>();
    const started = new Set<number>();
    const rows: [number, string][] = [];
    const sums = (side: string, sign: number): number[][] => {
      const own = [...orders.values()].filter((order) => order.side === side);
      const prices = [...new Set(own.map(({ price }) => price))].sort((a, b) => sign * (b - a));
      return prices.map((at) => [at, own.reduce((sum, { price, size }) => sum + (price === at ? size : 0), 0)]);
    };
    const expected = Array.from({ length: 80 }, (_, i) => {
      const venue = i < 20 ? 1 : random.int(1, 3);
      const id = random.int(1, 8);
      const old = orders.get(`${venue} ${id}`);
      const side = random.pick(["A", "B"]);
      const order = { side, price: (side === "A" ? 10.5 : 0.5) + random.int(1, 4), size: random.int(1, 9) };
      let row = `A,${side},${order.price},${order.size}`;
      if (!started.has(venue) || random.int(0, 30) === 0) {
        started.add(venue);
        for (const key of orders.keys()) if (key.startsWith(`${venue} `)) orders.delete(key);
        row = "R,N,,0";
      } else if (old) {
        orders.delete(`${venue} ${id}`);
        row = `C,${old.side},${old.price},${old.size}`;
      } else {
        orders.set(`${venue} ${id}`, order);
      }
      rows.push([i, `160,${venue},7,${row},${id},128`]);
      return { bids: sums("B", 1), asks: sums("A", -1) };
    });
    expect(await ticksOf(csv(ORDERS, ...rows), {}, 5)).toMatchObject(expected);
  }));

test("a sum of venues is known only as deep as each of them is, and not without each one's snapshot", async () => {
  const quotes = csv(QUOTES, [0, "1,39,7,100,102,1,1,X"], [1, "1,41,7,99,103,1,1,X"]);
  expect(await midsOf(quotes, {}, ["imbalance(2)"])).toEqual(["gap", "gap"]);
  const rows = [
    "39,7,R,N,,0,0,0",
    "39,7,A,B,9,1,1,0",
    "39,7,A,A,11,1,2,128",
    "40,7,A,B,10,1,1,128",
    "40,7,R,N,,0,0,128",
  ];
  expect(await midsOf(csv(ORDERS, ...rows.map((row, i) => [i, `160,${row}`] as const)))).toEqual([10, "gap", 10]);
});

test("consolidated quotes are one book, whichever venue a record names", async () => {
  expect(await midsOf(csv(QUOTES, [0, "177,39,7,100,102,1,1,X"], [1, "177,41,7,98,100,1,1,X"]))).toEqual([101, 99]);
});

test("sampled quotes make one tick for all venues, and hold until the next", async () => {
  const path = csv(
    QUOTES,
    [60, "196,39,7,100,104,1,1,X"],
    [60, "196,41,7,99,102,1,1,X"],
    [120, "196,41,7,99,105,1,1,X"],
  );
  expect(await midsOf(path)).toEqual([101, 102]);
});

test.each([
  [32, 1],
  [33, 60],
  [34, 3600],
  [35, DAY],
])("a bar of rtype %i is known after %i s, and is the sum of its venues'", async (rtype, seconds) => {
  const path = csv(BARS, [0, `${rtype},39,7,2,9,2,5.5,10,X`], [0, `${rtype},41,7,3,6,1,4,1,X`]);
  expect(await ticksOf(path, {}, 1, ["high", "low", "Volume", "open"])).toMatchObject([
    { time: BigInt(time(seconds)), columns: [9, 1, 11, 2] },
  ]);
  expect(await midsOf(path)).toEqual([5.5]);
});

test("a bar takes an event for its price and for each column that changed", async () => {
  const path = csv(
    BARS,
    [0, "33,1,5,1,3,1,2.5,7,ES.c.0"],
    [60, "33,1,5,1,3,1,2,8,ES.c.0"],
    [120, "33,1,6,1,3,1,4,8,ES.c.0"],
  );
  expect(await messagesOf(recordedFeed([path]), new Listener(1, ["high", "volume"]))).toEqual([
    "period 60000000000x0, price 2.5x0, column 3x0, column 7x0",
    "price 2x0, column 8x0",
    "break",
    "period 60000000000x0, price 4x0, column 3x0, column 8x0",
  ]);
});

test("a trade has its price and its aggressor, if it has one", async () => {
  const path = csv("ts_recv,rtype,action,side,price,size", [0, "0,T,A,9.5,2"], [1, "0,T,N,9.75,3"]);
  expect(await messagesOf(recordedFeed([path]))).toEqual(["sell 9.5x2, price 9.5x0", "trade 9.75x3, price 9.75x0"]);
});

test("a roll is a break in bars too, and so is a file of another contract; a stock's new id is not", async () => {
  const bar = (day: number, id: number, symbol: string) => [day * DAY, `35,1,${id},1,1,1,${id}.5,1,${symbol}`] as const;
  expect(await midsOf(csv(BARS, bar(0, 5, "ES.c.0"), bar(1, 9, "ES.c.0")))).toEqual([5.5, "gap", 9.5]);
  expect(await midsOf([csv(BARS, bar(0, 5, "ESM4")), csv(BARS, bar(1, 9, "ESU4"))])).toEqual([5.5, "gap", 9.5]);
  expect(await midsOf([csv(BARS, bar(0, 5, "AAPL")), csv(BARS, bar(1, 9, "AAPL"))])).toEqual([5.5, 9.5]);
});

test.each([
  ["100000", "300000", 0.0002],
  ["6500000", "6501000", 0.0065005],
  ["-250000000", "750000000", 0.25],
  ["5300", "5302", 5301],
  ["2000000.000000000", "2000002.000000000", 2_000_001],
])("tells raw prices from plain ones: %s and %s", async (bid, ask, mid) => {
  const [{ bids, asks }] = await ticksOf(csv(QUOTES, [0, `1,2,7,${bid},${ask},1,1,X`]));
  expect((bids[0][0] + asks[0][0]) / 2).toBeCloseTo(mid, 12);
});

test.each<[string, [number, string][], DataOptions, string]>([
  [
    QUOTES,
    [
      [0, "1,2,7,1,2,1,1,A"],
      [1, "1,2,8,1,2,1,1,B"],
    ],
    {},
    'line 3: it holds both "A" and "B"',
  ],
  [QUOTES, [[0, "1,2,7,1,2,1,1,A"]], { symbol: "C" }, 'data.symbol is "C", but it holds only A'],
  [
    QUOTES,
    [
      [0, "1,2,7,1,2,1,1,A"],
      [1, "195,2,7,1,2,1,1,A"],
    ],
    {},
    "it mixes mbp-1 with bbo-1s",
  ],
  [
    QUOTES,
    [
      [0, "1,2,7,1,2,1,1,"],
      [1, "1,2,8,1,2,1,1,"],
      [DAY, "1,2,7,1,2,1,1,"],
    ],
    { symbol: "7" },
    "another instrument's",
  ],
  ["ts_recv,rtype,instrument_id,price", [[0, "24,7,100"]], {}, "it holds no orders, quotes, trades or bars"],
])("refuses fault %#", (header, rows, options, message) =>
  expect(ticksOf(csv(header, ...rows), options)).rejects.toThrow(message),
);

describeShared("reported files", () => {
  const other = (name: string): string => join(SHARED, "reports/other", `databento_${name}`);

  test.each(["mbp10_with_order_id", "databento_bars", "binance_partial_depth"])("%s", async (name) => {
    const folder = join(SHARED, "reports/market", name);
    const path = join(folder, readdirSync(folder).find((file) => file.startsWith("data.")) ?? "");
    const times = (await ticksOf(path)).map(({ time }) => time);
    const rows = (await midsOf(path)).map((mid, i) => [times[i], mid]);
    const expected = readFileSync(join(folder, "expected.csv"), "utf8").trim().split("\n").slice(1);
    expect(rows).toEqual(expected.map((line) => line.split(",")).map(([at, mid]) => [BigInt(at), Number(mid)]));
  });

  const sampled = [190.01, 190.01, 191.01, 192.01];
  test.each<[string, (number | string)[], DataOptions?]>([
    ["publishers/mbp1.dbn", [100.01, 100.01, 100.01, 100.01]],
    ["publishers/mbo.dbn", ["non-finite", "non-finite", 100.01, 100.01, 100.01]],
    ["ids/one-stock-two-days.dbn", [190.01, 191.01]],
    ["ids/two-days.dbn", [190.01, 191.01], { symbol: "AAPL" }],
    ["ids/two-days.dbn", [190.01, 191.01], { symbol: "7" }],
    ["ids/two-days.dbn", [17.01, 17.11], { symbol: "AAL" }],
    ["ids/roll.csv", [5300.125, 5300.125, 5300.125, "gap", 5365.125]],
    ["bbo/bbo.dbn", sampled],
    ["bbo/raw.csv", sampled],
    ["bbo/pretty.csv", sampled],
    ["raw_prices/stub-first.csv", ["non-finite", "non-finite", "non-finite", 190.01]],
    ["raw_prices/stub-first.dbn", ["non-finite", "non-finite", "non-finite", 190.01]],
    ["raw_prices/ohlcv.csv", [190, 190.1, 190.2]],
  ])("%s gives %j", async (name, mids, options) => expect(await midsOf(other(name), options)).toEqual(mids));

  test("two stocks are not merged", () =>
    expect(midsOf(other("ids/two-days.dbn"))).rejects.toThrow('it holds both "AAPL" and "AAL"'));

  test("DBN may come in pieces of any size", async () => {
    const bytes = [...readFileSync(other("ids/two-days.dbn"))].map((byte) => Buffer.of(byte));
    const { market } = new Listener();
    const times: number[] = [];
    await new DbnReader(new DatabentoDecoder(market), "AAL").play(Readable.from(bytes), () =>
      times.push(market.seconds),
    );
    expect(times).toEqual([1717421401, 1717507801]);
  });
});
