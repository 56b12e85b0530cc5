import { copyFileSync, readdirSync, readFileSync, writeFileSync } from "node:fs";
import { basename, join } from "node:path";
import { buffer } from "node:stream/consumers";
import { gzipSync } from "node:zlib";
import { parquetWriteBuffer } from "hyparquet-writer";
import { describe, expect, test } from "vitest";
import { parseTime } from "../../src/data/time.ts";
import { readBytes } from "../../src/data/unpack.ts";
import { type DataOptions, loadPipeline, recordedFeed } from "../../src/market/index.ts";
import { scratchFile, scratchFolder } from "../support/scratch.ts";
import { describeShared } from "../support/shared.ts";
import { recording, ticksOf } from "./support.ts";

const nanos = (iso: string): bigint => BigInt(Date.parse(iso)) * 1_000_000n;
const read = (content: string | Uint8Array, options?: DataOptions, depth?: number) =>
  ticksOf(scratchFile("data", content), options, depth);
const pricesOf = async (ticks: ReturnType<typeof ticksOf>) => (await ticks).map(({ time, bids }) => [time, bids[0][0]]);

test.each([
  ["1706708700", 0],
  ["1706708700123", 123e6],
  ["1706708700123456789", 123456789],
  ["1706708700.5", 5e8],
  ["2024-01-31T13:45:00.000000007Z", 7],
  ["2024-01-31 10:15:00-03:30", 0],
  ["20240131 134500", 0],
  ["202401311345", 0],
  ["20240131134500123", 123e6],
  ["20240131 134500123", 123e6],
  ["20240131 134500 1234567", 123456700],
  ["20240131-13:45:00.123", 123e6],
  ["2024.01.31D13:45:00.000000007", 7],
  ["31-Jan-24 1:45 PM", 0],
  ["Jan 31, 2024 13:45", 0],
  ["31.01.2024 14:45:00.000 GMT+0100", 0],
])("reads the time %s", (text, nanos) =>
  expect(parseTime(text, { dateOrder: "day-first" })).toEqual({ seconds: 1706708700, nanos }),
);

