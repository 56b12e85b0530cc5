import { readFileSync } from "node:fs";
import { describe, expect, it } from "vitest";
import { range, total } from "../../src/base/lists.ts";
import {
  calibrateDrift,
  DRIFT_REFERENCE,
  DriftMonitor,
  type DriftReport,
  rowsToCalibrate,
} from "../../src/edge/drift/index.ts";
import { forSeeds, Random } from "../support/random.ts";
import { COLUMNS, marketLike } from "./support.ts";

const OPTIONS = { window: 100 };
const [MINUTE, WEEK] = [60_000, 7 * 86_400_000];

/** Unless `watch` is told otherwise, a window lasts a second. */
function watching(reference: ConstructorParameters<typeof DriftMonitor>[0], falseAlarmMillis = WEEK) {
  const monitor = new DriftMonitor(reference, { falseAlarmMillis });
  let now = 0;
  return (rows: number[][], windowMillis = 1000) =>
    rows.flatMap((row) => {
      now += windowMillis / OPTIONS.window;
      return monitor.add(row, now) ?? [];
    });
}

function calibrated(random: Random, falseAlarmMillis = WEEK) {
  const rows = marketLike(random);
  const reference = calibrateDrift(COLUMNS, Float32Array.from(rows(rowsToCalibrate(OPTIONS)).flat()), OPTIONS);
  const windows = (count: number, name = "fast", change = (x: number) => x) => {
    const at = COLUMNS.indexOf(name);
    return rows(count * OPTIONS.window).map((row) => row.with(at, change(row[at])));
  };
  return { reference, windows, watch: watching(JSON.parse(JSON.stringify(reference)), falseAlarmMillis) };
}

const alarmsIn = (reports: readonly { drifted: boolean }[]) =>
  reports.filter(({ drifted }, i) => drifted && !reports[i - 1]?.drifted).length;

/** That of the column `fast`. */
const DEVIATION = 1 / 3;

