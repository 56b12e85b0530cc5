import { expect, test } from "vitest";
import { range } from "../../src/base/lists.ts";
import { EVENT_KINDS, EVENT_OFFSETS } from "../../src/market/events.ts";
import { decode, loadPipeline, type PipelineFile, STATUSES } from "../../src/market/index.ts";
import { forSeeds } from "../support/random.ts";
import { describeShared } from "../support/shared.ts";
import { book, columnEvents, type Event, encode, type Message, tableOf } from "./formulas/support.ts";
import { binanceLines, linesFeed } from "./support.ts";

const levels = (depth: number): string[] =>
  ["bid", "ask"].flatMap((side) => range(depth).flatMap((i) => [`${side}Price(${i + 1})`, `${side}Size(${i + 1})`]));

/** A message a millisecond. */
const inTurn = (...messages: (readonly Event[])[]): Message[] => messages.map((events, i) => [i, events]);
const statusesOf = async (file: PipelineFile, messages: readonly Message[]) =>
  (await tableOf(file, messages)).statuses.join(" ");

test("the ladder equals a plain book", () =>
  forSeeds(6, async (random) => {
    const [depth, span] = [4, random.pick([6, 100, 3000])];
    const sides = { bid: new Map<number, number>(), ask: new Map<number, number>() };
    const messages: Message[] = [[0, [["clear"]]]];
    const expected = new Map<number, number[]>();
    for (let row = 1; row < 8000; row++) {
      const side = random.pick(["bid", "ask"] as const);
      const price = (side === "bid" ? -1 : 1) * (random.int(0, span) + 0.25);
      const [before, size] = [sides[side].get(price) ?? 0, random.int(0, 3)];
      messages.push([row, [random.chance() ? [side, price, size] : [`${side}Change`, price, size - before]]]);
      if (size > 0) sides[side].set(price, size);
      else sides[side].delete(price);
      if (row % 20 > 0 || sides.bid.size < depth || sides.ask.size < depth) continue;
      const best = (ladder: Map<number, number>) => [...ladder].sort(([a], [b]) => Math.abs(a) - Math.abs(b));
      expected.set(
        row,
        [sides.bid, sides.ask].flatMap((ladder) => best(ladder).slice(0, depth).flat()),
      );
    }
    const { features } = await tableOf({ features: levels(depth) }, messages);
    expect(expected.size).toBeGreaterThan(100);
    expect([...expected.keys()].map((row) => features.map((column) => column[row]))).toEqual([...expected.values()]);
  }));

const THREE_BIDS: Event[] = [["clear"], ["bid", 10, 1], ["bid", 9, 1], ["bid", 8, 1], ["ask", 11, 1], ["ask", 12, 1]];

test("a quote hides better levels without removing them", async () => {
  const messages = inTurn(THREE_BIDS, [["bidQuote", 9, 7]], [["bid", 5, 1]]);
  const { features } = await tableOf({ features: ["bidPrice(1)", "bidSize(1)", "bidPrice(2)"] }, messages);
  expect(features).toEqual([
    [10, 9, 10],
    [1, 7, 1],
    [9, 8, 9],
  ]);
});

test("a cut-off snapshot is known only to its last level", async () => {
  const messages = inTurn([...THREE_BIDS, ["truncate"]], [["bid", 5, 1]], [["bid", 10, 0]], [["bid", 9, 0]]);
  expect(await statusesOf({ features: ["bidPrice(2)"] }, messages)).toBe("ready ready ready gap");
  const trusting = { features: ["bidPrice(2)"], trustBeyondSnapshot: true };
  expect(await statusesOf(trusting, messages)).toBe("ready ready ready ready");
});

test("a full ladder drops its worst levels, and never passes a later one off as the next", async () => {
  const prices = range(100).map((i) => 100 + i);
  const filled: Event[] = [["clear"], ["ask", 300, 1], ...prices.map((price): Event => ["bid", price, 1])];
  const removals = prices.toReversed().map((price): Event[] => [["bid", price, 0]]);
  const messages = inTurn(filled, removals[0], [["bid", 50, 1]], ...removals.slice(1));
  const { statuses, features } = await tableOf({ features: ["bidPrice(1)"], maxLevels: 16 }, messages);
  const known = statuses.indexOf("gap");
  expect(known).toBeGreaterThan(8);
  expect(features[0].slice(0, known)).toEqual([199, 198, ...range(known - 2).map((i) => 198 - i)]);
  expect(statuses.slice(known)).not.toContain("ready");
});

test("each instrument has its own status, and only what reads a bad one starts again", async () => {
  const file = { instruments: { a: {}, b: {} }, features: ["rollingSum(mid, 2)", "b.rollingSum(mid, 2)"] };
  const pipeline = (await loadPipeline(file)).create();
  const messages: Message[] = [
    [0, book(10)],
    [1, book(20), 1],
    [2, book(30), 1],
    [3, [["bid", 40, 1]], 1],
    [4, book(50), 1],
    [5, book(11)],
    [6, [["halt"]]],
  ];
  const rows = messages.map((message) => {
    const { status, features } = pipeline.process(encode([message]));
    return `${STATUSES[status[0]]}: ${pipeline.statusOf("a")} ${pipeline.statusOf("b")} ${features.join(" ")}`;
  });
  expect(rows).toEqual([
    "warming: ready warming NaN NaN",
    "warming: ready ready 20 NaN",
    "ready: ready ready 20 50",
    "crossed: ready crossed 20 NaN",
    "warming: ready ready 20 NaN",
    "ready: ready ready 21 100",
    "stale: stale ready NaN 100",
  ]);
});

