import { mkdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { expect, test } from "vitest";
import { now } from "../../src/data/time.ts";
import { mergedFeed } from "../../src/market/feeds/merged.ts";
import { type FeedSources, liveFeed, recordingsFeed } from "../../src/market/feeds/open.ts";
import { recordedFeed } from "../../src/market/feeds/recorded.ts";
import { endlessFeed, syntheticFeed } from "../../src/market/feeds/synthetic.ts";
import type { Feed, Market } from "../../src/market/market.ts";
import { forSeeds } from "../support/random.ts";
import { scratchFile, scratchFolder } from "../support/scratch.ts";
import { describeShared } from "../support/shared.ts";
import { binanceLines, type Event, Listener, linesFeed, type Quote, quotesFeed, START_SECONDS } from "./support.ts";

const NAMES = ["eth", "btc"];
const instruments = { eth: {}, btc: {} };
const messagesIn = (feed: Feed, names = NAMES) => new Listener(1, [], names).play(feed, ({ message }) => message);
const timeOf = (message: Event[]): bigint => message[message.length - 1].time;

/** Each feed alone, and then all their messages in a stable sort. */
async function expectMerged(feeds: Record<string, Feed>, names: string[]): Promise<void> {
  const text = (message: Event[], instrument?: number): string =>
    message
      .map((event) => Object.values({ ...event, time: timeOf(message), instrument: instrument ?? event.instrument }))
      .join(" ");
  const alone = await Promise.all(names.map((name) => messagesIn(feeds[name], [name])));
  const expected = alone
    .flatMap((messages, instrument) => messages.map((message) => ({ message, instrument })))
    .sort((a, b) => Number(timeOf(a.message) - timeOf(b.message)))
    .map(({ message, instrument }) => text(message, instrument));
  expect((await messagesIn(mergedFeed(feeds), names)).map((message) => text(message))).toEqual(expected);
}

test("recordings merge by receive time, and at a tie in the order of the pipeline's instruments", () =>
  forSeeds(30, (random) => {
    const feed = (): Feed => {
      let millis = 0;
      const quotes = Array.from({ length: random.int(0, 40) }, (_, i): Quote => {
        millis += random.pick([0, 1, 1500]);
        return [millis, 9, i + 1, 11, 1, random.int(-1, 1)];
      });
      const delay = random.int(0, 2);
      return (market, onTick) => sleep(delay).then(() => quotesFeed(quotes)(market, onTick));
    };
    return expectMerged({ c: feed(), b: feed(), a: feed() }, ["a", "b", "c"]);
  }));

const lines = (header: string, row: (seconds: number) => string): string =>
  scratchFile("data", [header, ...Array.from({ length: 30_000 }, (_, i) => row(START_SECONDS + i))].join("\n"));

test.each<[string, () => Feed]>([
  ["a table", () => recordedFeed([lines("time,price", (at) => `${at},1`)])],
  [
    "Tardis",
    () => recordedFeed([lines("exchange,symbol,local_timestamp,side,price,amount", (at) => `x,Y,${at}000000,buy,1,1`)]),
  ],
  [
    "Databento",
    () => recordedFeed([lines("ts_recv,rtype,action,side,price,size", (at) => `${at}000000000,0,T,A,9.5,2`)]),
  ],
  ["Binance", () => endlessFeed()],
])("the reader of %s waits for a slower feed, and ends when that fails", async (_, open) => {
  let read = 0;
  let waited = (): void => {};
  let ended: Promise<void> | undefined;
  const waiting = new Promise<void>((resolve) => {
    waited = resolve;
  });
  const eth: Feed = (market, onTick) => {
    const merging = market.merging as NonNullable<Market["merging"]>;
    const turn = merging.turn.bind(merging);
    merging.turn = () => {
      waited();
      return turn();
    };
    ended = open()(market, () => {
      read++;
      onTick();
    });
    return ended;
  };
  const btc: Feed = () => waiting.then(() => Promise.reject(new Error("mine")));
  await expect(messagesIn(mergedFeed({ eth, btc }))).rejects.toThrow("mine");
  await expect(ended).rejects.toThrow("mine");
  expect(read).toBeLessThan(5000);
});

test("a live feed of one's own is not held back by a silent one", async () => {
  let heard = (): void => {};
  const eth: Feed = () =>
    new Promise((resolve) => {
      heard = resolve;
    });
  const btc: Feed = async (market, onTick) => {
    for (let i = 0; i < 3; i++) {
      await sleep(20);
      market.advance(now());
      onTick();
    }
  };
  expect(await new Listener(1, [], NAMES).play(mergedFeed({ eth, btc }), () => heard())).toHaveLength(3);
});

test("an unknown or a missing instrument is named", async () => {
  const feed = quotesFeed([]);
  await expect(messagesIn(mergedFeed({ eth: feed, sol: feed }))).rejects.toThrow("no instrument sol, only eth, btc");
  await expect(messagesIn(mergedFeed({ eth: feed }))).rejects.toThrow("the instrument btc has no feed");
  expect(() => liveFeed({ instruments })).toThrow("the instrument eth has no live feed");
  expect(() => liveFeed({})).toThrow("it has no live feed");
});

const prices = (seconds: number) => scratchFile("prices.csv", `time,price\n${START_SECONDS + seconds},1`);
const order = async (feed: Feed, names = NAMES) =>
  (await messagesIn(feed, names)).map(
    ([{ instrument, time }]) => `${names[instrument]} ${time / 10n ** 9n - BigInt(START_SECONDS)}`,
  );

test("arguments name their instruments, and a path may hold an equals sign", async () => {
  const args = [`eth=${prices(0)}`, `btc=${prices(1)}`, `eth=${prices(2)}`];
  expect(await order(recordingsFeed({ instruments }, args))).toEqual(["eth 0", "btc 1", "eth 2"]);
  const folder = join(scratchFolder(), "date=2024");
  mkdirSync(folder);
  writeFileSync(join(folder, "a.csv"), `time,price\n${START_SECONDS + 3},1`);
  const single = recordingsFeed({ instruments: { eth: {} } }, [`eth=${prices(0)}`, join(folder, "a.csv")]);
  expect(await order(single, ["eth"])).toEqual(["eth 0", "eth 3"]);
  expect(await order(recordingsFeed({}, [prices(4)]), [""])).toEqual([" 4"]);
});

test("a pattern after a name stands for the files that fit it, in the order of their names", async () => {
  const folder = scratchFolder();
  const names = ["1/eth+b.csv", "1/eth+a.csv", "2/eth+a.csv", "1/ethh.csv", "1/.eth+c.csv", "1/btc.csv"];
  for (const day of ["1", "2"]) mkdirSync(join(folder, day));
  for (const [i, name] of names.entries())
    writeFileSync(join(folder, name), `time,price\n${START_SECONDS + [2, 0, 3, 4, 4, 1][i]},1`);
  const feed = recordingsFeed({ instruments }, [`eth=${folder}/?/*eth+*.csv`, `btc=${folder}/*/btc.csv`]);
  expect(await order(feed)).toEqual(["eth 0", "btc 1", "eth 2", "eth 3"]);
  expect(() => recordingsFeed({ instruments }, [`eth=${folder}/*/sol*`])).toThrow("no file's name fits");
});

test("a recording of one instrument or symbol is refused as another's", async () => {
  const [eth, btc, sol] = ["ETH", "BTC", "SOL"].map((coin) =>
    scratchFile(`${coin}.txt`, `${START_SECONDS}000 {"u":1,"s":"${coin}USDT","b":"1","B":"1","a":"2","A":"1"}\n`),
  );
  const play = (config: FeedSources, ...args: string[]) => messagesIn(recordingsFeed(config, args));
  const pair = { instruments: { eth: { symbol: "ETHUSDT" }, btc: { symbol: "btcusdt" } } };
  await expect(play(pair, `eth=${btc}`, `btc=${btc}`)).rejects.toThrow(
    "BTC.txt: it holds BTCUSDT, which is the instrument btc, but it was given for ETHUSDT",
  );
  expect(await play(pair, `eth=${sol}`, `btc=${btc}`)).toHaveLength(2);
  const twice = { instruments: { eth: { symbol: "BTCUSDT" }, btc: { symbol: "BTCUSDT" } } };
  expect(await play(twice, `eth=${btc}`, `btc=${btc}`)).toHaveLength(2);

  const many = { instruments, symbols: ["ETHUSDT", "SOLUSDT"], data: { symbol: "ETHUSDT" } };
  await expect(play(many, `ETHUSDT=${sol}`, `btc=${btc}`)).rejects.toThrow(
    "it holds SOLUSDT, which is another of the pipeline's symbols, but it was given for ETHUSDT",
  );
  expect(await play(many, `ETHUSDT=${eth}`, `btc=${btc}`)).toHaveLength(2);
});

test.each([
  [["eth=a"], "the instrument btc has no recording: add btc=FILE"],
  [["eth=a", "sol=b"], "the pipeline has no instrument sol, only eth, btc"],
  [["eth=a", "b"], "say whose file this is: eth=b or btc=b"],
  [["eth=", "a"], "eth= names no file"],
])("refuses the arguments %j", (args, message) => expect(() => recordingsFeed({ instruments }, args)).toThrow(message));

test("merged bars must say where they are stamped, and an instrument's data overrides the file's", async () => {
  const rows = [0, 60].map((seconds) => `${START_SECONDS + seconds},1,2,1,2`);
  const args = [
    `eth=${prices(30)}`,
    `btc=${scratchFile("bars.csv", ["time,open,high,low,close", ...rows].join("\n"))}`,
  ];
  await expect(order(recordingsFeed({ instruments }, args))).rejects.toThrow("set data.barStamp of the instrument btc");
  const data = { barStamp: "end" } as const;
  expect(await order(recordingsFeed({ instruments, data }, args))).toEqual(["btc 0", "eth 30", "btc 60"]);
  const own = { eth: {}, btc: { data: { barStamp: "start" } } } as const;
  expect(await order(recordingsFeed({ instruments: own, data }, args))).toEqual(["eth 30", "btc 60", "btc 120"]);
});

test("synthetic data gives each instrument its own messages", async () => {
  const separate = mergedFeed({ eth: syntheticFeed(1, 7), btc: syntheticFeed(1, 8) });
  const messages = await messagesIn(syntheticFeed(1, 7));
  expect(new Set(messages.map(([{ instrument }]) => instrument))).toEqual(new Set([0, 1]));
  expect(messages).toEqual(await messagesIn(separate));
});

describeShared("real recordings", () => {
  test("ETH and BTC merge as a sort does", () => {
    const [eth, btc] = ["spot_ethusdt", "usdm_btcusdt"].map((name) =>
      linesFeed(binanceLines(`${name}_20240808`).slice(0, 4000)),
    );
    return expectMerged({ eth, btc }, NAMES);
  });
});
