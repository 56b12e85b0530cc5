import fc from "fast-check";
import { zipSync } from "fflate";
import { expect, test } from "vitest";
import { playRecordings } from "../../src/market/feeds/recording.ts";
import { type DataOptions, recordedFeed } from "../../src/market/index.ts";
import { scratchFile } from "../support/scratch.ts";
import { Listener, messagesOf, ticksOf } from "./support.ts";

const T = 1706693400000;
/** Such as "9x1 8x2". */
const levels = (text: string) => (text ? text.split(" ").map((level) => level.split("x")) : []);
const book = (depth: number, type: string, u: number, seq: number, bids: string, asks: string, s = "ABCUSDT") => ({
  topic: `orderbook.${depth}.${s}`,
  type,
  ts: T + seq,
  data: { s, b: levels(bids), a: levels(asks), u, seq },
  cts: T,
});
const trade = (S: string, v: string, more = {}) => ({ T, s: "ABCUSDT", S, v, p: "10.5", i: "a-1", BT: false, ...more });
const trades = (...data: object[]) => ({ topic: "publicTrade.ABCUSDT", type: "snapshot", ts: T + 50, data });
const textOf = (messages: readonly object[]) => messages.map((message) => JSON.stringify(message)).join("\n");
const fileOf = (...messages: object[]) => scratchFile("data.jsonl", textOf(messages));
const SNAPSHOT = book(50, "snapshot", 7, 10, "9x1 8x2", "11x3");

const shown = ({ book }: Listener) =>
  book.broken
    ? "gap"
    : Object.values(book.top(2))
        .flat()
        .map((level) => level.join("x"))
        .join(" ");
const booksOf = (path: string, options?: DataOptions) => new Listener(2).play(recordedFeed([path], options), shown);

test.each<[string, object[], string[]]>([
  ["the next delta", [book(50, "delta", 8, 11, "9x0 8.5x4", "")], ["8.5x4 8x2 11x3"]],
  ["a repeated delta", [book(50, "delta", 7, 10, "9x0", "")], []],
  [
    "a lost delta, until a snapshot",
    [book(50, "delta", 9, 11, "", ""), book(50, "delta", 10, 12, "", ""), book(50, "snapshot", 30, 13, "7x1", "8x1")],
    ["gap", "gap", "7x1 8x1"],
  ],
  ["a restart", [book(50, "delta", 1, 11, "7x1", "8x1"), book(50, "delta", 2, 12, "7x2", "")], ["7x1 8x1", "7x2 8x1"]],
  ["a restart that was missed", [book(50, "delta", 2, 11, "7x1", "")], ["gap"]],
  ["a slower topic", [book(200, "snapshot", 3, 11, "1x1", "2x1"), book(200, "delta", 4, 12, "1x2", "")], []],
  [
    "a best level that is ahead, until the levels pass it",
    [
      book(1, "snapshot", 90, 12, "10x5", "11x3"),
      book(50, "delta", 8, 11, "9x6", ""),
      book(50, "delta", 9, 13, "9x7", ""),
    ],
    ["10x5 9x1 11x3", "10x5 9x6 11x3", "9x7 8x2 11x3"],
  ],
  ["a best level that is behind", [book(1, "snapshot", 90, 9, "10x5", "11x3")], ["9x1 8x2 11x3"]],
  [
    "deltas of the best level",
    [book(1, "snapshot", 90, 11, "10x5", "11x3"), book(1, "delta", 91, 12, "9.5x1 10x0", "")],
    ["10x5 9x1 11x3", "9.5x1 9x1 11x3"],
  ],
  [
    "other topics and answers",
    [
      { success: true, conn_id: "c", op: "ping" },
      { topic: "allLiquidation.XYZ", ts: T, data: [trade("Buy", "1", { s: "XYZ" })] },
      { ...SNAPSHOT, topic: "orderbook.rpi.ABCUSDT", data: { b: [["1", "2", "3"]] } },
    ],
    [],
  ],
])("after a snapshot, %s", async (_, messages, books) =>
  expect(await booksOf(fileOf(SNAPSHOT, ...messages))).toEqual(["9x1 8x2 11x3", ...books]),
);

test("deltas before any snapshot are a gap", async () =>
  expect(await booksOf(fileOf(book(50, "delta", 6, 9, "5x1", "6x1"), SNAPSHOT))).toEqual(["gap", "9x1 8x2 11x3"]));

