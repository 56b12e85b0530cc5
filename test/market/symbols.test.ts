// The feeds of a pipeline's `symbols` that are not live. Each symbol must get just what it would alone.
import { expect, test } from "vitest";
import { range } from "../../src/base/lists.ts";
import { recordingsFeed } from "../../src/market/feeds/open.ts";
import { recordedFeed } from "../../src/market/feeds/recorded.ts";
import { Turns } from "../../src/market/feeds/symbols/group.ts";
import { symbolRecordings } from "../../src/market/feeds/symbols/recordings.ts";
import { syntheticSymbols } from "../../src/market/feeds/symbols/synthetic.ts";
import { endlessFeed, syntheticLines } from "../../src/market/feeds/synthetic.ts";
import { type Feed, loadPipeline, type PipelineFile } from "../../src/market/index.ts";
import { readPipeline } from "../../src/market/pipeline/load.ts";
import { scratchFile } from "../support/scratch.ts";
import { Listener } from "./support.ts";

const SYMBOLS = ["BTCUSDT", "1000PEPEUSDT", "ETHUSDT", "BTCUSD"];
const features = ["imbalance(5)", "zscore(ofi(50ms), 100ms)", "tradeFlow(20ms)", "return(10ms)"];
const configOf = (keys: Partial<PipelineFile> = {}) => readPipeline({ features, symbols: SYMBOLS, ...keys }).config;

/** Every other symbol comes through a combined stream. */
const linesOf = (i: number): string[] =>
  [...syntheticLines(1 + i, i + 1)].map((line, at) => {
    const named = line.replace("SYNTHETIC", SYMBOLS[i]);
    if (at === 0) return named.replace("{", `{"symbol": "${SYMBOLS[i]}",`);
    return i % 2
      ? named.replace("{", `{"stream":"${SYMBOLS[i].toLowerCase()}@any","data":{`).replace("}", "}}")
      : named;
  });
const LINES = range(SYMBOLS.length).map(linesOf);
const fileOf = (lines: readonly string[]): string => scratchFile("messages.txt", lines.join(""));
const byTime = (lines: readonly string[]): string[] =>
  [...lines].sort((a, b) => Number(BigInt(a.slice(0, 19)) - BigInt(b.slice(0, 19))));
const eventsOf = (feed: Feed, names?: string[]) => new Listener(5, [], names).play(feed, ({ message }) => message);

/** Each symbol's messages or error, and the times of all ticks in turn. */
async function together(feeds: readonly Feed[], names?: string[]) {
  const times: number[] = [];
  const timed =
    (feed: Feed): Feed =>
    (market, onTick) =>
      feed(market, () => {
        times.push((market.seconds % 1000) * 1e9 + market.nanos);
        onTick();
      });
  const results = feeds.map((feed) => eventsOf(timed(feed), names).catch(({ message }: Error) => message));
  return { results: await Promise.all(results), times };
}

const open = (args: readonly string[], symbols = SYMBOLS, keys = {}) =>
  symbolRecordings(configOf(keys), symbols, args, new Turns(false));

test.each([
  ["a file for each", () => SYMBOLS.map((symbol, i) => `${symbol}=${fileOf(LINES[i])}`)],
  ["two files of them all", (all: string[]) => [fileOf(all.slice(0, 700)), fileOf(all.slice(700))]],
  ["both", (all: string[]) => [fileOf(all), `ethusdt=${fileOf(LINES[2])}`]],
])("plays recordings in the order of time: %s", async (_, argsOf) => {
  const alone = await Promise.all(LINES.map((lines) => eventsOf(recordedFeed([fileOf(lines)]))));
  const args = argsOf(byTime(LINES.flat()));
  const { results, times } = await together(await open(args));
  expect(results).toEqual(alone);
  expect(times).toEqual([...times].sort((a, b) => a - b));
  expect((await together(await open(args, [SYMBOLS[1]]))).results).toEqual([alone[1]]);
  expect(await eventsOf(recordingsFeed(configOf({ data: { symbol: "btcusd" } }), args))).toEqual(alone[3]);
});

test("a symbol's bad or missing recording leaves the others alone", async () => {
  const damaged = LINES[0].map((line, at) => (at === 50 ? line.replace("}", "") : line));
  const all = byTime([...damaged, ...LINES[1], ...LINES[2]]);
  const line = all.indexOf(damaged[50]) + 1;
  const whole = [expect.any(Array), expect.any(Array)];
  expect((await together(await open([fileOf(all)]))).results).toEqual([
    expect.stringContaining(`messages.txt: line ${line}: `),
    ...whole,
    "the recordings hold no message about BTCUSD",
  ]);
  const files = [damaged, LINES[1], LINES[2]].map((lines, i) => `${SYMBOLS[i]}=${fileOf(lines)}`);
  await expect(open(files)).rejects.toThrow("the symbol BTCUSD has no recording: add BTCUSD=FILE");
  expect((await together(await open([...files, "BTCUSD=absent.txt"]))).results).toEqual([
    expect.stringContaining("line 51: "),
    ...whole,
    expect.stringContaining("absent.txt"),
  ]);
});

test("a snapshot that names no symbol is taken only from a file of one", async () => {
  const bare = [LINES[0][0].replace('"symbol": "BTCUSDT",', ""), ...LINES[0].slice(1)];
  const play = (lines: string[]) => eventsOf(recordingsFeed(configOf({ symbols: ["BTCUSDT"] }), [fileOf(lines)]));
  expect(await play(bare)).toEqual(await play(LINES[0]));
  await expect(play(byTime([...bare, ...LINES[1]]))).rejects.toThrow(/line 2: a snapshot names no symbol/);
});

test("each symbol is merged with the other instruments", async () => {
  const [symbols, names] = [SYMBOLS.slice(1), ["own", "btc"]];
  const instruments = { own: {}, btc: {} };
  const [btc, ...files] = LINES.map(fileOf);
  const args = [`btc=${btc}`, ...symbols.map((symbol, i) => `${symbol}=${files[i]}`)];
  const alone = files.map((file) => eventsOf(recordingsFeed({ instruments }, [`own=${file}`, `btc=${btc}`]), names));
  expect((await together(await open(args, symbols, { instruments }), names)).results).toEqual(await Promise.all(alone));
});

test("away from a node, one symbol must be chosen", async () => {
  const file = { features, symbols: SYMBOLS };
  expect(() => recordingsFeed(configOf(), ["a.txt"])).toThrow(/choose one with --symbol or data.symbol/);
  await expect(loadPipeline(file, { symbol: "XRPUSDT" })).rejects.toThrow("XRPUSDT is not one of");
  expect((await loadPipeline(file, { symbol: "ethusdt" })).create().market.symbol).toBe("ETHUSDT");
});

test("each symbol's generated market is that of its seed, and the event loop turns meanwhile", async () => {
  const plan = await loadPipeline({ features });
  const rowsOf = async (feed: Feed) => {
    const rows: unknown[] = [];
    const playing = plan.create().run(feed, ({ timestamp, status, features }) => {
      if (rows.push([timestamp, status, ...features.row]) === 1500) throw new Error("enough");
    });
    await expect(playing).rejects.toThrow("enough");
    return rows;
  };
  let turned = false;
  setImmediate(() => {
    turned = true;
  });
  const rows = await Promise.all(syntheticSymbols([3, 4, 9], 10, new Turns(true)).map(rowsOf));
  expect(turned).toBe(true);
  expect(rows).toEqual(await Promise.all([3, 4, 9].map((seed) => rowsOf(endlessFeed(seed)))));
});
