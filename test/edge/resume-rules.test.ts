// What one symbol makes of its saved state, without a node around it.
import { expect, it } from "vitest";
import { defined } from "../../src/base/errors.ts";
import { range } from "../../src/base/lists.ts";
import { SymbolBoard } from "../../src/edge/hot/board.ts";
import { resume, type Start, stateOf } from "../../src/edge/hot/resume.ts";
import { TickRing } from "../../src/edge/hot/ring.ts";
import { type RunnerHost, SymbolRunner } from "../../src/edge/hot/symbol-runner.ts";
import type { PipelineFile } from "../../src/market/index.ts";
import type { Market } from "../../src/market/market.ts";
import { loadFeatures, readPipeline } from "../../src/market/pipeline/load.ts";

const START = 1_700_000_040;

/** One symbol, which lists its rows, and can be restarted. */
async function symbolOf(file: PipelineFile) {
  const source = readPipeline(file);
  const { config } = source;
  const ring = TickRing.create(config.features.length);
  const table = ring.addTable(1, config.features.length);
  const features = { number: 1, id: "one", loaded: await loadFeatures(source), config, table };
  const rows: { isWarm: boolean; priced: boolean; values: number[] }[] = [];
  const starts: Start[] = [];
  const host: RunnerHost = {
    pipeline: "alpha",
    ring,
    board: SymbolBoard.create(1),
    coalesces: false,
    timesNextRow: false,
    onAnswer: ({ serving: { isWarm, priced, features } }) =>
      void rows.push({ isWarm, priced, values: [...features.row] }),
    beforeRow() {},
    madeRow() {},
    answerLater() {},
    afterMessage() {},
    standbyFailed() {},
  };
  let runner = new SymbolRunner(0, config, features, host);
  return {
    rows,
    starts,
    send(second: number, write: (market: Market) => void): void {
      runner.market.advance({ seconds: START + second, nanos: 0 });
      write(runner.market);
      runner.onTick();
    },
    /** The node is back at that second, by the machine's clock. */
    restart(second = 1e6): void {
      const state = defined(stateOf(runner, Infinity));
      expect(stateOf(runner, state.features.length - 1)).toBeUndefined();
      runner = new SymbolRunner(0, config, features, host);
      runner.beforeFirstEvents = (events) => starts.push(resume(runner, state, events, 1000 * (START + second)));
      rows.length = 0;
    },
  };
}

const tick = (market: Market): void => market.setBook([[99, 1]], [[101, 1]]);
const bar =
  (price: number) =>
  (market: Market): void => {
    market.setPeriod(60e9);
    market.setPrice(price);
  };

it.each([
  { next: 61, back: 1e6, kind: "unbroken" },
  { next: 120, back: 1e6, kind: "interrupted" },
  { next: 600, back: 30, kind: "unbroken" },
  { next: 600, back: 58, kind: "interrupted" },
])("is $kind if the node is back at $back s, and the next bar comes at $next s", async ({ next, back, kind }) => {
  const symbol = await symbolOf({ features: ["diff(mid)"] });
  symbol.send(0, bar(100));
  symbol.restart(back);
  symbol.send(next, bar(103));
  expect(symbol.starts).toEqual([{ kind, seconds: next }]);
  expect(symbol.rows[0].values).toEqual([kind === "unbroken" ? 3 : Number.NaN]);
});

it.each([
  { next: 20, value: 107 },
  { next: 61, value: Number.NaN },
])("interrupts only the instruments that may have missed something, at $next s", async ({ next, value }) => {
  const symbol = await symbolOf({ instruments: { a: {}, b: {} }, features: ["diff(mid)", "b.lag(mid)"] });
  symbol.send(0, (market) => bar(107)(market.instrument("b")));
  for (const second of [1, 2]) symbol.send(second, tick);
  symbol.restart();
  symbol.send(next, tick);
  expect(symbol.rows[0].values).toEqual([Number.NaN, value]);
});

it("makes no row of the old book while it samples by the clock", async () => {
  const symbol = await symbolOf({ sample: "1s", bridge: "10s", features: ["rollingCount(50s)", "mid"] });
  for (const second of range(61)) symbol.send(second, tick);
  symbol.restart();
  for (const second of [66, 67, 68]) symbol.send(second, tick);
  // The rows of seconds 60, 66 and 67. The last has those from 18 to 59, and its own.
  expect(symbol.rows).toEqual([
    { isWarm: false, priced: false, values: [Number.NaN, Number.NaN] },
    { isWarm: false, priced: true, values: [Number.NaN, 100] },
    { isWarm: true, priced: true, values: [43, 100] },
  ]);
});
