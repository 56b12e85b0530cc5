import { join } from "node:path";
import { describe, expect, it } from "vitest";
import { range } from "../../src/base/lists.ts";
import { calibrateDrift } from "../../src/edge/drift/index.ts";
import { DriftWatch, type DriftWatchOptions, driftOfEach } from "../../src/edge/drift-watch.ts";
import { syntheticFeed } from "../../src/market/feeds/synthetic.ts";
import { loadPipeline } from "../../src/market/index.ts";
import { readPipeline } from "../../src/market/pipeline/load.ts";
import { Random } from "../support/random.ts";

const EXAMPLE = join(import.meta.dirname, "../../examples/binance/pipeline.json");
const WINDOW = 50;
const { config } = readPipeline(EXAMPLE);
const WIDTH = config.features.length;

/** Each symbol's features lie around a value of their own. */
function watching(symbols: string[], options: DriftWatchOptions = {}) {
  const random = new Random(1);
  const changes: object[] = [];
  const watch = new DriftWatch(
    { ...config, symbols },
    { window: WINDOW, ...options, onChange: (event, of, finding) => changes.push({ event, of, ...finding }) },
  );
  const tick = { status: "ready", mid: 1, priced: true, afterBreak: false, score: Number.NaN } as const;
  let time = 0;
  const play = (windows: number, { shifted = -1, by = 5, only = range(symbols.length) } = {}) => {
    for (let i = 0; i < windows * WINDOW; i++, time += 1e7)
      for (const symbol of only) {
        const row = new Float64Array(WIDTH).map(() => 100 * symbol + random.uniform());
        if (symbol === shifted) row[0] -= by;
        watch.add({ ...tick, time, row }, symbol);
      }
    return watch.status.features;
  };
  return { watch, play, changes };
}

function referenceOf(symbol?: string) {
  const random = new Random(2);
  const rows = new Float32Array(40 * WINDOW * WIDTH).map(() => random.uniform());
  return { features: { ...calibrateDrift(config.features, rows, { window: WINDOW }), symbol } };
}

describe("a pipeline's drift", () => {
  it("compares each symbol with its own past, whichever of them tick, and names the one that drifts", () => {
    const { watch, play, changes } = watching(["A", "B"]);
    expect(play(39).state).toBe("calibrating");
    expect(play(10).state).toBe("steady");
    expect(play(20, { only: [1] }).state).toBe("steady");
    const finding = { symbol: "B", name: "imbalance(1)", aspect: "level", direction: "down" };
    expect(play(4, { shifted: 1 })).toMatchObject({ state: "drifted", columns: ["imbalance(1)"], findings: [finding] });
    expect(watch.wantsRetraining).toBe(false);
    play(1, { shifted: 1 });
    expect(watch.wantsRetraining).toBe(true);
    expect(play(2)).toMatchObject({ state: "steady", columns: [], findings: [] });
    expect(changes).toMatchObject(["drift", "steady"].map((event) => ({ event, of: "features", ...finding })));
  });

  it.each([
    [["A", "B"], "A", "drifted"],
    [["A", "B"], "C", "calibrating"],
    [["A", "B"], undefined, "calibrating"],
    [["A"], undefined, "drifted"],
  ])("of %j holds a reference from %s only against that symbol", (symbols, symbol, state) => {
    const { play, changes } = watching(symbols, { references: referenceOf(symbol) });
    play(5);
    expect(changes).toEqual([]);
    expect(play(1, { shifted: 0 }).state).toBe(state);
  });

  it("watches every symbol, though it thins their rows", () => {
    const { play } = watching(range(20).map((i) => `S${i}`));
    expect(play(45).state).toBe("steady");
    expect(play(2, { shifted: 19 }).findings).toMatchObject([{ symbol: "S19" }]);
  });

  it("shares the node's false alarms among its pipelines and symbols", () => {
    const scoreOf = (symbols: string[], pipelines: number, falseAlarmMillis: number) => {
      const options = { ...driftOfEach(pipelines, { falseAlarmMillis }), references: referenceOf("A") };
      return watching(symbols, options).play(3, { shifted: 0, by: 0.2, only: [0] }).score;
    };
    expect(scoreOf(["A", "B"], 3, 1e6)).toBeCloseTo(scoreOf(["A"], 1, 6e6), 9);
    expect(scoreOf(["A", "B"], 3, 1e6)).toBeLessThan(scoreOf(["A"], 1, 1e6));
  });

  it("stays quiet on the demo's feed, and finds a model whose scores have shifted", async () => {
    const events: string[] = [];
    let now = 0;
    const watch = new DriftWatch(config, {
      onChange: (event, _, { name, direction }) =>
        events.push(`${now < 200 ? "early " : ""}${event} ${name} ${direction}`),
    });
    const pipeline = (await loadPipeline(EXAMPLE)).create();
    await pipeline.run(syntheticFeed(215), ({ time, status, mid, priced, afterBreak, score, features }) => {
      now = time / 1e9;
      watch.add({ time, status, mid, priced, afterBreak, score: now < 200 ? score : score + 30, row: features.row });
    });
    expect(events[0]).toBe("drift score up");
    expect(events).toContain("drift error down");
    expect(watch.wantsRetraining).toBe(true);
  });
});
