import { expect, test } from "vitest";
import { loadPipeline, type PipelineFile } from "../../../src/market/index.ts";
import { book, columnEvents, type Message, START, tableOf } from "./support.ts";

const NAN = Number.NaN;

/** WebAssembly compiles at once, and sampling.test.ts shows that it has the same bits. */
const quickTableOf: typeof tableOf = (file, events) => tableOf(file, events, { backend: "wasm" });

/** Checks formulas by their values in the last row. */
async function expectLast(expected: Record<string, number>, messages: readonly Message[], file: object = {}) {
  const features = Object.keys(expected);
  const table = await quickTableOf({ ...file, features }, messages);
  expect(Object.fromEntries(features.map((name, i) => [name, (table.features[i].at(-1) as number) + 0]))).toEqual(
    expected,
  );
}

test("operators bind as in arithmetic, and NaN passes through them", () =>
  expectLast(
    {
      "1 + two * 3": 7,
      "(1 + two) * 3": 9,
      "8 - two - 1": 5,
      "8 / two / 2": 2,
      "-two ^ 2": -4,
      "two ** 3 ** 2": 512,
      "two ^ -1": 0.5,
      "1 + 1 == two": 1,
      "not two < 1": 1,
      "two > 1 || two > 3 && two > 4": 1,
      "!two": 0,
      "round(two + 0.5)": 2,
      "round(two + 1.5)": 4,
      "two * 1e-3": 0.002,
      "two * pi": 2 * Math.PI,
      "two > nan": NAN,
      "two or nan": NAN,
      "min(two, nan)": NAN,
      "where(nan, two, 1)": NAN,
      "where(two, 1, nan)": 1,
      "0 * (two / 0)": NAN,
    },
    [[0, [["column", 2]]]],
    { define: ["two = column(two)"] },
  ));

test("trades are summed since the row before, and the last one is kept", () =>
  expectLast(
    {
      tradeCount: 3,
      tradeVolume: 7,
      buyVolume: 1,
      sellVolume: 4,
      tradeValue: 10 + 40 + 120,
      tradePrice: 30,
      tradeSize: 4,
      tradeSide: -1,
      "lag(tradeVolume)": 0,
      "lag(tradePrice)": 50,
      "vwap(3)": (150 + 170) / 10,
      elapsed: 0.25,
    },
    [
      [0, [["buy", 50, 3]]],
      [250, [["time"]]],
      [
        500,
        [
          ["buy", 10, 1],
          ["trade", 20, 2],
          ["sell", 30, 4],
        ],
      ],
    ],
  ));

test("the time of day and the weekday follow a zone's changes of clock", async () => {
  const zones = ["UTC", "America/New_York", "Australia/Lord_Howe"];
  const features = zones.flatMap((zone) => (zone === "UTC" ? ["", ""] : [`(${zone})`, `(${zone})`]));
  const formulas = features.map((zone, i) => (i % 2 ? "dayOfWeek" : "timeOfDay") + zone);
  const millis = Array.from({ length: 3000 }, (_, i) => i * 11_111_000);
  const table = await quickTableOf(
    { features: formulas, staleAfter: "1d" },
    millis.map((time): Message => [time, [["time"]]]),
  );
  const expected = zones.flatMap((timeZone) => {
    const parts = { hour: "2-digit", minute: "2-digit", second: "2-digit", weekday: "short" } as const;
    const format = new Intl.DateTimeFormat("en-GB", { timeZone, ...parts });
    const texts = millis.map((time) => format.format(Number(START / 1_000_000n) + time));
    const seconds = (text: string) =>
      text
        .slice(-8)
        .split(":")
        .reduce((sum, part) => 60 * sum + Number(part), 0);
    return [texts.map(seconds), texts.map((text) => 1 + "MonTueWedThuFriSatSun".indexOf(text.slice(0, 3)) / 3)];
  });
  expect(table.features).toEqual(expected);
});

test("an instrument's prefix reaches the arguments and the names under it", () =>
  expectLast(
    { twice: 200, "b.twice": 600, "b.diff(mid)": 100, "b.max(mid, a.mid * 5)": 500 },
    [
      [0, book(100)],
      [1, book(200), 1],
      [2, book(300), 1],
    ],
    { instruments: { a: {}, b: {} }, define: ["twice = 2 * mid"] },
  ));

