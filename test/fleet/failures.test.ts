import { Kvm } from "@nats-io/kv";
import { expect, it } from "vitest";
import { fileRef, hashOf } from "../../src/edge/release/release.ts";
import type { Controller, Rollout } from "../../src/fleet/index.ts";
import { Signer } from "../../src/fleet/index.ts";
import { orderKey } from "../../src/fleet/rollout/order.ts";
import { SIGNED } from "../../src/fleet/trust/keys.ts";
import { brittle, crashingBundle, eventually, isUnbroken, linear, lookUp, type Served } from "../edge/support.ts";
import { cuttableLink, describeWithBroker, packageOf, QUICK, releasesOf, startFleet, whenRunning } from "./support.ts";

const idOf = ({ release }: Rollout) => hashOf(release.text);
const rolloutOf = async (controller: Controller) => (await controller.order("alpha"))?.rollout as Rollout;
const stepUntil = (controller: Controller, stage: string) =>
  eventually(async () => expect((await controller.step("alpha"))?.rollout.stage).toBe(stage));
const complains = ({ log }: Served, reason: RegExp) =>
  eventually(() => expect(log.map((line) => line.reason).join()).toMatch(reason));

describeWithBroker("real nodes lose no tick, and run nothing unverified", () => {
  it("through the loss of the broker and of the controller, kill -9, and two controllers at once", async () => {
    const fleet = await startFleet();
    const first = await fleet.connect();
    const { desks, served } = await fleet.nodes(first, 3);
    const attempt = await first.rollOut(await packageOf(linear(1.1)), {
      gates: QUICK,
      plan: { steps: [0.3], minShare: 1 },
    });
    await stepUntil(first, "canary");
    const rollout = await rolloutOf(first);
    const canary = Number(rollout.canaries[0].slice(1));
    await whenRunning([served[canary]], idOf(rollout));
    await first.close();
    await fleet.broker.stop("SIGKILL");

    const [own] = releasesOf(served[canary]);
    await served[canary].kill();
    const killed = served[canary];
    served[canary] = await fleet.serve(desks[canary], `n${canary}`);
    await eventually(() => expect(served[canary].signals.length).toBeGreaterThan(500));
    expect(served.map(releasesOf)).toEqual(served.map(() => [own]));

    await fleet.restartBroker();
    const rivals = await Promise.all([fleet.connect(), fleet.connect()]);
    const [one, other] = await Promise.all(rivals.map((controller) => controller.finish("alpha", attempt)));
    expect(one).toMatchObject({ stage: "done", canaries: rollout.canaries });
    expect(other).toEqual(one);
    for (const node of [killed, ...served]) {
      expect(isUnbroken(node.signals)).toBe(true);
      expect(releasesOf(node)).toEqual([own, idOf(rollout).slice(0, 12)]);
    }
    expect(desks[0].record.findLast(({ event }) => event === "serving")).toMatchObject({
      release: idOf(rollout),
      by: "ada",
    });
  });

  it("when a canary goes bad while it is cut off: it rolls itself back, and the rollout ends once it is heard", async () => {
    const fleet = await startFleet();
    const [controller, link] = [await fleet.connect(), await cuttableLink(fleet.broker.port)];
    const { desks, served } = await fleet.nodes(controller, 2, () => ["--broker", link.url]);
    const attempt = await controller.rollOut(await packageOf(brittle(1.1)), { gates: QUICK, plan: { steps: [0.5] } });
    await stepUntil(controller, "canary");
    const rollout = await rolloutOf(controller);
    const canary = Number(rollout.canaries[0].slice(1));
    await whenRunning([served[canary]], idOf(rollout));
    link.cut = true;
    desks[canary].steer({ size: 1000 });
    const [own] = releasesOf(served[canary]);
    await eventually(() => expect(releasesOf(served[canary])).toEqual([own, idOf(rollout).slice(0, 12), own]));

    link.cut = false;
    await eventually(() =>
      expect(controller.roster.running("alpha").map(({ progress }) => progress?.verdict)).toContain("fail"),
    );
    expect(await controller.finish("alpha", attempt)).toMatchObject({
      stage: "aborted",
      reason: expect.stringMatching(/not finite/),
    });
    expect(releasesOf(served[1 - canary])).toEqual([own]);
    expect(served.map(({ signals }) => isUnbroken(signals))).toEqual([true, true]);
    expect(served[canary].signals.at(-1)?.status).toBe("ready");
  });

  it("when a check fails in a live canary: it rolls back, and the rollout names the check", async () => {
    const fleet = await startFleet();
    const controller = await fleet.connect();
    const { desks, served } = await fleet.nodes(controller, 2);
    const gates = { ...QUICK, quality: "none", maxDisagreement: 1 } as const;
    const attempt = await controller.rollOut(await packageOf(lookUp), { gates, plan: { steps: [0.5] } });
    await stepUntil(controller, "canary");
    const rollout = await rolloutOf(controller);
    const canary = Number(rollout.canaries[0].slice(1));
    await whenRunning([served[canary]], idOf(rollout));
    desks[canary].steer({ size: 10_000 });
    const [own] = releasesOf(served[canary]);
    await eventually(() => expect(releasesOf(served[canary])).toEqual([own, idOf(rollout).slice(0, 12), own]));
    expect((await controller.finish("alpha", attempt)).reason).toMatch(/ended in an error: .*index/);
  });

  it("through bad models, a corrupt download, and forged and replayed orders", async () => {
    const fleet = await startFleet();
    const controller = await fleet.connect();
    const { desks, served } = await fleet.nodes(controller, 1);
    const [node] = served;
    const roll = async (built: Awaited<ReturnType<typeof packageOf>>, plan = {}) =>
      controller.finish("alpha", await controller.rollOut(built, { gates: { ...QUICK, quality: "none" }, plan }));
    const [good, crashing] = [await packageOf(linear(1.1)), await crashingBundle()];
    const withBundle = (bundle: Uint8Array) => ({
      ...good,
      bundle,
      release: { ...good.release, bundle: fileRef(bundle) },
    });

    const contrary = await packageOf(linear(-1));
    expect((await roll(contrary)).reason).toMatch(/opposes the running model/);
    expect((await roll(withBundle(contrary.bundle))).reason).toMatch(/fails its test vectors/);
    expect((await roll(withBundle(crashing))).reason).toMatch(/crashed/);
    desks[0].steer({ until: 0 });
    expect(await roll(good, { timeoutMillis: 3000 })).toMatchObject({ stage: "inconclusive" });
    desks[0].steer({});

    // The broker hands out other code under the release's hash.
    const { broker, keyring } = controller;
    const attempt = await controller.rollOut({ ...good, bundle: crashing }, { gates: QUICK });
    const old = await broker.get(orderKey("alpha"), SIGNED);
    await eventually(async () =>
      expect((await node.status()).progress).toMatchObject({ attempt, reason: expect.stringMatching(/hash is wrong/) }),
    );
    expect(releasesOf(node)).toHaveLength(1);
    await broker.upload(good.release.bundle, good.bundle);
    const done = await controller.finish("alpha", attempt);
    expect(done.stage).toBe("done");
    await eventually(async () => expect((await node.status()).progress?.phase).toBe("done"));

    const order = await controller.order("alpha");
    const bucket = await new Kvm(broker.connection).open("pretick-test-state");
    const plant = async (signed: unknown, reason: RegExp) => {
      await bucket.put(orderKey("alpha"), JSON.stringify(signed));
      broker.announce();
      await complains(node, reason);
    };
    const [stranger, serial] = [new Signer(), Date.now() + 1e6];
    const unsigned = { ...contrary.release, sequence: serial, rollbackTo: idOf(done) };
    const offering = (release: unknown) => ({
      ...order,
      serial,
      stable: { ...order?.stable, attempt: serial, release },
    });
    await plant(old?.value, /an old order/);
    await eventually(async () =>
      expect(JSON.parse((await broker.get(orderKey("alpha"), SIGNED))?.value?.text ?? "")).toEqual(order),
    );
    await plant("no order", /malformed order/);
    expect(await controller.order("alpha")).toBeUndefined();
    await plant({ ...old?.value, text: JSON.stringify({ ...order, serial }) }, /signature on this order is wrong/);
    await plant(keyring.sign("order", stranger, { ...order, serial }), /does not have the role control/);
    await plant(
      controller.sign("order", offering(keyring.sign("release", stranger, unsigned))),
      /does not have the role release/,
    );
    await bucket.put(
      orderKey("alpha"),
      JSON.stringify(
        controller.sign("order", offering(controller.sign("release", { ...contrary.release, sequence: 5 }))),
      ),
    );
    broker.announce();
    await eventually(async () => expect((await node.status()).progress?.reason).toBe("it is an older release"));

    expect(releasesOf(node).slice(1)).toEqual([idOf(done).slice(0, 12)]);
    expect(isUnbroken(node.signals)).toBe(true);
    expect((await node.reload()).error).toMatch(/only by signed release/);
  });
});
