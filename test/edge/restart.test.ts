// What a node serves after a restart or a reload, when its files have changed.
import { existsSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, it } from "vitest";
import { requireReloadable } from "../../src/edge/release/keys.ts";
import { readPipeline } from "../../src/market/pipeline/load.ts";
import { describeShared, SHARED } from "../support/shared.ts";
import { Desk, eventually, FEATURES, linear, TILT } from "./support.ts";

const statePath = (desk: Desk, name = "state.json") => join(desk.dir, "pipelines/alpha", name);

describeShared("external weights", () => {
  it("are read again when only their file has changed", async () => {
    const desk = new Desk(linear(1)).setFeatures({ features: ["imbalance(1)"] });
    const runWith = (weights: string) => {
      for (const name of ["model.onnx", "model.onnx.data"])
        writeFileSync(
          join(desk.folder, name),
          readFileSync(join(SHARED, "reports/other/external_weights", weights, name)),
        );
      return desk.play();
    };
    const [a, b, again] = [await runWith("a"), await runWith("b"), await runWith("b")];
    expect(a.score).not.toBe(0);
    expect(b.score).toBe(-Number(a.score));
    expect(again).toEqual(b);
    expect(desk.record.filter(({ event }) => event === "accepted")).toHaveLength(2);
  });
});

it("signals no more once the file has no model, after a reload or a restart", async () => {
  const desk = new Desk(linear(1));
  const served = await desk.serve();
  desk.setModel(undefined);
  expect((await served.reload({ sequence: 1e9 })).error).toMatch(/withdrawing a model cannot be scheduled/);
  expect(await served.reload()).toEqual({ release: null });
  await eventually(() => expect(served.signals.at(-1)).toMatchObject({ release: null, score: null, side: 0 }));
  await served.kill();
  expect(await desk.play()).toMatchObject({ release: null, score: null, side: 0 });
});

it("keeps to a reload's moment through restarts", async () => {
  const desk = new Desk(linear(1));
  const first = await desk.play();
  const schedule = async (weight: number, moment: object) => {
    desk.steer({ until: 0 });
    const served = await desk.serve();
    desk.setModel(linear(weight));
    const { release } = await served.reload(moment);
    await served.kill();
    return release.slice(0, 12);
  };
  await schedule(-1, { time: "2999-01-31T13:30:00Z" });
  expect(await desk.play(500)).toMatchObject({ release: first.release });
  rmSync(statePath(desk, `files/${JSON.parse(readFileSync(statePath(desk), "utf8")).scheduled.release.bundle.hash}`));
  expect(await desk.play()).toEqual(first);

  const second = await schedule(2, { sequence: 450 });
  expect(await desk.play(450)).toMatchObject({ release: first.release });
  expect(await desk.play(451)).toMatchObject({ release: second });
  expect(await desk.play()).toMatchObject({ release: second, score: 2 * Number(first.score) });
});

it.each([
  [{ feed: { exchange: "binance", symbol: "ETHUSDT" } }, "feed.symbol"],
  [{ staleAfter: "1s", labels: ["5s"], maxLevels: 99 }, "staleAfter, maxLevels"],
  [{ data: { timeZone: "UTC" } }, "data.timeZone"],
  [{ name: "beta" }, "name"],
] as const)("cannot reload %j", (change, keys) => {
  const file = { features: FEATURES, feed: { exchange: "binance", symbol: "BTCUSDT" } } as const;
  const { config } = readPipeline(file);
  requireReloadable(config, readPipeline({ ...file, staleAfter: "5000ms", model: { file: "other.onnx" } }).config);
  expect(() => requireReloadable(config, readPipeline({ ...file, ...(change as object) }).config)).toThrow(
    `but ${keys} changed`,
  );
});

it("takes up other plugin code by a reload, and restarts on the code that it has stored", async () => {
  const desk = new Desk(linear(1)).setFeatures(TILT).setSign(1);
  const first = await desk.play();
  desk.steer({});
  const served = await desk.serve();
  desk.setSign(-1).setFeatures({ staleAfter: "1s" });
  expect((await served.reload()).error).toMatch(/but staleAfter changed too: restart/);
  desk.setFeatures({ staleAfter: undefined });
  const { release } = await served.reload();
  await eventually(() => expect(JSON.parse(readFileSync(statePath(desk), "utf8")).good[0].id).toBe(release));
  await served.kill();
  const second = await desk.setSign(1).setModel(Uint8Array.of(0)).play();
  expect(second).toMatchObject({ score: -Number(first.score), release: release.slice(0, 12) });
});

it("gives another context snapshot another release", async () => {
  const desk = new Desk(linear(1)).setFeatures({ features: ["context(past.json, 1)", "bidSize(1)"] });
  const runWith = (outcome: number) => {
    writeFileSync(
      join(desk.folder, "past.json"),
      JSON.stringify({ features: ["mid"], asOf: 0, states: [[1, outcome]] }),
    );
    return desk.play();
  };
  const [first, second] = [await runWith(3), await runWith(-3)];
  expect([first.score, second.score]).toEqual([3, -3]);
  expect(second.release).not.toBe(first.release);
});

it("starts on its stored model when its state is damaged, and builds its own if the copy is too", async () => {
  const desk = new Desk(linear(1));
  const first = await desk.play();
  rmSync(join(desk.folder, "model.onnx"));
  for (const damage of ["", '{ "format": 2, "good": [{}] }']) {
    writeFileSync(statePath(desk), damage);
    expect(await desk.play()).toEqual(first);
    expect(readFileSync(statePath(desk, "state.json.damaged"), "utf8")).toBe(damage);
  }
  for (const name of ["state.json", "state.copy.json"]) writeFileSync(statePath(desk, name), "\0\0");
  expect(await desk.setModel(linear(1)).play()).toEqual(first);
  expect(desk.record.filter(({ event }) => event === "recovered")).toHaveLength(3);
});

it("builds its own file again, and serves no older model, when the stored one is lost", async () => {
  const desk = new Desk(linear(1));
  await desk.play();
  const second = await desk.setModel(linear(2)).play();
  const bundle = statePath(
    desk,
    `files/${JSON.parse(readFileSync(statePath(desk), "utf8")).good[0].release.bundle.hash}`,
  );
  rmSync(bundle);
  expect(await desk.play()).toEqual(second);
  expect(existsSync(bundle)).toBe(true);
});
