import { readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { BinanceMessage, FIELD } from "../../src/market/feeds/binance/message.ts";
import { loadPipeline, recordedFeed, type Status } from "../../src/market/index.ts";
import { forSeeds } from "../support/random.ts";
import { describeShared, SHARED } from "../support/shared.ts";
import { binanceLines, bookAfter, Listener, linesFeed, messagesOf, recording, ticksOf } from "./support.ts";

const at = (millis: number, message: object): string => `${1_700_000_000_000 + millis} ${JSON.stringify(message)}`;
const snapshot = (id: number) => ({
  lastUpdateId: id,
  bids: [
    ["9", "1"],
    ["8", "1"],
  ],
  asks: [
    ["11", "1"],
    ["12", "1"],
  ],
});
const depth = (U: number, u: number, b: string[][] = []) => ({ e: "depthUpdate", s: "X", U, u, b, a: [] });
const quote = (u: number, b: string) => ({ u, s: "X", b, B: "2", a: "11", A: "1" });
const trade = { e: "trade", s: "X", p: "9", q: "1", m: true };

async function statusesOf(lines: readonly string[], feature = "imbalance(2)"): Promise<Status[]> {
  const statuses: Status[] = [];
  await (await loadPipeline({ features: [feature] }))
    .create()
    .run(linesFeed(lines), ({ status }) => statuses.push(status));
  return statuses;
}
const inTurn = (...messages: object[]): string[] => messages.map((message, i) => at(i, message));

test("numbers come out exactly as Number gives them", () =>
  forSeeds(500, (random) => {
    const digits = (count: number) => Array.from({ length: count }, () => random.int(0, 9)).join("");
    const text = `${digits(random.int(1, 14))}.${digits(random.int(1, 10))}`;
    const bytes = Buffer.from(JSON.stringify(quote(1, text), null, random.pick([0, 1])).replaceAll("\n", " "));
    const message = new BinanceMessage();
    expect(message.read(bytes, 0, bytes.length)).toBe("quote");
    expect(message.fields[FIELD.b]).toBe(Number(text));
  }));

/** What the decoder would read of a message, or why it is refused. */
function reading(message: BinanceMessage, text: string, amongOthers: boolean) {
  const margin = amongOthers ? "\n".padEnd(100, "7") : "";
  const bytes = Buffer.from(margin + text + margin);
  try {
    const kind = message.read(bytes, margin.length, bytes.length - margin.length);
    const { fields, levels, bidsStart, bidsEnd, asksStart, asksEnd } = message;
    return {
      kind,
      fields: Object.values(FIELD).map((slot) => message.has(slot) && fields[slot]),
      levels: kind === "depth" && [[...levels.slice(bidsStart, bidsEnd)], [...levels.slice(asksStart, asksEnd)]],
      buyerIsMaker: kind === "trade" && message.buyerIsMaker,
    };
  } catch (error) {
    return String(error);
  }
}

test("a remembered layout reads a message, whole or damaged, just as the full parser does", () =>
  forSeeds(300, (random) => {
    const digits = (most: number) => Array.from({ length: random.int(1, most) }, () => random.int(0, 9)).join("");
    const decimal = () => (random.chance() ? `${digits(9)}.${digits(random.pick([2, 9, 25]))}` : digits(18));
    const id = () => Number(digits(13));
    const side = () => Array.from({ length: random.int(0, 3) }, () => [decimal(), decimal()]);
    const make = random.pick<() => object>([
      () => ({ u: id(), s: "X", b: decimal(), B: decimal(), a: decimal(), A: decimal() }),
      () => ({
        e: "trade",
        E: id(),
        s: "X",
        t: id(),
        p: decimal(),
        q: decimal(),
        T: id(),
        m: random.chance(),
        M: true,
      }),
      () => ({ e: "depthUpdate", E: id(), s: "X", U: id(), u: id(), b: side(), a: side() }),
    ]);
    const text = () => JSON.stringify({ stream: "x@any", data: make() });
    const first = text();
    const [quick, full] = [new BinanceMessage(), new BinanceMessage()];
    reading(quick, first, false);
    // It uses up its tries on layouts that no later message has.
    for (let tries = 0; tries < 40; tries++) reading(full, first + " ".repeat(tries + 2), false);
    for (let i = 0; i < 20; i++) {
      const whole = text();
      const at = random.int(0, whole.length - 1);
      const damage = random.pick(["", ...'0.-e"[],:/ é']);
      const next = random.pick([
        whole,
        whole.slice(0, at),
        whole.slice(0, at) + damage + whole.slice(at + random.int(0, 1)),
      ]);
      const amongOthers = random.chance();
      expect(reading(quick, next, amongOthers), next).toEqual(reading(full, next, amongOthers));
    }
  }));

test("a quote takes an event for each side that changed, and is repeated after depth that it is ahead of", async () => {
  const lines = inTurn(
    quote(1, "9"),
    snapshot(5),
    quote(4, "8"),
    quote(7, "10"),
    quote(8, "10.5"),
    depth(6, 7, [["10", "2"]]),
    depth(8, 8, [["10.5", "2"]]),
    quote(9, "10"),
    depth(10, 10),
  );
  expect(await messagesOf(linesFeed(lines))).toEqual([
    "bidQuote 9x2, askQuote 11x1",
    "clear, bid 8x1, bid 9x1, ask 12x1, ask 11x1, truncate",
    "outdated bidQuote 8x2, outdated askQuote 11x1",
    "bidQuote 10x2, askQuote 11x1",
    "bidQuote 10.5x2",
    "bid 10x2, bidQuote 10.5x2, askQuote 11x1",
    "bid 10.5x2",
    "bidQuote 10x2, askQuote 11x1",
    "gap, confirm",
  ]);
});

test("a late snapshot is brought up to date from the latest 32,768 changes, and dropped if it is older", async () => {
  const changes = Array.from({ length: 40 }, (_, i) =>
    depth(i + 1, i + 1, ladder(1, 0.001, 999).concat([["5", `${i + 1}`]])),
  );
  const lines = inTurn(...changes, snapshot(7), snapshot(8));
  const sizes = await new Listener().play(linesFeed(lines), ({ book }) => book.started && book.top(3).bids[2]);
  expect(sizes.slice(40)).toEqual([[5, 40]]);
});

test("a message that is cut anywhere is refused, with its line", async () => {
  const whole = at(1, {
    stream: "x@depth",
    data: depth(6, 6, [
      ["9.5", "1"],
      ["9", "2"],
    ]),
  });
  for (let length = 1; length < whole.length; length++) {
    await expect(statusesOf([at(0, snapshot(5)), whole.slice(0, length), whole])).rejects.toThrow(/^line 2: /);
  }
});

test.each([
  [inTurn(quote(1, "9"), { ...quote(2, "9"), s: "Y" }), "line 2: this message is about Y, not X"],
  [inTurn(quote(1, "9,5")), "line 1: expected a number, but found 9,5"],
  [[at(0, trade).replace("true", "tru")], "line 1: expected true or false"],
  [inTurn({ e: "trade", p: "1" }), "line 1: this trade message lacks"],
  [[at(5000, quote(1, "9")), at(0, quote(2, "9"))], "line 2: the time goes back by 5 s"],
])("refuses bad input %#", (lines, message) => expect(statusesOf(lines)).rejects.toThrow(message));

test("a lost depth message is a gap until a snapshot that is new enough", async () => {
  const lines = inTurn(
    depth(4, 5),
    snapshot(4),
    depth(7, 8),
    quote(9, "9"),
    snapshot(5),
    depth(9, 9),
    snapshot(7),
    depth(10, 10),
  );
  expect(await statusesOf(lines)).toEqual(["warming", "ready", "gap", "gap", "gap", "ready", "ready"]);
});

const ladder = (best: number, step: number, count: number) =>
  Array.from({ length: count }, (_, level) => [String(best + step * level), "1"]);
const futuresPartial = (u: number, bid: number, bids = 5) => ({
  ...depth(u, u),
  pu: u - 1,
  b: ladder(bid, -1, bids),
  a: ladder(101, 1, 5),
});
const spotPartial = (lastUpdateId: number, bid: number, symbol = "x") => ({
  stream: `${symbol}@depth5@100ms`,
  data: { lastUpdateId, bids: ladder(bid, -1, 5), asks: ladder(101, 1, 5) },
});
function bidsOf(depth: number, ...messages: object[]): Promise<string[]> {
  return new Listener(depth).play(linesFeed(inTurn(...messages)), ({ book }) => {
    const { bids } = book.top(depth);
    return book.broken ? "gap" : `${bids[0][0]}..${bids.at(-1)?.[0]}`;
  });
}

test.each<[string, (id: number, bid: number) => object]>([
  ["spot", spotPartial],
  ["futures", (id, bid) => ({ stream: "x@depth5", data: futuresPartial(id, bid) })],
  ["futures, with no stream's name", futuresPartial],
])("partial depth alone is the book: %s", async (_, partial) => {
  expect(await bidsOf(5, partial(5, 100), partial(9, 98), partial(7, 99))).toEqual(["100..96", "98..94"]);
});

test("unnamed partial depth may be thin, and changes that fill five levels are still changes", async () => {
  expect(await bidsOf(5, futuresPartial(5, 100), futuresPartial(6, 98, 3))).toEqual(["100..96", "98..96"]);
  const changes = { ...futuresPartial(6, 0), b: ladder(1, 1, 5) };
  expect(await bidsOf(7, snapshot(5), changes)).toEqual(["9..8", "9..1"]);
});

test("partial depth beside the changes leaves the deep book whole, and mends a gap", async () => {
  const deep = { lastUpdateId: 5, bids: ladder(100, -1, 30), asks: ladder(101, 1, 30) };
  const messages = [deep, spotPartial(6, 99), depth(6, 6, [["100", "0"]]), spotPartial(7, 99), depth(9, 9)];
  expect(await bidsOf(8, ...messages, spotPartial(9, 97))).toEqual(["100..93", "99..95", "99..92", "gap", "97..93"]);
});

test("partial depth takes over where it goes beyond the last snapshot", async () => {
  const messages = [spotPartial(5, 100), depth(6, 6, [["100", "0"]]), spotPartial(6, 99)];
  expect(await bidsOf(5, ...messages)).toEqual(["100..96", "99..96", "99..95"]);
});

test("the depth stream that shows RPI orders is another book", async () => {
  const changes = { ...depth(6, 6, [["10", "1"]]), pu: 5 };
  expect(await bidsOf(1, snapshot(5), { stream: "x@rpiDepth@500ms", data: changes })).toEqual(["9..9"]);
});

const futuresQuote = { ...quote(9, "9"), e: "bookTicker", T: 1 };
test.each([
  [quote(1, "9"), futuresQuote, "from futures, but those before it are from spot"],
  [depth(1, 2), { ...depth(3, 4), pu: 2 }, "from futures, but"],
  [{ ...trade, M: true }, { ...trade, e: "aggTrade", a: 1, f: 1, l: 1 }, "from futures, but"],
  [{ ...snapshot(5), E: 1, T: 1 }, { ...trade, M: true }, "from spot, but those before it are from futures"],
  [futuresQuote, spotPartial(1, 100), "from spot, but"],
  [spotPartial(1, 100), spotPartial(2, 100, "y"), "about Y, not X"],
  [futuresQuote, { ...snapshot(5), symbol: "Y" }, "about Y, not X"],
])("two instruments are not merged %#", (first, second, message) =>
  expect(statusesOf(inTurn(first, second))).rejects.toThrow(`line 2: this message is ${message}`),
);

/** Which of 400 quotes, 100 ms apart, are stale. `lateness` is in ms, and negative for an event time that is ahead. */
async function staleAmong(clockAhead: number, lateness: (index: number) => number): Promise<number[]> {
  const lines = Array.from({ length: 400 }, (_, i) =>
    at(100 * i, { ...quote(i, "9"), E: 1_700_000_000_000 + 100 * i - clockAhead - lateness(i) - (i % 7) }),
  );
  return (await statusesOf(lines, "mid")).flatMap((status, i) => (status === "stale" ? [i] : []));
}

test.each([0, -1270, 2000])("wrong event times leave the feed sound, with a clock %i ms ahead", async (clock) => {
  for (const wrong of [[0], [1], [50], [50, 51, 52, 53, 54, 55], [50, 200, 350]]) {
    for (const by of [6000, 3_600_000]) {
      expect(await staleAmong(clock, (i) => (wrong.includes(i) ? -by : i === 300 ? 6000 : 0))).toEqual([300]);
    }
  }
});

test.each([0, -20_000, 20_000])("a late feed stays stale, with a clock %i ms ahead", async (clock) => {
  expect(await staleAmong(clock, (i) => (i >= 20 ? 8000 : 0))).toHaveLength(380);
  expect(await staleAmong(clock, (i) => (i < 20 || i === 399 ? 8000 : 0))).toEqual([399]);
});

test("futures follow pu, since their ids have holes", async () => {
  const lines = inTurn(
    snapshot(5),
    { ...depth(3, 9), pu: 2 },
    { ...depth(20, 21), pu: 9 },
    { ...depth(22, 30), pu: 25 },
  );
  expect(await statusesOf(lines)).toEqual(["ready", "ready", "ready", "gap"]);
});

test("changes that came before their snapshot are applied to it, and a newer quote survives older depth", async () => {
  const lines = inTurn(
    depth(4, 5, [["8", "0"]]),
    depth(6, 6, [["8.5", "3"]]),
    snapshot(5),
    quote(9, "10"),
    depth(7, 7, [["9", "4"]]),
  );
  expect((await bookAfter(linesFeed(lines))).top(5).bids).toEqual([
    [10, 2],
    [9, 4],
    [8.5, 3],
    [8, 1],
  ]);
});

test("crossed, old and late ticks say so", async () => {
  const lines = [
    at(0, { ...quote(1, "9"), E: 0 }),
    at(1, quote(2, "11")),
    at(2, quote(3, "9")),
    at(6000, trade),
    at(6001, { ...quote(4, "9"), E: 6000 }),
    at(12_000, { ...quote(5, "9"), E: 6001 }),
  ];
  expect(await statusesOf(lines, "mid")).toEqual(["ready", "crossed", "ready", "stale", "ready", "stale"]);
});

test("deeper levels go stale when depth stops and quotes go on", async () => {
  const lines = [at(0, snapshot(5)), at(6000, quote(6, "9")), at(9000, quote(7, "9")), at(12_000, quote(8, "9"))];
  expect(await statusesOf(lines)).toEqual(["ready", "ready", "ready", "stale"]);
  expect(await statusesOf(lines, "mid")).not.toContain("stale");
});

test("a trade counts once, and only if it met resting orders", async () => {
  const others = ["INSURANCE_FUND", "ADL", "NA", "RPI"].map((X) => ({ ...trade, X, q: "50" }));
  const lines = inTurn(trade, { ...trade, e: "aggTrade", a: 5 }, ...others, { result: null });
  expect(await messagesOf(linesFeed(lines))).toEqual(["sell 9x1", "sell 9x50"]);
});

describeShared("reported Binance files", () => {
  const reported = (name: string): string => join(SHARED, "reports/other", name);

  test.each([
    ["", false],
    ["-8s-late", true],
  ])("event times in microseconds play as those in milliseconds: us%s", async (suffix, late) => {
    const [micro, milli] = await Promise.all(
      ["us", "ms"].map((unit) =>
        statusesOf(readFileSync(reported(`binance_microseconds/${unit}${suffix}.txt`), "utf8").split("\n"), "mid"),
      ),
    );
    expect(micro).toEqual(milli);
    expect(micro.includes("stale")).toBe(late);
  });

  test("partial depth with no stream's name replaces the book", async () => {
    const ticks = await ticksOf(reported("binance_unwrapped_depth5/raw-ws.txt"));
    expect(ticks.map(({ bids }) => bids[0][0])).toEqual([100, 99]);
  });

  test("trades with RPI orders count", async () => {
    expect((await ticksOf(reported("binance_rpi/trades.txt"))).map(({ flow }) => flow)).toEqual([0, 1, 51]);
  });
});

describeShared("real Binance recordings", () => {
  const names = ["spot_btcusdt_20240808", "spot_ethusdt_20240808", "usdm_btcusdt_20240808", "cm_btcusd_perp_20240808"];

  test.each(names)("the book from depth alone equals the exchange's quotes: %s", async (name) => {
    const lines = binanceLines(name);
    const messages = lines.map((line) => JSON.parse(line.slice(20))).map((message) => message.data ?? message);
    const quotes = messages.filter((message) => message.B);
    const depthAt = new Map(messages.flatMap((message, i) => (message.U ? [[lines[i].slice(0, 19), message.u]] : [])));
    const [ours, theirs]: number[][][] = [[], []];
    let latest = -1;
    const depthAlone = linesFeed(lines.filter((_, i) => !messages[i].B && !messages[i].q));
    await new Listener().play(depthAlone, ({ book, message }) => {
      const id = depthAt.get(String(message.at(-1)?.time));
      while (quotes[latest + 1]?.u <= id) latest++;
      if (book.broken || !book.knows(1) || !id || latest < 0) return;
      ours.push(Object.values(book.top(1)).flat(2));
      theirs.push(["b", "B", "a", "A"].map((key) => Number(quotes[latest][key])));
    });
    expect(ours.length).toBeGreaterThan(3000);
    expect(ours).toEqual(theirs);
  });

  test.each(names)("no tick is ready after a dropped depth message: %s", async (name) => {
    const lines = binanceLines(name).slice(0, 4000);
    const [dropped, next] = [...lines.keys()].filter((i) => i > 2000 && lines[i].includes("depthUpdate"));
    const after = lines.length - next;
    expect(new Set((await statusesOf(lines)).slice(-after))).toEqual(new Set(["ready"]));
    expect(new Set((await statusesOf(lines.toSpliced(dropped, 1))).slice(-after))).toEqual(new Set(["gap"]));
  });

  test.each(names.slice(2))("no real change is taken for partial depth without its stream's name: %s", (name) => {
    const message = new BinanceMessage();
    const kinds = binanceLines(name)
      .filter((line) => line.includes("depthUpdate"))
      .map((line) => Buffer.from(line.slice(line.indexOf('"data":') + 7, -1)))
      .map((bytes) => message.read(bytes, 0, bytes.length));
    expect(new Set(kinds)).toEqual(new Set(["depth"]));
  });

  test("a file continues the book of the one before, and keeps every digit of its times", async () => {
    const [first, second] = ["08", "09"].map((day) => recording(`binance/spot_btcusdt_202408${day}.gz`));
    async function lastOf(paths: string[], trustBeyondSnapshot: boolean) {
      const pipeline = (await loadPipeline({ features: ["imbalance(5)"], trustBeyondSnapshot })).create();
      await pipeline.run(recordedFeed(paths), () => {});
      return `${pipeline.status} ${pipeline.timestamp}`;
    }
    expect(await lastOf([first, second], true)).toBe("ready 1723161904535092233");
    expect(await lastOf([second], true)).toBe("warming 1723161904535092233");
    // By then the price has left the snapshot's 1,000 levels.
    expect(await lastOf([first, second], false)).toBe("gap 1723161904535092233");
  });
});
