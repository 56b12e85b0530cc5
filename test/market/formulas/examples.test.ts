import { execFileSync } from "node:child_process";
import { mkdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { range, total } from "../../../src/base/lists.ts";
import { decode, loadPipeline, mergedFeed, recordedFeed, STATUSES } from "../../../src/market/index.ts";
import { example, scratchFolder } from "../../support/scratch.ts";
import { describeShared } from "../../support/shared.ts";
import { recording } from "../support.ts";
import { askPolars, describePolars, firstMismatch } from "./support.ts";

const readJson = (path: string) => JSON.parse(readFileSync(path, "utf8"));
const READY = STATUSES.indexOf("ready");

async function run(file: Parameters<typeof loadPipeline>[0], feed: Parameters<typeof decode>[1]) {
  const plan = await loadPipeline(file);
  const pipeline = plan.create();
  return { names: pipeline.features.names, table: pipeline.process(await decode(plan, feed)) };
}

test("the written examples are current", () => {
  const folder = scratchFolder();
  const names = ["alpha158", "deeplob"];
  for (const name of names) mkdirSync(join(folder, name));
  execFileSync(process.execPath, [example("write-pipelines.js"), folder]);
  for (const name of names) {
    expect(readJson(join(folder, name, "pipeline.json"))).toEqual(readJson(example(`${name}/pipeline.json`)));
  }
});

describeShared("DeepLOB", () => {
  test("has inputs and a label that follow from the book", async () => {
    const feed = recordedFeed([recording("binance/spot_ethusdt_20240808.gz")]);
    const levels = range(10).flatMap((i) =>
      ["askPrice", "askSize", "bidPrice", "bidSize"].map((f) => `${f}(${i + 1})`),
    );
    const raw = (await run({ features: levels }, feed)).table.features;
    const { table } = await run(example("deeplob/pipeline.json"), feed);
    const row = table.status.lastIndexOf(READY) - 30;
    const mean = (values: number[]) => total(values) / values.length;
    const [prices, sizes] = [0, 1].map((kind) => {
      const columns = raw.filter((_, i) => i % 2 === kind).map((column) => [...column.slice(row - 999, row + 1)]);
      const centres = range(1000).map((i) => mean(columns.map((column) => column[i])));
      const centre = mean(centres);
      const within = mean(columns.flatMap((column) => column.map((value, i) => (value - centres[i]) ** 2)));
      return { centre, deviation: Math.sqrt(within + total(centres.map((value) => (value - centre) ** 2)) / 999) };
    });
    const expected = raw.map(
      (column, i) => (column[row] - [prices, sizes][i % 2].centre) / [prices, sizes][i % 2].deviation,
    );
    expect(table.features.map((column) => column[row])).toEqual(expected.map((value) => expect.closeTo(value, 7)));
    const smooth = (last: number) => mean(range(20).map((i) => (raw[0][last - i] + raw[2][last - i]) / 2));
    expect(table.labels[0][row]).toBeCloseTo(smooth(row + 20) / smooth(row) - 1, 12);
    expect(new Set(table.labels[1].slice(1500, row))).toEqual(new Set([-1, 0, 1]));
  });
});

describeShared("on recordings", () =>
  describePolars("polars agrees with", () => {
    test.each(["yahoo_SPY_1d", "bitstamp_BTCUSD_30m"])("Alpha158 on %s", async (name) => {
      const feed = recordedFeed([recording(`bars/${name}.csv`)]);
      const headings = ["open", "high", "low", "close", "volume"];
      const bars = (await run({ features: headings.map((heading) => `column(${heading})`) }, feed)).table.features;
      const { names, table } = await run(example("alpha158/pipeline.json"), feed);
      const theirs = askPolars("alpha158", Object.fromEntries(headings.map((heading, i) => [heading, bars[i]])));
      expect(names).toEqual(Object.keys(theirs));
      expect(names).toHaveLength(158);
      expect(table.status.indexOf(READY)).toBe(60);
      // polars updates its moments by subtracting, which costs it half of its digits in a quiet window.
      const allowed = (name: string) => (value: number) => (/^(COR|RSQR)/.test(name) ? 1e-6 : 1e-9 * (1 + value));
      expect(names.flatMap((f, i) => firstMismatch(f, table.features[i], theirs[f], allowed(f), 60))).toEqual([]);
    });

    test("the two-instrument example, joined from each instrument's own rows", async () => {
      const [eth, btc] = ["spot_ethusdt", "usdm_btcusdt"].map((name) =>
        recordedFeed([recording(`binance/${name}_20240808.gz`)]),
      );
      const { table } = await run(example("lead-lag/pipeline.json"), mergedFeed({ eth, btc }));
      const own = [];
      for (const feed of [eth, btc]) own.push((await run({ features: ["mid", "imbalance(1)"] }, feed)).table);
      const origin = table.time[0];
      const since = (times: BigInt64Array) => Array.from(times, (time) => Number(time - origin));
      const columns = {
        instrument: own.flatMap(({ time }, i) => Array.from(time, () => i)),
        time: own.flatMap(({ time }) => since(time)),
        mid: own.flatMap(({ features }) => [...features[0]]),
        imbalance: own.flatMap(({ features }) => [...features[1]]),
      };
      const theirs = Object.entries(askPolars("lead-lag", columns, { times: since(table.time) }));
      const [first, end] = [table.status.indexOf(READY), table.status.lastIndexOf(READY) - 100];
      expect(table.status.slice(first, end).filter((status) => status === READY).length).toBe(end - first);
      expect(end - first).toBeGreaterThan(10_000);
      const faults = [...table.features, ...table.labels].flatMap((ours, i) =>
        firstMismatch(theirs[i][0], ours.slice(first, end), theirs[i][1].slice(first, end), () => 1e-8),
      );
      expect(faults).toEqual([]);
    });
  }),
);