describe("bars and tables", () => {
  const expected = [
    [nanos("2024-02-01T09:30Z"), 1.5],
    [nanos("2024-02-13T09:30Z"), 2.25],
  ];

  test.each<[string | Uint8Array, DataOptions?]>([
    ["Date,Close\n2024-02-01 09:30,1.5\n2024-02-13 09:30,2.25\n"],
    ["\ufeffMy export\r\n\r\nTime;Open;Last\r\n13.02.2024 09:30;1;2,25\r\n01.02.2024 09:30;1;1,5\r\n"],
    ["<DATE>\t<TIME>\t<CLOSE>\n2024.02.01\t09:30:00\t1.5\n2024.02.13\t09:30:00\t2.25"],
    ["20240201 093000;1;3;1;1.5;7;\n20240213 093000;1;3;1;2.25;7;\n"],
    ["Price,Close\nTicker,SPY\nDate,\n2024-02-01 09:30,1.5\n2024-02-13 09:30,2.25"],
    [gzipSync("time,close\n2/1/2024 4:30,1.5\n2/13/2024 4:30,2.25"), { timeZone: "America/New_York" }],
    ["1706779800,A,1.5\n1706779800,B,9\n1707816600000,A,2.25", { header: ["time", "symbol", "close"], symbol: "A" }],
  ])("reads layout %#", async (content, options) => expect(await pricesOf(read(content, options))).toEqual(expected));

  test.each<[string | Uint8Array, string]>([
    ["date,close\n01/02/2024,1\n02/02/2024,2", 'line 2: "01/02/2024" may have the day or the month first'],
    ["date,close\n2024-02-30,1", "line 2: there is no such time"],
    ["date,close\n2024-01-01,1\n2024-01-03,1\n2024-01-02,1", "line 4: 2024-01-02 is out of order"],
    ["date,close\n2024-01-01,1\n2024-01-02,abc", 'line 3: close is "abc"'],
    ["date,close,volume\n2024-01-01,1,1\n2024-01-02,1", "line 3: it has 2 columns, not 3"],
    ["date,close,volume\n2024-01-01,1,234.5,1\n2024-01-02,1,235.5,1", "line 2: it has 4 columns, not 3"],
    ["date,symbol,close\n2024-01-01,A,1\n2024-01-01,B,1", 'line 3: it holds both "A" and "B"'],
    ["date,open\n2024-01-01,1", "no column of prices"],
    ['date,close\n2024-01-01,1\n"2024', "is never closed"],
    ["", "no rows"],
    [gzipSync("date,close\n2024-01-01,1").subarray(0, -9), "damaged or cut short"],
  ])("refuses fault %#", (content, message) => expect(read(content)).rejects.toThrow(message));

  test("reads Parquet across row groups, with every digit of its times", async () => {
    const times = [1706708700123456789n, 1706708700123456790n, 1706708701000000000n];
    const bytes = parquetWriteBuffer({
      columnData: [
        { name: "at", data: times },
        { name: "alpha", data: [0.1, null, -3e-9] },
      ],
      schema: [
        { name: "root", num_children: 2 },
        {
          name: "at",
          type: "INT64",
          repetition_type: "REQUIRED",
          logical_type: { type: "TIMESTAMP", unit: "NANOS", isAdjustedToUTC: true },
        },
        { name: "alpha", type: "DOUBLE", repetition_type: "OPTIONAL" },
      ],
      rowGroupSize: 2,
    });
    const ticks = await ticksOf(scratchFile("table.parquet", new Uint8Array(bytes)), {}, 0, ["alpha"]);
    expect(ticks.map(({ time, columns }) => [time, ...columns])).toEqual([
      [times[0], 0.1],
      [times[1], Number.NaN],
      [times[2], -3e-9],
    ]);
  });

  test.each([
    [{ type: "TIMESTAMP", unit: "NANOS", isAdjustedToUTC: false }, "2024-01-31T14:30Z"],
    [{ type: "TIMESTAMP", unit: "NANOS", isAdjustedToUTC: true }, "2024-01-31T09:30Z"],
  ] as const)("the time zone applies only to Parquet times that have none: %j", async (logical_type, moment) => {
    const bytes = parquetWriteBuffer({
      columnData: [{ name: "at", data: [nanos("2024-01-31T09:30Z")] }],
      schema: [
        { name: "root", num_children: 1 },
        { name: "at", type: "INT64", repetition_type: "REQUIRED", logical_type },
      ],
    });
    const [{ time }] = await read(new Uint8Array(bytes), { timeZone: "America/New_York" }, 0);
    expect(time).toBe(nanos(moment));
  });

  test("a Parquet date begins at midnight in the time zone", async () => {
    const bytes = parquetWriteBuffer({
      columnData: [{ name: "day", data: [new Date("2024-01-31")] }],
      schema: [
        { name: "root", num_children: 1 },
        { name: "day", type: "INT32", repetition_type: "REQUIRED", converted_type: "DATE" },
      ],
    });
    const [{ time }] = await read(new Uint8Array(bytes), { timeZone: "America/New_York" }, 0);
    expect(time).toBe(nanos("2024-01-31T05:00Z"));
  });

  test.each([
    '{"arg":{"channel":"books"},"action":"snapshot","data":[{"asks":[],"bids":[]}]}',
    '{"channel":"spot.order_book_update","result":{"e":"depthUpdate","U":1,"u":2,"b":[],"a":[]}}',
  ])("does not take another exchange's message for one that it knows: %s", (message) =>
    expect(ticksOf(scratchFile("data", `1706693400000 ${message}\n`))).rejects.toThrow("of a known exchange"),
  );

  test("names a file that it cannot read", async () => {
    const messages = scratchFile("X_2024-01-31_0_1_message_1.csv", "1,1,1,1,1,1\n");
    await expect(ticksOf(`${messages}.gone`)).rejects.toThrow(`cannot read ${messages}.gone: ENOENT`);
    await expect(ticksOf(messages)).rejects.toThrow(
      /orderbook file must lie beside it, and .*_orderbook_1\.csv is missing/,
    );
    await expect(ticksOf(scratchFolder())).rejects.toThrow(/cannot read .*: it is a folder/);
  });
});

