import { expect, test } from "vitest";
import { range, total } from "../../../src/base/lists.ts";
import { loadPipeline } from "../../../src/market/index.ts";
import { Random } from "../../support/random.ts";
import { columnEvents, tableOf } from "./support.ts";

const WINDOWS = [2, 3, 16, 17, 64, 65, 300, 4097, 50_000];

test("rank and quantile equal a plain sort, at every size of window", async () => {
  const random = new Random(1);
  const rows = 130_000;
  // Noise, ties, and long runs up and down, which are the worst case of many sorted structures.
  const shapes = [() => random.uniform(), () => random.int(0, 3) / 4, (i: number) => i / rows, (i: number) => -i];
  const values = range(rows).map((i) => shapes[Math.floor(i / 9000) % shapes.length](i));
  const features = WINDOWS.flatMap((size) =>
    [size, `${size}ms`].flatMap((window) => [
      `rollingRank(x, ${window})`,
      `rollingQuantile(x, ${window}, 0.3, lower)`,
      `rollingMedian(x, ${window})`,
    ]),
  );
  const table = await tableOf({ define: ["x = column(x)"], features }, columnEvents([values]));
  for (const [i, size] of WINDOWS.entries()) {
    for (const _ of range(size > 1000 ? 25 : 400)) {
      const row = random.int(50_000, rows - 1);
      const sorted = Float64Array.from(values.slice(row + 1 - size, row + 1)).sort();
      const expected = [
        (sorted.indexOf(values[row]) + sorted.lastIndexOf(values[row])) / 2 + 1,
        sorted[Math.floor(0.3 * (size - 1))],
        expect.closeTo((sorted[(size - 1) >> 1] + sorted[size >> 1]) / 2, 10),
      ];
      const actual = table.features.slice(6 * i, 6 * i + 6).map((column) => column[row]);
      expect(actual, `a window of ${size} in row ${row}`).toEqual([...expected, ...expected]);
    }
  }
});

test("no error is left of a huge outlier, and none grows over millions of rows", async () => {
  const [size, batch, random] = [100, 100_000, new Random(2)];
  const features = [size, `${size}ms`].flatMap((window) => [
    ...["Sum", "Mean", "Std", "Slope"].map((name) => `rolling${name}(x, ${window})`),
    `rollingCorr(x, y, ${window})`,
  ]);
  const pipeline = (await loadPipeline({ define: ["x = column(x)", "y = column(y)"], features })).create();
  for (const part of range(20)) {
    const x = range(batch).map(() => 60_000.005 + random.int(0, 20) / 100);
    const y = x.map((value) => value + random.uniform());
    // The window that is checked has only just lost it.
    if (part % 10 === 0) x[batch - size - 1] = 1e30;
    const millis = range(batch).map((i) => part * batch + i);
    const table = pipeline.process(columnEvents([x, y], millis));

    const [u, v, t] = [x.slice(-size), y.slice(-size), range(size)].map((values) => {
      const shifted = values.map((value) => value - values[0]);
      return shifted.map((value) => value - total(shifted) / size);
    });
    const dot = (a: number[], b: number[]) => total(a.map((value, i) => value * b[i]));
    const sum = total(x.slice(-size));
    const expected = (rowsPerUnit: number) => [
      expect.closeTo(sum, 7),
      expect.closeTo(sum / size, 9),
      expect.closeTo(Math.sqrt(dot(u, u) / (size - 1)), 10),
      expect.closeTo((rowsPerUnit * dot(u, t)) / dot(t, t), 9),
      expect.closeTo(dot(u, v) / Math.sqrt(dot(u, u) * dot(v, v)), 9),
    ];
    expect(table.features.map((column) => column[batch - 1])).toEqual([...expected(1), ...expected(1000)]);
  }
});
