import { expect, test } from "vitest";
import { range, total } from "../../src/base/lists.ts";
import { EVENT_BYTES } from "../../src/market/events.ts";
import { decode, loadPipeline, type PipelineFile, syntheticFeed } from "../../src/market/index.ts";
import { forSeeds, Random } from "../support/random.ts";
import { book, columnEvents, type Event, type Message, tableOf } from "./formulas/support.ts";

type Sample = PipelineFile["sample"];

interface Change {
  readonly millis: number;
  readonly mid: number;
  readonly sizes: number[];
}

/** For each row, its time and how many messages it has seen. */
function plainRows(changes: readonly Change[], sample: Sample): [millis: number, seen: number][] {
  if (sample === undefined) return changes.map(({ millis }, i) => [millis, i + 1]);
  if (typeof sample === "string") {
    const step = Number.parseInt(sample, 10);
    return range(changes[changes.length - 1].millis)
      .filter((time) => time % step === 0 && time >= changes[0].millis)
      .map((time) => [time, changes.findIndex(({ millis }) => millis > time)]);
  }
  let amount = 0;
  return changes.flatMap(({ millis, sizes }, i): [number, number][] => {
    amount += "trades" in sample ? sizes.length : total(sizes);
    if (amount < Object.values(sample)[0]) return [];
    amount = 0;
    return [[millis, i + 1]];
  });
}

const SAMPLES: Sample[] = [undefined, "10ms", { trades: 5 }, { volume: 12 }];

test.each(SAMPLES)("rows sampled by %j equal a plain model", (sample) =>
  forSeeds(5, async (random) => {
    let millis = random.int(0, 10);
    const changes = range(300).map(() => {
      millis += random.pick([0, 1, 5, 5, 10, 45]);
      return { millis, mid: random.int(90, 110), sizes: range(random.int(0, 3)).map(() => random.int(1, 6)) };
    });
    const table = await tableOf(
      { features: ["mid", "tradeVolume"], sample },
      changes.map(({ millis, mid, sizes }) => [
        millis,
        [...book(mid), ...sizes.map((size): Event => ["buy", mid, size])],
      ]),
    );
    const rows = plainRows(changes, sample);
    expect(table.millis).toEqual(rows.map(([time]) => time));
    expect(table.features).toEqual([
      rows.map(([, seen]) => changes[seen - 1].mid),
      rows.map(([, seen], i) => total(changes.slice(rows[i - 1]?.[1], seen).flatMap(({ sizes }) => sizes))),
    ]);
  }),
);

test("a clock gives rows through a silence only until the feed is stale", async () => {
  const messages = [0, 3_600_000, 3_600_015].map((time): Message => [time, book(100)]);
  const { millis, statuses } = await tableOf({ features: ["mid"], sample: "10ms", staleAfter: "35ms" }, messages);
  expect(millis.filter((_, i) => statuses[i] === "ready")).toEqual([0, 10, 20, 30, 3_600_000, 3_600_010]);
  expect(millis.length).toBeLessThan(9);
});

const FEATURES = [
  "imbalance(3)",
  "zscore(ofi(20ms), 50ms)",
  "log(mid) + tanh(return(30ms)) + sin(timeOfDay) + exp(-spread) ^ 1.3",
  "ema(tradeVolume, 40ms) + ema(microprice, 9)",
  "rollingCorr(mid, bidSize(1), 20)",
  "rollingSlope(microprice, 200ms)",
  "rollingArgMax(microprice, 150ms)",
  "rollingRank(microprice, 90)",
  "rollingQuantile(microprice, 300ms, 0.3)",
];

/** Each row as text, with every bit of its values. */
function rowsOf(table: { time: BigInt64Array; status: ArrayLike<number>; features: readonly Float64Array[] }) {
  return Array.from(table.time, (time, row) => [time, table.status[row], table.features.map((f) => f[row])].join());
}

async function opened(sample: Sample) {
  const plan = await loadPipeline({ features: FEATURES, sample, trustBeyondSnapshot: true });
  const events = await decode(plan, syntheticFeed(20));
  const whole = rowsOf(plan.create().process(events));
  expect(whole.at(-1)).not.toContain("NaN");
  const random = new Random(1);
  // Anywhere, so also in the middle of a message.
  const cuts = range(6).map(() => EVENT_BYTES * random.int(1, events.length / EVENT_BYTES - 1));
  return { plan, events, whole, cuts };
}

const FAST_SAMPLES: Sample[] = [undefined, "10ms", { trades: 2 }, { volume: 0.5 }];

test.each(FAST_SAMPLES)("under sampling by %j, neither a cut nor a snapshot changes a row", async (sample) => {
  const { plan, events, whole, cuts } = await opened(sample);
  for (const cut of cuts) {
    const [first, second] = [plan.create(), plan.create()];
    const before = rowsOf(first.process(events.subarray(0, cut)));
    expect(before).toEqual(whole.slice(0, before.length));
    second.restore(first.snapshot());
    expect(rowsOf(second.process(events.subarray(cut)))).toEqual(whole.slice(before.length));
  }
});

test.each([undefined, "10ms"])(
  "under sampling by %j, single ticks and WebAssembly give the same bits",
  async (sample) => {
    const { plan, events, whole } = await opened(sample);
    const rows: string[] = [];
    await plan
      .create()
      .run(syntheticFeed(20), ({ timestamp, features }) => rows.push([timestamp, features.row].join()));
    expect(rows).toEqual(whole.map((row) => row.replace(/,\d+/, "")));
    const portable = await loadPipeline({ features: FEATURES, sample, trustBeyondSnapshot: true }, { backend: "wasm" });
    expect(rowsOf(portable.create().process(events))).toEqual(whole);
  },
);

test("what fades through a long calm stays finite, and has the same bits in WebAssembly", async () => {
  const features = ["decayedSum(x, 2ms)", "ema(x, 5)", "ema(x, 2ms)", "zscore(x, 5ms)", "zscore(x + 0.1, 5ms)"];
  const events = columnEvents([range(6000).map((row) => (row < 10 ? row : 0))]);
  const tables = [];
  for (const backend of ["native", "wasm"] as const) {
    const plan = await loadPipeline({ define: ["x = column(x)"], features }, { backend });
    tables.push(plan.create().process(events));
  }
  expect(rowsOf(tables[1])).toEqual(rowsOf(tables[0]));
  expect(tables[0].features.map((column) => column.every((value) => Math.abs(value) < 100))).not.toContain(false);
});
