// Programs that keep to the manual of 0.1.0. Each runs on that release when the fixtures are made, and on today's code in the tests.
import { join } from "node:path";
import { range } from "../../src/base/lists.ts";
import type * as Pretick from "../../src/index.ts";
import type * as Markets from "../../src/market/index.ts";

export const keysOf = <T extends object>(object: T) => Object.keys(object) as (keyof T & string)[];

/** Each stored bundle, with the flags that `pretick build` or `quantize` made it with. */
export const BUNDLES = {
  "window.ptk": "build signal.onnx --window ticks --target avx2,wasm",
  "threads.ptk": "build signal.onnx --threads 2 --target avx2",
  "state.ptk": "build state.onnx --state sum=y --early gain --target avx2,wasm",
  "trees.ptk": "build lightgbm.txt --target avx2,wasm",
  "int8.ptk": "quantize signal.onnx --data history.csv --window ticks --precision int8 --target avx2",
};

/** The models of the bundles that stream, with the same roles. */
export const STREAMS = {
  "window.ptk": ["signal.onnx", { window: { ticks: 1 } }],
  "state.ptk": ["state.onnx", { state: { sum: "y" }, early: ["gain"] }],
} as const;

type Arrays = Record<string, Float32Array>;

function fill(inputs: Arrays, names: readonly { name: string }[], tick: number): void {
  for (const { name } of names) inputs[name].set(inputs[name].map((_, i) => (((7 * tick + 3 * i) % 23) - 11) / 8));
}

const copyOf = (outputs: Arrays): number[] => Object.values(outputs).flatMap((values) => [...values]);

export function sessionAnswers(model: Pretick.Model): number[] {
  const session = model.createSession();
  return range(5).flatMap((tick) => {
    fill(session.inputs, model.inputs, tick);
    return copyOf(session.run());
  });
}

/** The answers that are ready, from tick `first` on. */
export function streamAnswers(stream: Pretick.Stream, first: number, ticks: number): number[] {
  return range(ticks).flatMap((tick) => {
    fill(stream.inputs, stream.takes.tick, first + tick);
    return stream.tick() === "ready" ? copyOf(stream.outputs) : [];
  });
}

export function newStream(model: Pretick.Model): Pretick.Stream {
  const stream = model.createStream();
  if (stream.takes.early.length > 0) stream.set({ gain: [0.5, -3] });
  return stream;
}

/** Each target's answers, for whole inputs and as a stream. */
export async function bundleAnswers({ load }: typeof Pretick, folder: string, name: keyof typeof BUNDLES) {
  const targets = [{ instructionSet: "avx2" }, { backend: "wasm" }] as const;
  const answers = [];
  for (const options of targets.slice(0, BUNDLES[name].includes("wasm") ? 2 : 1)) {
    const model = await load(join(folder, name), options);
    const ticks = model.explain().stream ? streamAnswers(newStream(model), 0, 24) : [];
    answers.push({ inputs: model.inputs, outputs: model.outputs, whole: sessionAnswers(model), ticks });
    model.dispose();
  }
  return answers;
}

/** Every feature that the manual lists for a book, as a model's list of features may spell them. */
export const FEATURES = [
  ...["mid", "microprice", "spread", "imbalance(3)", "bidPrice(2)", "bidSize(2)", "askPrice(1)", "askSize(1)"],
  ...["return(0.1s)", "volatility(100ms)", "ofi(50000us)", "tradeFlow(200ms)", "zscore(ofi(50ms),0.5s)"],
  ...["scale(mid, 6e4, 2.50)", "fromMid(askPrice(2))", "context(context.json, 5)"],
];

/** Tells of a book in each of the ways that the manual has for a feed of the user's own. */
export function ownFeed({ Orders }: typeof Markets): Markets.Feed {
  return async (market, onTick) => {
    const orders = new Orders(market.book);
    const order = (id: number, price: number, size: number) => ({
      idLow: id,
      idHigh: 0,
      isBid: price < 100,
      price,
      size,
    });
    const levels = () =>
      market.setBook(
        [
          [99, 2],
          [98, 1],
        ],
        [
          [101, 6],
          [102, 1],
        ],
      );
    const confirmed = (change: () => unknown) => () => {
      change();
      market.confirmBook();
    };
    const steps = [
      levels,
      () => market.trade(-3),
      confirmed(() => market.book.bids.set(99.5, 4)),
      confirmed(() => market.book.bids.set(99.5, 0)),
      () => Object.assign(market.book, { broken: true }),
      confirmed(() => {
        market.book.clear();
        market.book.bids.set(97, 1);
        market.book.asks.set(103, 3);
      }),
      () => Object.assign(market, { suspended: true }),
      () => Object.assign(market, { suspended: false }),
      confirmed(() => {
        market.book.clear();
        for (const [id, price] of [99, 99, 101, 102].entries()) orders.put(order(id, price, id + 1));
      }),
      confirmed(() => orders.reduce(order(2, 101, 3))),
      confirmed(() => market.book.bids.set(104, 1)),
    ];
    for (const [i, step] of steps.entries()) {
      market.advance({ seconds: 1_700_000_000, nanos: i * 1e6 });
      step();
      onTick();
    }
  };
}

/** Every so many ticks, with the features of those that are ready. */
export async function pipelineAnswers(plan: Markets.PipelinePlan, feed: Markets.Feed, every = 1) {
  const answers: { status: string; time: string; values: number[] }[] = [];
  let count = 0;
  await plan.create().run(feed, ({ status, timestamp, features, score }) => {
    const values = status === "ready" ? [...features.row, ...(Number.isNaN(score) ? [] : [score])] : [];
    if (count++ % every === 0) answers.push({ status, time: String(timestamp), values });
  });
  return answers;
}

export async function marketAnswers(markets: typeof Markets, folder: string) {
  const open = (name: string) => markets.loadPipeline(join(folder, name));
  const recording = () => markets.recordedFeed([join(folder, "recording.txt")]);
  const plan = await open("features.json");
  return {
    names: plan.config.features,
    asOf: plan.create().features.contexts.map(({ asOf }) => asOf),
    features: await pipelineAnswers(plan, recording(), 101),
    bundled: await pipelineAnswers(await open("bundled.json"), recording(), 101),
    ownFeed: await pipelineAnswers(await markets.loadPipeline({ features: ["mid", "imbalance(1)"] }), ownFeed(markets)),
  };
}

/** Each was trained for two epochs with a checkpoint, and for four without. */
export const TRAININGS = {
  mlp: "mlp --hidden 8",
  lstm: "lstm --hidden 4 --rows 4 --loss quantile",
  tuned: "mlp.onnx --layers head --loss squared --quantize int8",
  sequence: "cumulative.onnx",
};

export const trainingCommand = (name: keyof typeof TRAININGS, epochs: number): string[] =>
  `train ${TRAININGS[name]} --data rows.csv --predict label(50ms) --epochs ${epochs} --json`.split(" ");

/** A node that answers the recording and ends. */
export const PLAY = "serve pipeline.json --feed recording.txt --speed Infinity --all-ticks".split(" ");
