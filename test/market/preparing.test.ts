import { setImmediate as nextTurn } from "node:timers/promises";
import { expect, test, vi } from "vitest";
import { EVENT_BYTES, EVENT_OFFSETS } from "../../src/market/events.ts";
import { EventError, type Feed, loadPipeline } from "../../src/market/index.ts";
import { survey } from "../../src/market/replay/survey.ts";
import { Stream } from "../../src/runtime/stream.ts";
import { bars, twoFeeds, writeGained, writeLeadLag } from "../ship/pipelines.ts";
import { scratchFolder } from "../support/scratch.ts";
import { quotesFeed } from "./support.ts";

async function gained(backend: "native" | "wasm" = "native") {
  const pipeline = (await loadPipeline(writeGained(scratchFolder()), { backend })).create();
  pipeline.scorer?.stream?.set({ gain: [10] });
  return pipeline;
}

test.each(["native", "wasm"] as const)("preparing in steps changes no score, in %s code", async (backend) => {
  const pipeline = await gained(backend);
  const scores = [1, 2, 3, 4].map((first) => {
    while (pipeline.prepareStep());
    return pipeline.process(bars(first, 1)).score[0];
  });
  expect(scores).toEqual([Number.NaN, Number.NaN, 70, 90]);
});

test("a pipeline passes on whether its model has more to prepare", async () => {
  const pipeline = await gained("wasm");
  const step = vi.spyOn(Stream.prototype, "prepareStep").mockReturnValueOnce(true).mockReturnValueOnce(false);
  expect([pipeline.prepareStep(), pipeline.prepareStep()]).toEqual([true, false]);
  step.mockRestore();
});

/** Two ticks together, and then some turns of the event loop. */
const burstThenIdle =
  (turns: number, onTurn = () => {}): Feed =>
  async (market, onTick) => {
    await quotesFeed([[0, 99, 1, 100, 1]])(market, () => {
      onTick();
      onTick();
    });
    for (let i = 0; i < turns; i++) {
      onTurn();
      await nextTurn();
    }
  };

test.each([false, true])("run does one slice at each idle turn until none is left (coalesce: %s)", async (coalesce) => {
  const pipeline = await gained();
  let slices = 0;
  const seen: number[] = [];
  pipeline.prepareStep = () => ++slices < 3;
  const feed = burstThenIdle(8, () => void seen.push(slices));
  await pipeline.run(feed, () => expect(slices).toBe(0), { coalesce });
  expect(seen.every((count, i) => count - (seen[i - 1] ?? 0) <= 1)).toBe(true);
  expect(slices).toBe(3);
});

test("a slice that fails makes run fail", async () => {
  const pipeline = await gained();
  pipeline.prepareStep = () => {
    throw new Error("in a slice");
  };
  await expect(pipeline.run(burstThenIdle(2), () => {})).rejects.toThrow("in a slice");
});

test("the survey tells apart answers, slices and catching up, on a given clock", async () => {
  const pipeline = (await loadPipeline(writeLeadLag(scratchFolder(), { sample: undefined }))).create();
  let millis = 0;
  let slicesLeft = 0;
  pipeline.prepareStep = () => {
    millis += 2;
    return --slicesLeft > 0;
  };
  const feed: Feed = (market, onTick) =>
    twoFeeds()(market, () => {
      millis += slicesLeft > 0 ? 4 : 1;
      slicesLeft = 5;
      onTick();
    });
  const clock = vi.spyOn(performance, "now").mockImplementation(() => millis);
  const found = await survey(pipeline, feed).finally(() => clock.mockRestore());
  expect(found).toMatchObject({ serviceNs: 1e6, prepareNs: 10e6, sliceNs: 2e6, catchUpNs: 3e6 });
});

test("the rows before a bad event are on the error, and the rest can follow", async () => {
  const events = bars(1, 1500);
  events[700 * EVENT_BYTES + EVENT_OFFSETS.kind] = 200;
  const expected = (await gained()).process(Buffer.concat([bars(1, 700), bars(702, 799)])).score;
  const pipeline = await gained();
  const error: EventError = await Promise.resolve()
    .then(() => pipeline.process(events))
    .catch((thrown) => thrown);
  expect(error).toBeInstanceOf(EventError);
  const rest = pipeline.process(events.subarray((error.index + 1) * EVENT_BYTES));
  expect([...error.rows.score, ...rest.score]).toEqual([...expected]);
});
