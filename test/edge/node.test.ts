import { execFile } from "node:child_process";
import { mkdirSync, readdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { promisify } from "node:util";
import { expect, it } from "vitest";
import { range } from "../../src/base/lists.ts";
import { syntheticLines } from "../../src/market/feeds/synthetic.ts";
import { loadPipeline, recordedFeed } from "../../src/market/index.ts";
import { example, ROOT, scratchFile, scratchFolder } from "../support/scratch.ts";
import {
  accumulating,
  brittle,
  crashingBundle,
  Desk,
  eventually,
  isUnbroken,
  linear,
  lookUp,
  startCommand,
  windowed,
} from "./support.ts";
import { worldOf } from "./world.js";

/** What the library gives for the desk's present model, if it has seen the ticks from `first` on. */
async function scoresOf(desk: Desk, count: number, first = 0): Promise<number[]> {
  const [pipeline, next] = [(await loadPipeline(desk.pipeline)).create(), worldOf(1)];
  return range(count).map((i) => {
    next(pipeline.market);
    if (i >= first) pipeline.tick();
    return pipeline.score;
  });
}

const near = (scores: readonly number[]) =>
  scores.map((score) => (Number.isNaN(score) ? null : expect.closeTo(score, 3)));

/** Holds the feed at tick 100 while the new model is built, and switches at tick 150. */
async function swapping(desk: Desk, change: () => void) {
  desk.steer({ until: 100 });
  const served = await desk.serve();
  await eventually(() => expect(served.signals).toHaveLength(100));
  change();
  const answer = await served.reload({ sequence: 150 });
  desk.steer({ until: 200, end: true });
  await served.closed;
  expect(isUnbroken(served.signals)).toBe(true);
  return { ...answer, signals: served.signals, scores: served.signals.map(({ score }) => score) } as const;
}

it("records a failed check once, by its message, and answers again afterwards", async () => {
  const desk = new Desk(lookUp);
  desk.steer({ until: 20, size: 10_000 });
  const { signals, log, closed } = await desk.serve();
  await eventually(() => expect(signals).toHaveLength(20));
  desk.steer({ until: 30, end: true });
  await closed;
  expect([signals[19].score, signals[29].score]).toEqual([null, 1]);
  const failed = { event: "failed", from: 0, reason: expect.stringMatching(/index/) };
  for (const entries of [desk.record, log])
    expect(entries.filter(({ event }) => event === "failed")).toMatchObject([failed]);
});

it("starts from a script on the command line", async () => {
  const { pipeline, feed, dir } = new Desk(undefined);
  const script = `import { startNode } from ${JSON.stringify(join(ROOT, "build/edge/index.js"))};
    const node = await startNode(${JSON.stringify({ pipelines: [pipeline], feed: [feed], dir })});
    await node.close();
    console.log("closed");`;
  const { stdout } = await promisify(execFile)(process.execPath, ["--input-type=module", "-e", script]);
  expect(stdout).toBe("closed\n");
});

it("plays a recording to the same signals as the library, and ends with it", async () => {
  const recording = scratchFile("ticks.txt", [...syntheticLines(150)].join(""));
  const [pipeline, dir] = [example("binance/pipeline.json"), scratchFolder()];
  const expected: object[] = [];
  let sequence = 0;
  await (await loadPipeline(pipeline)).create().run(recordedFeed([recording]), ({ side, score, timestamp }) => {
    if (side !== 0) expected.push({ sequence, side, score, time: String(timestamp) });
    sequence++;
  });
  const file = join(dir, "signals.jsonl");
  const { closed } = startCommand([
    "serve",
    pipeline,
    "--feed",
    recording,
    "--speed",
    "Infinity",
    "--dir",
    dir,
    "--signals-out",
    file,
  ]);
  expect(await closed).toEqual([0, null]);
  const found = readFileSync(file, "utf8").trim().split("\n");
  expect(sequence).toBeGreaterThan(2 ** 15);
  expect(
    found.map((line) => JSON.parse(line)).map(({ sequence, side, score, time }) => ({ sequence, side, score, time })),
  ).toEqual(expected);
});

it("switches at a sequence number to a model whose longer window is already full, and records it", async () => {
  const settings = { options: { window: { x: 1 } } };
  const desk = new Desk(windowed(8), settings);
  const before = await scoresOf(desk, 150);
  const { scores, signals } = await swapping(desk, () => desk.setModel(windowed(140), settings));
  expect(scores).toEqual(near([...before, ...(await scoresOf(desk, 200)).slice(150)]));
  const served = desk.record.filter(({ event }) => event === "serving");
  expect(served.map(({ from, by }) => [from, by])).toEqual([0, 150].map((from) => [from, "the file model.onnx"]));
  expect([149, 150].map((i) => signals[i].release)).toEqual(served.map(({ release }) => release.slice(0, 12)));
});

it.each(["reset", "replay", "carry"])("starts carried state by the policy %s", async (onSwap) => {
  const settings = { options: { state: { sum: "y" } }, onSwap };
  const desk = new Desk(accumulating(1), settings);
  const before = await scoresOf(desk, 150);
  const { scores } = await swapping(desk, () => desk.setModel(accumulating(3), settings));
  const after = (await scoresOf(desk, 200, onSwap === "replay" ? 0 : 150)).slice(150);
  expect(scores).toEqual(near([...before, ...after.map((score) => score + (onSwap === "carry" ? before[149] : 0))]));
});

it("keeps a working model when the new one is damaged, crashes, gives NaN or has no policy for its state", async () => {
  const desk = new Desk(linear(1));
  desk.steer({ size: 1000 });
  const served = await desk.serve();
  const faults = [
    [() => desk.setModel(Uint8Array.of(8, 1, 58, 200)), /model\.bin/],
    [async () => desk.setModel(await crashingBundle()), /crashed, with SIG/],
    [() => desk.setModel(brittle(1)), /scores were not finite/],
    [() => desk.setModel(accumulating(1), { options: { state: { sum: "y" } } }), /set model.onSwap/],
    [() => desk.setModel(accumulating(1), { options: { state: { sum: "y" } }, onSwap: "carry" }), /cannot carry on/],
  ] as const;
  for (const [change, reason] of faults) {
    await change();
    expect((await served.reload()).error).toMatch(reason);
  }
  await served.kill("SIGTERM");
  expect(isUnbroken(served.signals)).toBe(true);
  expect(new Set(served.signals.map(({ release, status }) => `${release} ${status}`)).size).toBe(1);
  expect(desk.record.filter(({ event }) => event === "refused")).toHaveLength(faults.length);
});

it("restarts on its last good model after kill -9, on a full disk, and on the one before if that is damaged", async () => {
  const desk = new Desk(linear(1));
  const releaseOf = async (options = {}) => {
    const served = await desk.serve([], options);
    await eventually(() => expect(served.signals[0].status).toBe("ready"));
    return { served, release: (await served.status()).release };
  };
  const first = await releaseOf();
  desk.setModel(linear(2));
  await first.served.kill("SIGHUP");
  await eventually(() =>
    expect(JSON.parse(readFileSync(join(desk.dir, "pipelines/alpha/state.json"), "utf8")).good).toHaveLength(2),
  );
  const second = (await first.served.status()).release;
  // The file has not changed, so the first model stays the one before.
  expect((await first.served.reload()).release).toBe(second);
  await first.served.kill();
  expect(second).not.toBe(first.release);

  writeFileSync(join(desk.dir, "record.jsonl"), `${"{}\n".repeat(30_000)}{"cut sho`);
  desk.setModel(linear(3));
  const full = await releaseOf({ fullDisk: true });
  expect(full.release).toBe(second);
  expect(full.served.log.map(({ msg }) => msg)).toContain("keeping the last good model");
  await full.served.kill();

  const { good } = JSON.parse(readFileSync(join(desk.dir, "pipelines/alpha/state.json"), "utf8"));
  const files = join(desk.dir, "pipelines/alpha/files");
  expect(readdirSync(files)).toContain(good[0].release.bundle.hash);
  writeFileSync(join(files, good[0].release.bundle.hash), await crashingBundle());
  desk.setModel(Uint8Array.of(0));
  expect((await releaseOf()).release).toBe(first.release);
  await eventually(() =>
    expect(readFileSync(join(desk.dir, "record.jsonl"), "utf8")).toMatch(/\{"cut sho\n\{.*"unusable".*hash is wrong/),
  );
});

it("exits if its second pipeline's state is of a later format", async () => {
  const desk = new Desk(linear(1));
  mkdirSync(join(desk.dir, "pipelines/alpha"), { recursive: true });
  writeFileSync(join(desk.dir, "pipelines/alpha/state.json"), '{ "format": 99 }');
  const pipelines = [example("binance/pipeline.json"), desk.pipeline];
  const { closed, log } = startCommand(["serve", ...pipelines, "--synthetic", "--dir", desk.dir]);
  expect(await closed).toEqual([2, null]);
  expect(log.at(-1)?.msg).toMatch(/state\.json is of format 99/);
});

it("exits if a handler ends its pipeline's thread", async () => {
  const desk = new Desk(linear(1));
  const handler = join(desk.folder, "handler.js");
  writeFileSync(handler, "export default () => process.exit(3);");
  const { closed, log } = startCommand([
    "serve",
    desk.pipeline,
    "--feed",
    desk.feed,
    "--dir",
    desk.dir,
    "--handler",
    handler,
  ]);
  expect(await closed).toEqual([2, null]);
  expect(log.at(-1)?.msg).toMatch(/thread exited, with code 3/);
});

it("starts from `node -e`, and exits when it is closed during a reload", async () => {
  const desk = new Desk(linear(1));
  const options = { pipelines: [desk.pipeline], feed: [desk.feed], dir: desk.dir };
  const script = `import(process.argv[1]).then(async ({ startNode }) => {
    const node = await startNode(JSON.parse(process.argv[2]));
    node.reload("alpha").then(console.log, ({ message }) => console.log(message));
    await new Promise(setImmediate);
    await node.close();
  })`;
  const library = new URL("../../build/edge/index.js", import.meta.url).href;
  const { stdout } = await promisify(execFile)(process.execPath, ["-e", script, library, JSON.stringify(options)]);
  expect(stdout).toBe("it was stopped\n");
});

it("carries on when its log cannot be written", async () => {
  const desk = new Desk(linear(1));
  desk.steer({ until: 100, end: true });
  const args = ["serve", desk.pipeline, "--feed", desk.feed, "--dir", desk.dir, "--all-ticks"];
  const { child, closed } = startCommand(args, {}, "exec 2>/dev/full");
  expect((await child.stdout.toArray()).join("").trim().split("\n")).toHaveLength(100);
  expect(await closed).toEqual([0, null]);
});

it("counts ticks and stages for Prometheus, calls a handler, and changes no model without a token", async () => {
  const desk = new Desk(linear(1));
  const [handler, seen] = ["handler.js", "seen"].map((name) => join(desk.folder, name));
  const write = `(await import("node:fs")).appendFileSync`;
  writeFileSync(
    handler,
    `const add = ${write}; export default ({ sequence, side }) => add(${JSON.stringify(seen)}, sequence + " " + side + "\\n");`,
  );
  desk.steer({ until: 500, burst: 100 });
  const served = await desk.serve(["--handler", handler], { token: "" });
  await eventually(() => expect(served.signals).toHaveLength(500));
  expect(readFileSync(seen, "utf8")).toBe(served.signals.map(({ sequence, side }) => `${sequence} ${side}\n`).join(""));
  const metrics = await (await served.request("/metrics")).text();
  expect(metrics).toContain('pretick_ticks_total{pipeline="alpha",status="ready"} 500');
  expect(metrics).toContain('pretick_stage_seconds_count{pipeline="alpha",stage="model"} 38');
  expect(metrics).toContain(
    `pretick_signals_total{pipeline="alpha"} ${served.signals.filter(({ side }) => side).length}`,
  );
  expect((await served.reload()).error).toMatch(/needs a token/);
});

it("with --coalesce, answers the last tick of each burst, and still numbers them all", async () => {
  const desk = new Desk(windowed(8), { options: { window: { x: 1 } } });
  desk.steer({ until: 100, end: true });
  const served = await desk.serve(["--coalesce"]);
  await served.closed;
  const expected = (await scoresOf(desk, 100)).map((score, i) => (i % 10 === 9 ? score : Number.NaN));
  expect(served.signals.map(({ score }) => score)).toEqual(near(expected));
});

it("alerts on drift and asks for retraining, but keeps its model", async () => {
  const desk = new Desk(linear(1));
  desk.steer({ until: 6000, burst: 500 });
  const served = await desk.serve(["--drift-window", "100", "--drift-false-alarms", "30d"]);
  await eventually(() => expect(served.signals).toHaveLength(6000));
  const steady = await served.status();
  expect([steady.wantsRetraining, steady.drift.outcomes.state]).toEqual([false, "steady"]);
  desk.steer({ until: 7000, burst: 500, regime: -1 });
  await eventually(() => expect(served.signals).toHaveLength(7000));
  expect(await served.status()).toMatchObject({
    wantsRetraining: true,
    release: steady.release,
    drift: { outcomes: { state: "drifted", columns: expect.arrayContaining(["edge"]) } },
  });
  const finding = { of: "outcomes", column: "edge", aspect: "level", direction: "down" };
  const recorded = (event: string) =>
    expect(desk.record).toContainEqual(expect.objectContaining({ event, ...finding }));
  const metrics = async () => (await served.request("/metrics")).text();
  await eventually(() => recorded("drift"));
  expect(served.log).toContainEqual(expect.objectContaining({ msg: "drift", level: "warn", ...finding }));
  expect(await metrics()).toContain('of="outcomes",symbol="",column="edge",aspect="level",direction="down"} 10');

  desk.steer({ until: 7500, burst: 500 });
  await eventually(() => expect(served.signals).toHaveLength(7500));
  await eventually(() => recorded("steady"));
  expect(await served.status()).toMatchObject({ wantsRetraining: false, drift: { outcomes: { state: "steady" } } });
  expect(await metrics()).not.toContain('column="edge"');
});

it.each([
  [["--grpc-port", "1"], /--grpc-port is not for a pipeline/],
  [["--broker", "nats://127.0.0.1:1"], /--trust/],
  [[], /no live feed/],
  [["--synthetic", "--drift-false-alarms", "0"], /drift options: falseAlarmMillis/],
  [["--synthetic", "--name", "a.b"], /node's name/],
  [["--synthetic", "--port", "0", "--host", "0.0.0.0"], /needs a token/],
])("refuses %j", async (flags, reason) => {
  const desk = new Desk(linear(1));
  const { closed, log } = startCommand(["serve", desk.pipeline, "--dir", desk.dir, ...flags], { PRETICK_TOKEN: "" });
  expect(await closed).toEqual([2, null]);
  expect(log.at(-1)?.msg).toMatch(reason);
});
