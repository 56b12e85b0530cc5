// Which release a fleet's nodes run, and that they run nothing else.
import { mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { unzipSync } from "fflate";
import { expect, it, onTestFinished } from "vitest";
import { Keyring, Signer } from "../../src/fleet/index.ts";
import { verifyRelease } from "../../src/fleet/releases.ts";
import { idOf, releaseBefore } from "../../src/fleet/rollout/history.ts";
import { ORDER } from "../../src/fleet/rollout/order.ts";
import { Desk, eventually, isUnbroken, linear, TILT } from "../edge/support.ts";
import { describeWithBroker, packageOf, QUICK, releasesOf, startFleet, whenRunning } from "./support.ts";

const SILENT = { release: null, score: null, side: 0 };

describeWithBroker("a fleet", () => {
  it("rolls back to the stable release during a rollout, and one step further each time", async () => {
    const fleet = await startFleet();
    const controller = await fleet.connect();
    const { desks, served } = await fleet.nodes(controller, 1);
    const [a] = releasesOf(served[0]);
    const [b, c] = [await fleet.release(controller, linear(1.1)), await fleet.release(controller, linear(1.2))];
    await controller.rollOut(await packageOf(linear(1.3)), { gates: QUICK });
    for (const expected of [c, b, a]) {
      const { code, result } = await fleet.command("rollback", "alpha");
      expect([code, result.release.rollbackTo.slice(0, 12)]).toEqual([0, expected?.slice(0, 12)]);
      await whenRunning(served, result.release.id);
    }
    await expect(controller.rollBack("alpha")).rejects.toThrow(/no earlier release/);
    const state = () => JSON.parse(readFileSync(join(desks[0].dir, "pipelines/alpha/state.json"), "utf8"));
    await eventually(() => expect(state().good).toHaveLength(1));
  });

  it("signals only from signed models and the plugins that they bring, with or without the broker's storage", async () => {
    const fleet = await startFleet();
    const controller = await fleet.connect();
    const [desk, office] = [1, 1].map((sign) => new Desk(linear(1)).setFeatures(TILT).setSign(sign));
    const rollout = () => fleet.command("rollout", office.pipeline, "--min-ticks", "300", "--p99", "1s");
    let node = await fleet.serve(desk, "n0");
    const restart = async () => {
      await node.kill("SIGTERM");
      node = await fleet.serve(desk, "n0");
      await eventually(() => expect(node.signals.length).toBeGreaterThan(100));
    };
    const expectSilence = () => expect(node.signals).toMatchObject(node.signals.map(() => SILENT));
    await fleet.enroll(controller, [node]);
    await eventually(() => expect(node.signals.length).toBeGreaterThan(100));
    expectSilence();
    const first = (await rollout()).result.release.id;

    const scoreAt = async (sequence: number) => {
      await eventually(() => expect(node.signals.length).toBeGreaterThan(sequence));
      return node.signals[sequence].score;
    };
    await restart();
    const before = await scoreAt(50);

    office.setSign(-1);
    expect(await rollout()).toMatchObject({ code: 1, result: { reason: expect.stringMatching(/opposes|does worse/) } });
    expect(releasesOf(node)).toEqual([first.slice(0, 12)]);
    // The node's own copy of the plugin no longer matters.
    desk.setSign(-1);
    await restart();
    expect(await scoreAt(50)).toBe(before);

    await fleet.broker.stop();
    await fleet.restartBroker("empty");
    desk.setFeatures({ plugins: [], features: ["imbalance(1)", "askSize(1)"] });
    await restart();
    expect(await scoreAt(50)).toBe(before);
  });

  it("changes its features through a shadow and a canary, and rolls back, with every tick answered", async () => {
    const fleet = await startFleet();
    const controller = await fleet.connect();
    const desks = [1, 2].map((seed) => new Desk(linear(1), { seed }));
    const served = await Promise.all(desks.map((desk, i) => fleet.serve(desk, `n${i}`)));
    await fleet.enroll(controller, served);
    const rollOut = async (keys: object) => {
      const office = new Desk(linear(1)).setSign(1).setFeatures(keys);
      const flags = ["--min-ticks", "300", "--p99", "1s", "--steps", "50%"];
      const { result } = await fleet.command("rollout", office.pipeline, ...flags);
      expect(result).toMatchObject({ stage: "done", canaries: 1 });
      await whenRunning(served, result.release.id);
    };
    await rollOut({ features: ["imbalance(1)", "rollingMean(bidSize(1), 100)"] });
    // No node has ever had this plugin.
    await rollOut({ plugins: TILT.plugins, features: ["tilt", "rollingMax(askSize(1), 200ms)"] });
    await whenRunning(served, idOf((await controller.rollBack("alpha")).rollout.release));
    for (const node of served) {
      const answered = node.signals.filter(({ release }) => release !== null);
      expect([isUnbroken(node.signals), releasesOf(node).length]).toEqual([true, 3]);
      expect(answered.filter(({ status }) => status !== "ready")).toEqual([]);
    }
  });

  it("withdraws a running node's own model as it joins, and does not start on it again", async () => {
    const [fleet, desk] = [await startFleet(), new Desk(linear(1))];
    const built = (path: string) => import(new URL(`../../build/${path}/index.js`, import.meta.url).href);
    const [{ startNode, createLogger }, { joinFleet }] = [await built("edge"), await built("fleet")];
    const options = { pipelines: [desk.pipeline], feed: [desk.feed], dir: desk.dir, name: "n0" };
    const node = await startNode({ ...options, log: createLogger("silent") });
    onTestFinished(() => node.close());
    expect(node.status().pipelines[0].release).toBeDefined();
    const member = joinFleet(node, { trust: fleet.trust, broker: fleet.broker.url });
    await eventually(() => expect(node.status().pipelines[0].release).toBeUndefined());
    await member.close();
    await node.close();
    const { signals } = await fleet.serve(desk, "n0");
    await eventually(() => expect(signals.length).toBeGreaterThan(100));
    expect(signals).toMatchObject(signals.map(() => SILENT));
  });

  it.each([{ host: "0.0.0.0" }, { cluster: "east" }])("enrolls only by key on a broker that says %j", async (info) => {
    const controller = await (await startFleet()).connect();
    expect(controller.broker.isOnLoopback).toBe(true);
    Object.assign(controller.broker.connection.info ?? {}, info);
    for (const nodes of [undefined, [{ name: "n0" }]])
      await expect(controller.enroll(nodes)).rejects.toThrow(/NAME=KEY/);
    expect(await controller.enroll([{ name: "n0", key: new Signer().publicKey }])).toHaveLength(1);
  });
});

/**
 * Written in format 1, on x86-64 Linux: the folder of a lone node on `linear(4)`, that of a fleet's node after rollouts of
 * `linear(2)` and `linear(8)`, and that fleet's order.
 */
describeWithBroker("what was stored in format 1", () => {
  const files = unzipSync(readFileSync(join(import.meta.dirname, "format-1.zip")));
  const json = (name: string) => JSON.parse(Buffer.from(files[name]).toString());
  const itRuns = it.runIf(process.platform === "linux" && process.arch === "x64");

  /** Its own model does not compile, so only a stored one can answer. */
  function deskWith(folder: string) {
    const desk = new Desk(Uint8Array.of(0));
    for (const [name, bytes] of Object.entries(files).filter(([name]) => name.startsWith(folder))) {
      const path = join(desk.dir, name.slice(folder.length));
      mkdirSync(dirname(path), { recursive: true });
      writeFileSync(path, bytes);
    }
    return { desk, release: json(`${folder}/pipelines/alpha/state.json`).good[0].id.slice(0, 12) };
  }

  it("verifies under its keyring, with the same ids", () => {
    const keyring = new Keyring(json("member/keyring.json"));
    const order = keyring.verify("order", json("order.json"), ORDER).value;
    const { good } = json("member/pipelines/alpha/state.json");
    expect([order.rollout.release, ...order.earlier].map((signed) => verifyRelease(keyring, signed, "alpha"))).toEqual(
      good,
    );
    expect(idOf(releaseBefore(order) ?? order.rollout.release)).toBe(good[1].id);
    const stored = JSON.parse(json("order.json").text);
    expect(order).toMatchObject({ ...stored, format: 2 });
    expect(order.stable?.gates.maxRateChange).toBe("any");
    expect(order.rollout).toMatchObject({ stage: "done", ran: ["shadow", "all"], endedIn: "all" });
  });

  itRuns("starts a lone node, which then builds its own file", async () => {
    const { desk, release } = deskWith("lone");
    const stored = await desk.play();
    expect(stored.release).toBe(release);
    expect((await desk.setModel(linear(1)).play()).score).toBe(Number(stored.score) / 4);
  });

  itRuns("starts a fleet's node, and holds its release to the plugins that it had then", async () => {
    const { desk, release } = deskWith("member");
    const flags = ["--trust", join(desk.dir, "keyring.json"), "--broker", (await startFleet()).broker.url];
    desk.setFeatures({ plugins: TILT.plugins }).setSign(1);
    expect(await desk.play(20, flags)).toMatchObject({ release, status: "ready" });
    expect(await desk.setSign(-1).play(20, flags)).toMatchObject(SILENT);
  });
});