describe("drift", () => {
  it("raises no more false alarms than the stated time allows, though its reference is short", () => {
    const alarmsAt = (between: number) =>
      total(
        range(12).map((seed) => {
          const { windows, watch } = calibrated(new Random(seed), between);
          return alarmsIn(watch(windows(300)));
        }),
      );
    const inAnHour = alarmsAt(MINUTE);
    expect(inAnHour).toBeGreaterThan(0);
    expect(inAnHour).toBeLessThanOrEqual(60);
    expect(alarmsAt(WEEK)).toBe(0);
  });

  it("converts the time by the rows' clock, to the rate that a monitor without a clock is given", () => {
    const { reference, windows } = calibrated(new Random(1));
    const rows = windows(6, "fast", (x) => x + DEVIATION / 2);
    const scoreOf = (reports: readonly DriftReport[]) => reports[5].columns[1].score;
    const clockless = new DriftMonitor({ ...reference, falseAlarmRate: 1000 / WEEK });
    const expected = scoreOf(rows.flatMap((row) => clockless.add(row) ?? []));
    expect(scoreOf(watching(reference)(rows))).toBeCloseTo(expected, 3);
    expect(scoreOf(watching(reference, WEEK / 1000)(rows, 1))).toBeCloseTo(expected, 3);
    expect(scoreOf(watching(reference)(rows, 1))).toBeLessThan(0.8 * expected);
  });

  it("finds a lasting shift that no single window shows, stays alarmed, and clears when it ends", () =>
    forSeeds(10, (random) => {
      const { windows, watch } = calibrated(random);
      watch(windows(100));
      const shifted = watch(windows(150, "fast", (x) => x - DEVIATION / 2));
      expect(shifted[0].drifted).toBe(false);
      expect(shifted.slice(30).filter(({ drifted }) => !drifted).length).toBeLessThan(12);
      expect(shifted.findLast(({ drifted }) => drifted)?.columns[1]).toMatchObject({
        aspect: "level",
        direction: "down",
      });
      expect(alarmsIn(watch(windows(40)).slice(10))).toBe(0);
    }));

  it.each([
    ["a shifted mean", "fast", (x: number) => x + 10 * DEVIATION, "level", "up"],
    ["a wider scale", "fast", (x: number) => x * 10, "spread", "up"],
    ["a stuck column", "slow", () => 0.1, "activity", "down"],
    ["another constant", "constant", () => 6.99, "level", "down"],
    ["lost values", "fast", () => Number.NaN, "missing", "up"],
    ["values past float32", "slow", () => 1e300, "missing", "up"],
  ])("finds %s in the first window, names it, and clears within two", (_, name, change, aspect, direction) =>
    forSeeds(5, (random) => {
      const { windows, watch } = calibrated(random);
      const reports = watch(windows(50, name, change));
      expect(reports[0].columns.filter(({ score }) => score > 1)).toMatchObject([{ name, aspect, direction }]);
      expect(reports.every(({ drifted }) => drifted)).toBe(true);
      expect(alarmsIn(watch(windows(10)).slice(1))).toBe(0);
    }),
  );

  it("counts a burst by its duration, and is not blinded by a night without rows", () => {
    const isFound = (windowMillis: number) => {
      const { windows, watch } = calibrated(new Random(1));
      watch(windows(1), 16 * 60 * MINUTE);
      watch(windows(10));
      return watch(
        windows(5, "fast", (x) => x + DEVIATION),
        windowMillis,
      ).some(({ drifted }) => drifted);
    };
    expect([isFound(1000), isFound(5)]).toEqual([true, false]);
  });

  it("works from a reference that version 0.1.0 stored", () => {
    const stored = JSON.parse(readFileSync(new URL("reference-format-1.json", import.meta.url), "utf8"));
    expect(stored.version).toBe(1);
    expect(DRIFT_REFERENCE.parse(stored)).toMatchObject({ version: 2, window: 100, falseAlarmRate: 0.05 });
    const { windows } = calibrated(new Random(2));
    const watch = watching(stored);
    expect(alarmsIn(watch(windows(200)))).toBe(0);
    const { columns } = watch(windows(5, "fast", (x) => x + DEVIATION))[4];
    expect(columns.filter(({ score }) => score > 1)).toMatchObject([{ name: "fast", direction: "up" }]);
    expect(watching(stored)(windows(1, "slow", () => 0))).toMatchObject([{ drifted: true }]);
  });

  it("finds a shift in a column that varies by a small share of its median, as a probability may", () =>
    forSeeds(10, (random) => {
      const rows = (count: number, mean: number) => range(count).map(() => mean + (random.uniform() - 0.5) / 1000);
      const reference = calibrateDrift(["score"], Float32Array.from(rows(rowsToCalibrate(OPTIONS), 0.5)), OPTIONS);
      const monitor = new DriftMonitor(reference);
      const reports = rows(OPTIONS.window, 0.501).flatMap((score) => monitor.add([score]) ?? []);
      expect(reports).toMatchObject([{ drifted: true, columns: [{ aspect: "level" }] }]);
    }));

  it("takes no notice of a column that creeps by a thousandth, as a spread in basis points does", () => {
    const spread = (tick: number) => [1e4 / (60_000 + tick / 100)];
    const rows = Float32Array.from(range(rowsToCalibrate(OPTIONS)).flatMap(spread));
    const monitor = new DriftMonitor(calibrateDrift(["spread"], rows, OPTIONS));
    const reports = range(OPTIONS.window).flatMap((i) => monitor.add(spread(rows.length + 6000 + i)) ?? []);
    expect(reports).toMatchObject([{ drifted: false }]);
  });

  it("gives a reference that survives JSON, and finite scores, whatever the values", () =>
    forSeeds(50, (random) => {
      const awkward = [0, -0, 1, 1e-45, 3e38, -3e38, Number.NaN, Infinity];
      const pool = range(random.int(1, 3)).map(() => random.pick(awkward));
      const rows = Float32Array.from(range(40), () => random.pick(pool));
      const reference = calibrateDrift(["x"], rows, { window: 4, falseAlarmRate: 0.2 });
      expect(DRIFT_REFERENCE.parse(JSON.parse(JSON.stringify(reference)))).toEqual(reference);
      const monitor = new DriftMonitor(reference);
      const [report] = range(4).flatMap(() => monitor.add([random.pick(awkward)]) ?? []);
      expect(Number.isFinite(report.columns[0].score)).toBe(true);
    }));

  it("is not blinded by one wild value among the calibration rows", () => {
    const random = new Random(1);
    const rows = Float32Array.from(range(4000), () => random.uniform()).with(17, 1e30);
    const monitor = new DriftMonitor(calibrateDrift(["x"], rows, OPTIONS));
    expect(range(100).flatMap(() => monitor.add([random.uniform() + 1]) ?? [])).toMatchObject([{ drifted: true }]);
  });

  it("refuses what it cannot work with", () => {
    expect(() => calibrateDrift(["x"], new Float32Array(3999), OPTIONS)).toThrow(/takes 4000 rows .* not 3999/);
    expect(() => calibrateDrift(["x", "y"], new Float32Array(9001), OPTIONS)).toThrow(/not whole rows/);
    expect(() => calibrateDrift([], new Float32Array(), OPTIONS)).toThrow(/0 columns/);
    expect(() => rowsToCalibrate({ window: 100, falseAlarmRate: 5 })).toThrow(/falseAlarmRate/);
    const { reference } = calibrated(new Random(1));
    expect(() => new DriftMonitor({ ...reference, version: 3 as never })).toThrow(/version/);
    expect(() => new DriftMonitor(reference, { falseAlarmMillis: 0 })).toThrow(/falseAlarmMillis/);
    const monitor = new DriftMonitor(reference, { falseAlarmMillis: WEEK });
    expect(() => monitor.add([1, 2, 3, 4, 5])).toThrow(/needs its time/);
    expect(() => monitor.add([1])).toThrow(/5 columns, but this row has 1/);
  });
});