test("Tardis changes make one tick per message, and a new snapshot replaces the book", async () => {
  const rows = [
    "0,true,bid,9,1",
    "0,true,ask,11,1",
    "1,false,bid,10,2",
    "1,false,bid,9,0",
    "2,true,bid,5,1",
    "2,true,ask,6,1",
  ];
  const header = "exchange,symbol,local_timestamp,is_snapshot,side,price,amount";
  const ticks = await read([header, ...rows.map((row) => `x,Y,170000000000000${row}`)].join("\n"), {}, 3);
  expect(ticks.map(({ bids, asks }) => [...bids, ...asks].join(" "))).toEqual(["9,1 11,1", "10,2 11,1", "5,1 6,1"]);
});

test("Tardis's trades are merged with its book, day after day, and leave the book as it is", async () => {
  const file = (columns: string, ...rows: string[]) =>
    scratchFile(
      "tardis.csv",
      [`exchange,symbol,local_timestamp,${columns}`, ...rows.map((row) => `x,Y,170000000000000${row}`)].join("\n"),
    );
  const book = (...rows: string[]) => file("is_snapshot,side,price,amount", ...rows);
  const trades = (...rows: string[]) => file("side,price,amount", ...rows);
  const paths = [
    book("0,true,bid,9,1", "0,true,ask,11,1", "2,false,bid,10,2", "2,false,ask,11,3"),
    book("5,false,bid,10,0"),
    trades("1,buy,11,4", "2,sell,9,1"),
    trades("7,sell,9,2"),
  ];
  const ticks = await ticksOf(paths);
  expect(ticks.map(({ time, bids, asks, flow }) => `${(time / 1000n) % 10n} ${bids} ${asks} ${flow}`)).toEqual([
    "0 9,1 11,1 0",
    "1 9,1 11,1 4",
    "2 9,1 11,1 3",
    "2 10,2 11,3 3",
    "5 9,1 11,3 3",
    "7 9,1 11,3 1",
  ]);
  const broken = trades("1,buy,11,4", "3,up,9,1");
  await expect(ticksOf([paths[0], broken])).rejects.toThrow(new RegExp(`^${broken}: line 3: side is "up"`));
});

test.each(["", "000000000"])(
  "Databento CSV follows orders, and finds a lost one (prices end in '%s')",
  async (scale) => {
    const rows = [
      "R,N,,0,0,0",
      "A,B,9_,5,1,0",
      "A,A,11_,5,4294967297,128",
      "T,A,9_,2,0,0",
      "C,B,9_,2,1,128",
      "M,B,10_,1,1,128",
      "C,A,11_,1,7,128",
    ];
    const lines = rows.map((row) => `2024-01-01T00:00:00.000000001Z,1,${row.replace("_", scale)}`);
    const path = scratchFile(
      "mbo.csv",
      ["ts_recv,instrument_id,action,side,price,size,order_id,flags", ...lines].join("\n"),
    );
    const ticks = await ticksOf(path, {}, 2);
    expect(ticks.slice(0, 3).map(({ bids, asks, flow }) => [...bids, ...asks, flow].join(" "))).toEqual([
      "9,5 11,5 0",
      "9,3 11,5 -2",
      "10,1 11,5 -2",
    ]);
    const statuses: string[] = [];
    await (await loadPipeline({ features: ["mid"] }))
      .create()
      .run(recordedFeed([path]), ({ status }) => statuses.push(status));
    expect(statuses).toEqual(["ready", "ready", "ready", "gap"]);
  },
);

