import { expect, test } from "vitest";
import { range } from "../../src/base/lists.ts";
import { table } from "../../src/cli/terminal.ts";
import { Agreement } from "../../src/measure/agreement.ts";
import { summarize, timeCalls } from "../../src/timing/latency.ts";

test("percentiles are by nearest rank, and the histogram counts each call once", () => {
  const { histogram, ...figures } = summarize(Float64Array.from(range(1000), (i) => i + 1));
  expect(figures).toEqual({ calls: 1000, mean: 500.5, p50: 500, p95: 950, p99: 990, "p99.9": 999, max: 1000 });
  expect(histogram.map(({ calls }) => calls)).toEqual([450, 50, 50, 75, 125, 250]);
});

test("each timed call sees other values than the last", async () => {
  const data = new Float32Array(4);
  const seen: string[] = [];
  const run = () => void seen.push(data.join());
  await timeCalls({ inputs: [{ name: "x", dtype: "float32", dims: [4], data }], run }, { seconds: 0.001 });
  expect(seen.length).toBeGreaterThan(1);
  expect(seen.filter((values, call) => values === seen[call - 1])).toEqual([]);
});

test.each([
  [100.5, 100, 0],
  [102, 100, 1],
  [Number.NaN, Number.NaN, 0],
  [Number.NaN, 0, 1],
  [0, Number.NaN, 1],
  [Infinity, Infinity, 0],
  [0, Infinity, 1],
])("%s where %s is expected makes %i failures", (actual, expected, failures) => {
  expect(new Agreement({ atol: 0.1, rtol: 0.01 }).add([actual], [expected]).failures).toBe(failures);
});

test("a name cannot send commands to the terminal", () => {
  expect(table([["\u001b[2Jx\n", "y"]])).toBe("\\u001b[2Jx\\u000a  y");
});