test("an instrument that no feature reads spoils no row, and a silent one that is read does", async () => {
  const messages: Message[] = [[0, book(20), 1], ...[1, 8, 15].map((time): Message => [time, book(10)])];
  const file = { instruments: { a: {}, b: {} }, staleAfter: "10ms" };
  expect(await statusesOf({ ...file, features: ["mid"] }, messages)).toBe("warming ready ready ready");
  expect(await statusesOf({ ...file, features: ["mid - b.mid"] }, messages)).toBe("warming ready ready stale");
});

test("a time window that needs more rows than it has says so, and gives no wrong value", async () => {
  const millis = [...range(30), ...range(200).map(() => 30), ...range(40).map((i) => 31 + i)];
  const file = { features: ["rollingSum(column(x), 10ms)"], maxRows: 64 };
  const { statuses, features } = await tableOf(file, columnEvents([millis.map(() => 1)], millis));
  const runs = statuses.filter((status, i) => status !== statuses[i - 1]);
  expect(runs).toEqual(["warming", "ready", "overflow", "ready"]);
  const ready = range(millis.length).filter((row) => statuses[row] === "ready");
  const counts = ready.map((row) => millis.slice(0, row + 1).filter((time) => time > millis[row] - 10).length);
  expect(ready.map((row) => features[0][row])).toEqual(counts);
  expect(Math.max(...counts)).toBeGreaterThanOrEqual(64);
});

test.each<[string, (event: DataView) => void]>([
  ["an unknown kind", (event) => event.setUint8(EVENT_OFFSETS.kind, 200)],
  ["an unknown instrument", (event) => event.setUint16(EVENT_OFFSETS.instrument, 9, true)],
  ["a price that is no number", (event) => event.setFloat64(EVENT_OFFSETS.price, Number.NaN, true)],
  ["a size that is no number", (event) => event.setFloat64(EVENT_OFFSETS.size, Number.NaN, true)],
  [
    "a trade of negative size",
    (event) => {
      event.setUint8(EVENT_OFFSETS.kind, EVENT_KINDS.buy);
      event.setFloat64(EVENT_OFFSETS.size, -1, true);
    },
  ],
  ["a time long past", (event) => event.setBigInt64(EVENT_OFFSETS.time, 5n, true)],
  [
    "an unknown column",
    (event) => {
      event.setUint8(EVENT_OFFSETS.kind, EVENT_KINDS.column);
      event.setUint16(EVENT_OFFSETS.column, 60_000, true);
    },
  ],
])("an event with %s is refused, and the pipeline goes on as it was", async (_, spoil) => {
  const pipeline = (await loadPipeline({ features: ["mid", "bidSize(1)"] })).create();
  pipeline.process(encode([[0, book(100, 5)]]));
  const bad = encode([[1, [["bid", 99, 2]]]]);
  spoil(new DataView(bad.buffer));
  expect(() => pipeline.process(bad)).toThrow(/an event|a level/);
  expect(pipeline.process(encode([[2, [["confirm"]]]])).features.join()).toBe("100,5");
});

test("bytes that are not whole events are refused", async () => {
  const pipeline = (await loadPipeline({ features: ["mid"] })).create();
  expect(() => pipeline.process(new Uint8Array(33))).toThrow(/32/);
});

describeShared("one lost depth message", () => {
  async function withAndWithout(features: string[]) {
    const lines = binanceLines("spot_ethusdt_20240808").slice(0, 12_000);
    const lost = lines.findIndex((line, i) => i > 3000 && line.includes("depthUpdate"));
    const plan = await loadPipeline({ features });
    const [whole, holed] = await Promise.all(
      [lines, lines.toSpliced(lost, 1)].map(async (some) => {
        const table = plan.create().process(await decode(plan, linesFeed(some)));
        return { statuses: new Set(table.status.slice(-6000)), values: table.features[0].slice(-6000) };
      }),
    );
    expect([...whole.statuses].map((status) => STATUSES[status])).toEqual(["ready"]);
    return { whole, holed };
  }

  test("does not blind features of the best quotes", async () => {
    const { whole, holed } = await withAndWithout(["mid", "return(100ms)", "tradeFlow(100ms)"]);
    expect(holed.statuses).toEqual(whole.statuses);
    // Now and then a depth message is ahead of the quotes.
    expect(holed.values.filter((mid, row) => mid === whole.values[row]).length).toBeGreaterThan(5900);
  });

  test("blinds deeper ones", async () => {
    const { holed } = await withAndWithout(["imbalance(5)"]);
    expect(holed.statuses).toEqual(new Set([STATUSES.indexOf("gap")]));
    expect(holed.values.every(Number.isNaN)).toBe(true);
  });
});