describeShared("real files", () => {
  test.each([
    ["bars/barchart_JPYUSD.csv", 519, "2018-03-12", 0.009397, "2020-03-11"],
    ["bars/bitstamp_BTCUSD_30m.csv", 1968, "2014-06-23T22:00Z", 586.54, "2014-08-03T23:00Z"],
    ["bars/cryptodatadownload_binance_BTCUSDT_1d.csv", 1625, "2017-08-18", 4285.08, "2022-01-27"],
    ["bars/dukascopy_EURUSD_1h.csv", 6225, "2017-01-01T23:00Z", 1.05227, "2017-12-29T22:00Z"],
    ["bars/ninjatrader_SPY_1m.csv", 17_577, "2011-03-01T09:01Z", 133.98, "2011-03-31T23:59Z"],
    ["bars/yahoo_SPY_1d.csv", 2519, "2007-12-31", 146.210007, "2017-12-29"],
  ])("%s", async (name, count, first, price, last) => {
    const prices = await pricesOf(ticksOf(recording(name)));
    expect([prices.length, prices[0], prices[count - 1][0]]).toEqual([count, [nanos(first), price], nanos(last)]);
  });

  test("each Tardis layout", async () => {
    const names = readdirSync(recording("tardis")).sort();
    const firsts = await Promise.all(
      names.map(async (name) => (await ticksOf(recording(`tardis/${name}`), {}, 30))[0]),
    );
    expect(firsts.map(({ time, asks, flow }) => [time, asks[0], asks.length, flow])).toEqual([
      [1598918403810979000n, [11657.08, 1.714], 25, 0],
      [1598918403810979000n, [11657.08, 1.714], 5, 0],
      [1583020803307160000n, [8531.5, Infinity], 1, -2152],
      [1585699200355684000n, [6421.5, 18640], 15, 0],
      [1588291201234268000n, [8629.3, 5494], 1, 0],
    ]);
  });

  const lobster = (part: string): string => recording(`lobster/MSFT_2012-06-21_34200000_37800000_${part}_50.csv`);

  test("LOBSTER's book, row for row", async () => {
    const ticks = await ticksOf(lobster("message"), {}, 50);
    const cells = ([price, size]: number[]): string => `${Math.round(price * 1e4)},${size}`;
    const rows = ticks.map(({ bids, asks }) => asks.map((ask, level) => `${cells(ask)},${cells(bids[level])}`).join());
    expect(rows).toEqual(readFileSync(lobster("orderbook"), "utf8").trim().split(/\r?\n/));
    expect(ticks[0].time).toBe(nanos("2012-06-21T09:59:59-04:00") + 954513652n);
  });

  test("a LOBSTER message that disagrees with its book is refused", async () => {
    const [messages, book] = ((folder) =>
      ["message", "orderbook"].map((part) => join(folder, basename(lobster(part)))))(scratchFolder());
    copyFileSync(lobster("orderbook"), book);
    writeFileSync(messages, readFileSync(lobster("message"), "utf8").replace(",3,46527655,200,", ",3,46527655,100,"));
    await expect(ticksOf(messages)).rejects.toThrow(
      "line 3: the messages give 3225 at 30.87, but the order-book file has 3125",
    );
  });

  test("DBN by order equals a plain reading with bigints and maps", async () => {
    const path = recording("databento/esh4-glbx-mdp3-20231225.mbo.dbn.zst");
    const bytes = await buffer(readBytes(path));
    const orders = new Map<bigint, { side: string; price: number; size: number }>();
    const times: bigint[] = [];
    for (let at = 8 + bytes.readUInt32LE(4); at < bytes.length; at += 56) {
      const [id, size] = [bytes.readBigUInt64LE(at + 16), bytes.readUInt32LE(at + 32)];
      const [action, side] = bytes.toString("latin1", at + 38, at + 40);
      const order = orders.get(id);
      if ("AM".includes(action)) orders.set(id, { side, size, price: Number(bytes.readBigInt64LE(at + 24)) / 1e9 });
      if (action === "C" && order) order.size -= size;
      if (bytes[at + 36] & 128) times.push(bytes.readBigUInt64LE(at + 40));
    }
    const ticks = await ticksOf(path, {}, 5);
    const bids = [...orders.values()].filter(({ side, size }) => side === "B" && size > 0);
    const prices = [...new Set(bids.map(({ price }) => price))].sort((a, b) => b - a).slice(0, 5);
    const sizeAt = (price: number): number => bids.reduce((sum, bid) => sum + (bid.price === price ? bid.size : 0), 0);
    expect(ticks.at(-1)?.bids).toEqual(prices.map((price) => [price, sizeAt(price)]));
    expect(ticks.map(({ time }) => time)).toEqual(times);
    await expect(read(bytes.subarray(0, 1000))).rejects.toThrow("cut short after record 14");
    await expect(read(readFileSync(path).subarray(0, 500_000))).rejects.toThrow("cut short");
  });

  test("DBN top of book", async () => {
    const ticks = await ticksOf(recording("databento/futures_mbp-1_2024-07-01T23-58_2024-07-02T00-02.dbn.zst"));
    expect(ticks).toHaveLength(2288);
    expect(ticks[0]).toMatchObject({ time: 1719878281218485389n, bids: [[5528.5, 29]], asks: [[5528.75, 6]], flow: 2 });
  });
});
