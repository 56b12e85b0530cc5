// A node that is stopped or killed, against one pipeline that hears the same messages and never stops.
import { existsSync, mkdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, it } from "vitest";
import { range } from "../../src/base/lists.ts";
import { loadPipeline } from "../../src/market/index.ts";
import { Desk, eventually, linear, type Served, windowed } from "./support.ts";

const WINDOW = { options: { window: { x: 1 } } };
const SLOW = { bridge: "20ms", features: ["zscore(ofi(1ms), 100ms)", "rollingMean(bidSize(1), 200ms)"] };
const OVER_BARS = { features: ["ema(mid, 8)", "return(3)"] };

const MESSAGES = {
  ticks: `market.advance({ seconds: 1.7e9 + Math.floor(i / 1000), nanos: (i % 1000) * 1e6 });
    if (i >= booksFrom) market.setBook([[99 + Math.sin(i * seed), 2 + Math.cos(i)]], [[102, 1]]);`,
  bars: `market.advance({ seconds: 1.7e9 + 60 * i, nanos: 0 });
    market.setPeriod(60e9);
    market.setPrice(100 + Math.sin(i * seed));`,
};

/** A desk whose feed sends the messages from `from` up to `to`, and then waits. */
class Market {
  readonly desk: Desk;
  readonly #code: string;

  constructor(desk: Desk, kind: keyof typeof MESSAGES) {
    this.desk = desk;
    this.#code = MESSAGES[kind];
  }

  stateFile(name = "features"): string {
    return join(this.desk.dir, "pipelines", "alpha", "saved", `${name}.state`);
  }

  async serve(from: number, to: number, { symbols = 1, booksFrom = 0 } = {}): Promise<Served> {
    writeFileSync(
      this.desk.feed,
      `export default (market, onTick, { symbol = "S1" }) => {
        const [seed, booksFrom] = [Number(symbol.slice(1)), ${booksFrom}];
        for (let i = ${from}; i < ${to}; i++) { ${this.#code} onTick(); }
        return new Promise(() => {});
      };`,
    );
    const served = await this.desk.serve();
    await eventually(() => expect(served.signals).toHaveLength(symbols * (to - from)));
    return served;
  }

  async run(from: number, to: number, options = {}): Promise<Served> {
    const served = await this.serve(from, to, options);
    await served.kill("SIGTERM");
    expect(await served.closed).toEqual([0, null]);
    return served;
  }

  /** The scores of the last stretch of messages. With `halts`, trading is halted between two stretches. */
  async expected(stretches: readonly (readonly [number, number])[], halts: boolean, seed = 1) {
    const pipeline = (await loadPipeline(this.desk.pipeline)).create();
    const send = new Function("market", "i", "seed", "booksFrom", this.#code);
    const scores = stretches.map(([from, to]) => {
      if (halts && from > 0) for (const suspended of [true, false]) pipeline.market.suspended = suspended;
      return range(to - from).map((i) => {
        send(pipeline.market, from + i, seed, 0);
        pipeline.tick();
        return Number.isNaN(pipeline.score) ? null : pipeline.score;
      });
    });
    return scores[scores.length - 1];
  }
}

const scoresOf = ({ signals }: Served, symbol?: string) =>
  signals.filter((signal) => !symbol || signal.symbol === symbol).map(({ score }) => score);
const statusesOf = ({ signals }: Served) => new Set(signals.map(({ status }) => status));
const coldReason = ({ log }: Served) => log.find(({ msg }) => msg === "the features start cold")?.reason;

it("bridges a stop and a kill, for each symbol", async () => {
  const market = new Market(new Desk(windowed(4), WINDOW).setFeatures({ ...SLOW, symbols: ["S1", "S2"] }), "ticks");
  const stretches = [
    [0, 600],
    [605, 700],
    [705, 750],
  ] as const;
  await market.run(...stretches[0], { symbols: 2 });
  const stopped = ["S1", "S2"].map((symbol) => readFileSync(market.stateFile(symbol)));
  const second = await market.serve(...stretches[1], { symbols: 2 });
  await eventually(() => {
    for (const i of range(2)) expect(readFileSync(market.stateFile(`S${i + 1}`)).equals(stopped[i])).toBe(false);
  });
  await second.kill();
  const third = await market.run(...stretches[2], { symbols: 2 });
  for (const seed of [1, 2])
    for (const [i, served] of [second, third].entries()) {
      const expected = await market.expected(stretches.slice(0, i + 2), true, seed);
      // Five for the order flow, and three for the model's window.
      expect(expected.findIndex((score) => score !== null)).toBe(8);
      expect(scoresOf(served, `S${seed}`)).toEqual(expected);
    }
});

it("never trusts the old book, counts the break from the saved time, and starts a plugin again", async () => {
  const keys = { ...SLOW, plugins: ["tilt.js"], features: [SLOW.features[1], "tilt"] };
  const market = new Market(new Desk(linear(1)).setSign(1).setFeatures(keys), "ticks");
  await market.run(0, 300);
  const { signals } = await market.run(302, 310, { booksFrom: 306 });
  expect(signals.map(({ status }) => status)).toEqual([...Array(5).fill("warming"), ...Array(3).fill("ready")]);
  expect(statusesOf(await market.run(330, 400))).toEqual(new Set(["warming"]));
});

it("needs no warm-up between two bars, unless one is missing", async () => {
  const market = new Market(new Desk(windowed(6), WINDOW).setFeatures(OVER_BARS), "bars");
  await market.run(0, 40);
  await market.run(40, 42);
  const served = await market.run(42, 50);
  expect(statusesOf(served)).toEqual(new Set(["ready"]));
  expect(scoresOf(served)).toEqual((await market.expected([[0, 50]], false)).slice(42));
  expect(statusesOf(await market.run(51, 60))).toEqual(new Set(["warming"]));
});

it("starts cold from a state that is from the future, damaged or of other features, or cannot be saved", async () => {
  const market = new Market(new Desk(linear(1)).setFeatures(SLOW), "ticks");
  const first = await market.run(0, 600);
  const again = await market.run(0, 600);
  expect(coldReason(again)).toMatch(/no later than/);
  expect(scoresOf(again)).toEqual(scoresOf(first));

  const whole = readFileSync(market.stateFile());
  writeFileSync(market.stateFile(), Buffer.from(whole).fill(7, 900, 901));
  const damaged = await market.run(600, 620);
  expect([coldReason(damaged), statusesOf(damaged)]).toEqual([expect.stringMatching(/damaged/), new Set(["warming"])]);

  rmSync(market.stateFile());
  mkdirSync(market.stateFile());
  const { log } = await market.run(600, 620);
  expect(log.filter(({ msg }) => /cannot be saved/.test(msg))).toHaveLength(1);

  rmSync(market.stateFile(), { recursive: true });
  writeFileSync(market.stateFile(), whole);
  market.desk.setFeatures({ bridge: undefined });
  expect(coldReason(await market.run(600, 620))).toMatch(/other features/);
  expect(existsSync(market.stateFile())).toBe(false);
});
