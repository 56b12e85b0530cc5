// Windows over time grow with what they hold.
import { expect, test } from "vitest";
import { range, total } from "../../src/base/lists.ts";
import { loadPipeline, type Pipeline } from "../../src/market/index.ts";
import { forSeeds } from "../support/random.ts";
import { START_SECONDS } from "./support.ts";

const WINDOW_MICROS = 100_000;
const features = ["rollingSum(bidSize(1), 100ms)", "rollingMedian(bidSize(1), 100ms)", "lag(bidSize(1), 100ms)"];

function quote(pipeline: Pipeline, micros: number, size: number): number[] {
  pipeline.market.advance({ seconds: START_SECONDS + Math.floor(micros / 1e6), nanos: 1000 * (micros % 1e6) });
  pipeline.market.setBook([[99, size]], [[101, 1]]);
  pipeline.tick();
  return [...pipeline.features.row];
}

test.each(["native", "wasm"] as const)(
  "a window keeps its rows through bursts and snapshots, as %s",
  async (backend) => {
    const plan = await loadPipeline({ features }, { backend });
    await forSeeds(5, (random) => {
      // Snapshots go to rings that are smaller than theirs, and larger.
      let [pipeline, spare] = [plan.create(), plan.create()];
      const past: (readonly [micros: number, size: number])[] = [];
      let micros = 0;
      for (const gap of range(12).map(() => random.pick([100, 1000, 30_000]))) {
        for (const _ of range(random.int(1, 300))) {
          micros += random.int(0, gap);
          past.push([micros, random.int(1, 1000)]);
          const row = quote(pipeline, ...past[past.length - 1]);
          if (pipeline.status !== "ready") continue;
          const first = past.findIndex(([time]) => time > micros - WINDOW_MICROS);
          const held = past.slice(first).map(([, size]) => size);
          held.sort((a, b) => a - b);
          const median = (held[held.length >> 1] + held[(held.length - 1) >> 1]) / 2;
          expect(row).toEqual([total(held), median, past[first - 1][1]]);
        }
        spare.restore(pipeline.snapshot());
        [pipeline, spare] = [spare, random.pick([pipeline, plan.create()])];
      }
      expect(pipeline.status).toBe("ready");
    });
  },
);

test("a window of few rows touches few pages, however long it runs", async () => {
  const pipeline = (await loadPipeline({ features })).create();
  for (const i of range(70_000)) quote(pipeline, 1000 * i, 1 + (i % 7));
  const { bytes } = Reflect.get(pipeline, "memory") as { bytes: Uint8Array };
  const written = range(bytes.length >> 12).filter((page) =>
    bytes.subarray(page << 12, (page + 1) << 12).some(Boolean),
  );
  expect(written.length).toBeLessThan(30);
});