test.each<[string, number]>([
  ["rollingMean(x, 4)", 3],
  ["lag(x, 4)", 4],
  ["rollingMax(diff(x, 2), 3)", 4],
  ["rollingSum(x, 6ms)", 6],
  ["lag(rollingMean(x, 3ms), 4ms)", 7],
  ["ema(x, 4)", 10],
  ["decayedSum(x, 2ms)", 10],
])("%s is ready after %i rows a millisecond apart", async (formula, rows) => {
  const values = Array.from({ length: 20 }, (_, i) => i * i);
  const { statuses } = await quickTableOf({ define: ["x = column(x)"], features: [formula] }, columnEvents([values]));
  expect(statuses).toEqual(values.map((_, row) => (row < rows ? "warming" : "ready")));
});

test("labels look ahead by rows and by time, but not past a break or the end", async () => {
  const mids = { 0: 10, 2: 20, 3: 15, 7: 40, 8: 50, 9: 60, 10: 70, 20: 80 };
  const messages = Object.entries(mids).map(
    ([time, mid]): Message => [Number(time), time === "8" ? [["break"], ...book(mid)] : book(mid)],
  );
  const labels = ["next = future(mid)", "soon = future(mid, 3ms)", "high = future(rollingMax(mid, 2), 2) - mid"];
  const table = await quickTableOf({ features: ["mid"], labels: [...labels, "up = next > mid"] }, messages);
  expect(table.labels).toEqual([
    [20, 15, 40, NAN, NAN, 70, 80, NAN],
    [15, 15, 15, NAN, NAN, 70, 70, NAN],
    [10, 20, NAN, NAN, NAN, 20, NAN, NAN],
    [1, 0, 1, NAN, NAN, 1, 1, NAN],
  ]);
});

/** In each formula, § stands where the caret must point. */
test.each<[string, RegExp]>([
  ["mid + §midd", /midd.*mid/],
  ["§rolling_mean(mid, 5)", /rollingMean/],
  ["mid + §* 2", /expected/],
  ["mid §2", /expected|operator/],
  ["mid §% 2", /operator/],
  ["abs§(mid", /\)|bracket/],
  ["rollingMean(mid, §0)", /rows/],
  ["rollingMean(mid, §2.5)", /rows/],
  ["lag(mid, §-1)", /rows/],
  ["rollingMean(mid, §spread)", /rows/],
  ["rollingMean(mid, §5sec)", /time|unit/],
  ["rollingMean(mid, §1e12)", /1 to 4194304/],
  ["abs(mid, §2)", /abs/],
  ["mid + §5s", /time/],
  ["rollingQuantile(mid, 5, §80)", /0.*1/],
  ["rollingQuantile(mid, 5, 0.5, §cubic)", /linear/],
  ["timeOfDay(§Mars/Olympus)", /zone/],
  ["imbalance(§0)", /1/],
  ["§btc.mid", /instrument/],
  ["x = §future(mid, 1s)", /label/],
  ["x = 1 + §x", /x/],
])("the mistake in %s is pointed at", async (marked, cause) => {
  const { message } = await loadPipeline({ features: [marked.replace("§", "")] }).then(
    () => new Error("it was accepted"),
    (error: Error) => error,
  );
  const lines = message.split("\n");
  const shown = marked.replaceAll(", ", ",");
  const caret = lines.findIndex((line) => /^ *\^+ *$/.test(line));
  expect(caret, message).toBeGreaterThan(0);
  expect(lines[caret].indexOf("^") - lines[caret - 1].indexOf(shown.replace("§", "")), message).toBe(
    shown.indexOf("§"),
  );
  expect(lines.toSpliced(caret - 1, 2).join("\n")).toMatch(cause);
});

test.each<[PipelineFile, RegExp]>([
  [{ define: ["next = future(mid, 1)"], features: ["next"] }, /label/],
  [{ features: ["mid"], labels: ["x = rollingMean(future(mid, 1), 5)"] }, /future/],
  [{ features: ["x = mid", "x = spread"] }, /twice|taken/],
  [{ features: [`${"(".repeat(1000)}mid${")".repeat(1000)}`] }, /deep/],
  [{ features: [`mid${" + mid".repeat(50_000)}`] }, /Too big/],
])("a pipeline that cannot be computed is refused: %#", (file, cause) =>
  expect(loadPipeline(file)).rejects.toThrow(cause),
);