test("trades have their side, and block trades do not count", async () => {
  const path = fileOf(trades(trade("Buy", "2"), trade("Buy", "900", { BT: true }), trade("Sell", "0.5")));
  expect(await messagesOf(recordedFeed([path]))).toEqual(["buy 10.5x2, sell 10.5x0.5"]);
});

test("the archive plays at Bybit's times, and a recording at its own", async () => {
  const archive = scratchFile("ob500.data.zip", zipSync({ "ob500.data": Buffer.from(textOf([SNAPSHOT])) }));
  const recording = scratchFile(
    "data.txt",
    `${T}123456 {"success":true,"conn_id":"c"}\n${T + 20}000007 ${textOf([SNAPSHOT])}`,
  );
  const times = [...(await ticksOf(archive)), ...(await ticksOf(recording))].map(({ time }) => time);
  expect(times).toEqual([BigInt(`${T + 10}000000`), BigInt(`${T + 20}000007`)]);
});

test("the order of keys and the spaces between them do not matter", async () => {
  const reversed = (_: string, value: unknown) =>
    value?.constructor === Object ? Object.fromEntries(Object.entries(value).reverse()) : value;
  const messages = [SNAPSHOT, trades(trade("Sell", "3"), trade("Buy", "1"))];
  const respelled = messages.map((message) => JSON.stringify(message, reversed).replace(/[:,]/g, "$& ")).join("\r\n");
  expect(await ticksOf(scratchFile("data.jsonl", respelled))).toEqual(await ticksOf(fileOf(...messages)));
});

test("data.symbol chooses among several", async () => {
  const path = fileOf(SNAPSHOT, book(50, "snapshot", 7, 11, "1x1", "2x1", "BTCUSD"), trades(trade("Buy", "1")));
  const listener = new Listener(2);
  expect(await listener.play(recordedFeed([path], { symbol: "BTCUSD" }), shown)).toEqual(["1x1 2x1"]);
  expect(listener.market.contractValue).toBe(1);
  await expect(booksOf(path)).rejects.toThrow('line 2: it holds both "ABCUSDT" and "BTCUSD"');
  await expect(booksOf(path, { symbol: "X" })).rejects.toThrow('data.symbol, "X"');
});

test.each([
  [textOf([SNAPSHOT]).slice(0, -20), "cut short"],
  [textOf([{ ...SNAPSHOT, type: undefined }]), "lacks one of type"],
  [textOf([{ ...SNAPSHOT, ts: undefined }]), "lacks its time"],
  [textOf([{ ...SNAPSHOT, ts: T / 1e3 }]), "in milliseconds"],
  [textOf([trades(trade("Hold", "1"))]), "expected Buy or Sell"],
  [textOf([trades(trade("Buy", "1", { p: undefined }))]), "lacks one of S, p and v"],
  [textOf([{ topic: "tickers.ABCUSDT", data: {} }]), "no message has the topic"],
])("refuses %s", (text, message) => expect(booksOf(scratchFile("data.jsonl", text))).rejects.toThrow(message));

test("the best levels stay known as the price wanders, also when a second decoder takes over", () => {
  const windows = fc.array(fc.tuple(fc.integer({ min: 20, max: 30 }), fc.integer({ min: 1, max: 3 })), {
    minLength: 2,
  });
  const property = fc.asyncProperty(windows, async (steps) => {
    const sides = steps.map(([mid, size]) => [-1, 1].map((sign) => [1, 2].map((far) => `${mid + sign * far}x${size}`)));
    const messages = sides.map((now, i) => {
      const [bids, asks] = now.map((side, s) => {
        const priceOf = (level: string) => level.split("x")[0];
        const gone = (sides[i - 1]?.[s] ?? []).map(priceOf).filter((price) => !side.map(priceOf).includes(price));
        return [...side, ...gone.map((price) => `${price}x0`)].join(" ");
      });
      return book(2, i === 0 ? "snapshot" : "delta", 5 + i, i, bids, asks);
    });
    const seen = await new Listener(2).play(
      async (market, onTick) => {
        const after = await playRecordings([fileOf(messages[0])], {}, market, onTick, {});
        await playRecordings([fileOf(...messages.slice(1))], {}, market, onTick, { after });
      },
      (listener) => listener.book.knows(2) && shown(listener),
    );
    expect(seen).toEqual(sides.map((now) => now.flat().join(" ")));
  });
  return fc.assert(property, { seed: 1, numRuns: 20 });
});
