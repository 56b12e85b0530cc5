import { copyFileSync, statSync } from "node:fs";
import { delimiter, join } from "node:path";
import { expect, it, onTestFinished, vi } from "vitest";
import { z } from "zod";
import { type Decision, followQuorum, Keyring, Signer } from "../../src/fleet/index.ts";
import { Desk, eventually, isUnbroken, linear, startCommand, TILT } from "../edge/support.ts";
import { scratchFolder } from "../support/scratch.ts";
import { describeWithBroker, releasesOf, startFleet, whenRunning } from "./support.ts";

const QUICK = ["--min-ticks", "300", "--p99", "1s"];

describeWithBroker("pretick fleet", () => {
  it("enrolls nodes, rolls out at a set time, rotates keys, and rolls back", async () => {
    const fleet = await startFleet();
    const served = await Promise.all([linear(1), undefined].map((model, i) => fleet.serve(new Desk(model), `n${i}`)));
    const rollout = (weight: number, ...flags: string[]) =>
      fleet.command("rollout", new Desk(linear(weight)).pipeline, ...QUICK, ...flags);
    expect((await rollout(1.1)).error).toMatch(/no enrolled node runs alpha/);
    expect((await fleet.command("enroll", "--all")).result.keys.map(({ key }: { key: string }) => key)).toEqual(
      served.map(({ key }) => key),
    );

    const at = Date.now() + 12_000;
    const first = await rollout(1.1, "--steps", "none", "--at", new Date(at).toISOString(), "--note", "first");
    expect(first).toMatchObject({
      code: 0,
      result: { stage: "done", canaries: 0, release: { by: "ada", note: "first" } },
    });
    for (const { log } of served)
      expect(Date.parse(log.findLast(({ msg }) => msg === "serving")?.time ?? "")).toBeGreaterThanOrEqual(at);

    const retired = join(fleet.dir, "retired.key");
    copyFileSync(join(fleet.dir, "operator.key"), retired);
    expect((await fleet.command("keys", "--rotate")).code).toBe(0);
    expect((await rollout(1.2, "--key", retired)).error).toMatch(/does not have the role release/);
    const second = await rollout(1.2);
    expect(second.result.stage).toBe("done");
    expect(second.result.release.updateBytes).toBeLessThan(second.result.release.bundleBytes / 10);

    const back = await fleet.command("rollback", "alpha");
    expect(back.result.release.rollbackTo).toBe(first.result.release.id);
    await whenRunning(served, back.result.release.id);
    const ids = [first, second, back].map(({ result }) => result.release.id.slice(0, 12));
    expect(served.map(releasesOf)).toEqual([ids, ids]);
    expect(served.map(({ signals }) => isUnbroken(signals))).toEqual([true, true]);
    expect((await fleet.command("status")).result.pipelines[0].stable.id).toBe(back.result.release.id);
  });

  it("makes a private key once", async () => {
    const [fleet, dir] = [await startFleet(), join(scratchFolder(), "fleet")];
    expect((await fleet.command("init", "prod", "--dir", dir)).code).toBe(0);
    expect(statSync(join(dir, "operator.key")).mode & 0o777).toBe(0o600);
    expect(await fleet.command("init", "prod", "--dir", dir)).toMatchObject({
      code: 2,
      error: expect.stringMatching(/is there already/),
    });
  });

  it.each(process.env.PRETICK_NODES?.split(delimiter) ?? [process.execPath])("runs on %s", async (runtime) => {
    const [fleet, desk] = [await startFleet(), new Desk(linear(1)).setFeatures(TILT).setSign(1)];
    const start = (...args: string[]) => startCommand([...args, "--broker", fleet.broker.url], {}, ":", runtime);
    const run = async (...args: string[]) => {
      const { closed, log } = start("fleet", ...args, "--dir", fleet.dir);
      expect(await closed, JSON.stringify(log)).toEqual([0, null]);
    };
    const where = ["--feed", desk.feed, "--dir", desk.dir, "--name", "n0"];
    const { log } = start("serve", desk.pipeline, ...where, "--trust", fleet.trust, "--no-signals");
    const { key } = await vi.waitUntil(() => log.find(({ msg }) => msg === "started"), { timeout: 90_000 });
    await run("enroll", `n0=${key}`);
    await run("rollout", desk.pipeline, ...QUICK);
  });

  it("decides no more once a quorum is closed from its own callback", async () => {
    const fleet = await startFleet();
    const options = { pipeline: "alpha", nodes: ["n0", "n1", "n2"], every: 10, deadline: 5 };
    const joined = { ...options, keyring: Keyring.read(fleet.trust), broker: fleet.broker.url };
    let [close, closings] = [undefined as (() => unknown) | undefined, 0];
    ({ close } = await followQuorum(joined, () => close?.() && closings++));
    await eventually(() => expect(closings).toBeGreaterThan(0));
    await new Promise((resolve) => setTimeout(resolve, 100));
    expect(closings).toBe(1);
  });

  it("publishes signals, and a quorum of them outvotes a wrong node and outlasts a silent one", async () => {
    const fleet = await startFleet();
    const controller = await fleet.connect();
    const published: { sequence: number }[] = [];
    controller.broker.subscribe(["signals", "alpha", "n0"], z.looseObject({ sequence: z.int() }), (signal) =>
      published.push(signal),
    );
    const { served } = await fleet.nodes(controller, 2, () => ["--vote", "100ms", "--publish"]);
    const liar = new Signer();
    await controller.enroll([{ name: "n2", key: liar.publicKey }]);
    const lying = setInterval(() => {
      const vote = { pipeline: "alpha", every: 100, time: 100 * Math.round(Date.now() / 100), score: -50 };
      controller.broker.publish(["votes", "alpha", "n2"], controller.keyring.sign("vote", liar, vote));
    }, 50);
    onTestFinished(() => clearInterval(lying));
    const decisions: Decision[] = [];
    const options = { pipeline: "alpha", nodes: ["n0", "n1", "n2"], every: 100, deadline: 500 };
    const quorum = await followQuorum(
      { ...options, keyring: Keyring.read(fleet.trust), broker: fleet.broker.url },
      (one) => decisions.push(one),
    );
    onTestFinished(quorum.close);
    const withVotes = (count: number) => decisions.filter(({ votes }) => Object.keys(votes).length === count);
    await eventually(() => expect(withVotes(3).length).toBeGreaterThan(10));
    for (const { score } of withVotes(3)) expect(Math.abs(score ?? Infinity)).toBeLessThan(1);

    clearInterval(lying);
    await eventually(() =>
      expect(decisions.at(-1)).toMatchObject({
        score: expect.any(Number),
        votes: expect.not.objectContaining({ n2: expect.anything() }),
      }),
    );
    await served[1].kill();
    await eventually(() => expect(decisions.at(-1)?.score).toBeUndefined());
    expect(published[0]).toEqual(served[0].signals[published[0].sequence]);
  });
});
