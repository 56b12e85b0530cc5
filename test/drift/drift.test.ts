import { describe, expect, it } from "vitest";
import { range } from "../../src/base/lists.ts";
import { calibrateDrift, DRIFT_REFERENCE, DriftMonitor, rowsToCalibrate } from "../../src/edge/drift/index.ts";
import { forSeeds, Random } from "../support/random.ts";

const COLUMNS = ["slow", "fast", "ticks", "constant", "patchy"];
const OPTIONS = { window: 100, falseAlarmRate: 0.05 };

/** Stationary, but autocorrelated, tied, constant and sometimes missing. */
function marketLike(random: Random) {
  let [slow, fast] = [0, 0];
  const next = () => {
    slow = 0.97 * slow + random.uniform() - 0.5;
    fast = 0.5 * fast + random.uniform() - 0.5;
    return [slow, fast, Math.round(slow / 2), 7, random.chance(0.05) ? Number.NaN : random.uniform()];
  };
  range(300).forEach(next);
  return (count: number) => range(count).map(next);
}

function calibrated(random: Random, options = OPTIONS) {
  const rows = marketLike(random);
  const reference = calibrateDrift(COLUMNS, Float32Array.from(rows(rowsToCalibrate(options)).flat()), options);
  const monitor = new DriftMonitor(JSON.parse(JSON.stringify(reference)));
  return { reference, monitor, rows, watch: (some: number[][]) => some.flatMap((row) => monitor.add(row) ?? []) };
}

describe("drift", () => {
  it.each([0.05, 0.2])("alarms on about %d of drift-free windows", (falseAlarmRate) => {
    const reports = range(40).flatMap((seed) => {
      const { rows, watch } = calibrated(new Random(seed), { ...OPTIONS, falseAlarmRate });
      return watch(rows(50 * OPTIONS.window));
    });
    const rate = reports.filter(({ drifted }) => drifted).length / reports.length;
    expect(reports).toHaveLength(2000);
    expect(rate).toBeGreaterThan(falseAlarmRate / 3);
    expect(rate).toBeLessThan(falseAlarmRate * 1.2);
  });

  it.each([
    ["a shifted mean", "fast", (x: number) => x + 1, ["level"]],
    ["a wider scale", "fast", (x: number) => x * 4, ["spread", "level"]],
    ["a stuck column", "slow", () => 0.1, ["activity"]],
    ["another constant", "constant", () => 7.01, ["level"]],
    ["lost values", "fast", () => Number.NaN, ["missing"]],
    ["values past float32", "slow", () => 1e300, ["missing"]],
  ])("finds %s in the first window, and names the column", (_, name, change, aspects) =>
    forSeeds(10, (random) => {
      const { rows, watch } = calibrated(random);
      const at = COLUMNS.indexOf(name);
      const [{ drifted, columns }] = watch(rows(OPTIONS.window).map((row) => row.with(at, change(row[at]))));
      expect(drifted).toBe(true);
      expect(columns[at]).toMatchObject({ name, score: Math.max(...columns.map(({ score }) => score)) });
      expect(aspects).toContain(columns[at].aspect);
    }),
  );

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
    const { reference, monitor } = calibrated(new Random(1));
    expect(() => new DriftMonitor({ ...reference, version: 2 as never })).toThrow(/version/);
    expect(() => monitor.add([1])).toThrow(/5 columns, but this row has 1/);
  });
});
