// A real broker whose storage is wiped gets it back from the copies that nodes and controllers hold.
import { existsSync, readdirSync, rmSync } from "node:fs";
import { join } from "node:path";
import { expect, it, onTestFinished } from "vitest";
import { Broker } from "../../src/fleet/broker.ts";
import { readHistory } from "../../src/fleet/federation/history.ts";
import { Controller, Keyring, Signer } from "../../src/fleet/index.ts";
import { filesOf } from "../../src/fleet/releases.ts";
import { Copies } from "../../src/fleet/restore/copies.ts";
import { Restorer } from "../../src/fleet/restore/restorer.ts";
import { idOf, releaseIn } from "../../src/fleet/rollout/history.ts";
import { type Order, orderKey } from "../../src/fleet/rollout/order.ts";
import { SIGNED } from "../../src/fleet/trust/keys.ts";
import { Desk, eventually, isUnbroken, linear } from "../edge/support.ts";
import { describeWithBroker, startFleet, whenRunning } from "./support.ts";

async function wipe(fleet: Awaited<ReturnType<typeof startFleet>>): Promise<void> {
  await fleet.broker.stop("SIGKILL");
  rmSync(join(fleet.dir, "broker"), { recursive: true });
  await fleet.restartBroker();
}

const ROUND = { number: 1, why: "a test", started: 1, expires: 2, ended: 2, included: [], leftOut: [] };

describeWithBroker("a broker that has lost its storage", () => {
  it("is restored by a node alone, and by a controller's folder alone", async () => {
    const fleet = await startFleet();
    const copies = join(fleet.dir, "copies");
    const options = { broker: fleet.broker.url, keyring: Keyring.read(fleet.trust), signer: fleet.signer, copies };
    const operator = await Controller.connect(options);
    onTestFinished(() => operator.close());
    const { desks, served } = await fleet.nodes(operator, 1);
    const oldest = idOf(((await operator.order("alpha")) as Order).rollout.release);
    const before = await fleet.release(operator, linear(1.1));
    await (await readHistory(operator, "alpha")).put(ROUND);
    const stable = await fleet.release(operator, linear(1.2));
    const order = (await operator.order("alpha")) as Order;
    await operator.close();

    // This one has only the keyring as it was founded, and no copies.
    await wipe(fleet);
    const stranger = await fleet.connect();
    await eventually(async () => expect(await stranger.order("alpha")).toEqual(order));
    await eventually(async () => expect((await readHistory(stranger, "alpha")).rounds).toEqual([ROUND]));
    const newcomer = await fleet.serve(new Desk(undefined), "n1");
    await whenRunning([newcomer], stable);
    await stranger.syncKeys();
    expect(stranger.keyring.changes).toEqual(operator.keyring.changes);
    const back = (await stranger.rollBack("alpha")).rollout;
    expect([releaseIn(back.release).rollbackTo, back.ran, back.endedIn]).toEqual([before, [], undefined]);
    await whenRunning([served[0], newcomer], idOf(back.release));
    expect(isUnbroken(served[0].signals)).toBe(true);
    expect(existsSync(join(desks[0].dir, "pipelines/alpha/order.json"))).toBe(true);

    // The folder's order is now stale, and must not replace the newer one. Its files are the only ones of the oldest release.
    await operator.keyring.save(fleet.trust);
    expect((await fleet.command("status")).result.pipelines[0].stable.id).toBe(idOf(back.release));
    await Promise.all([stranger.close(), served[0].kill(), newcomer.kill()]);
    await wipe(fleet);
    const late = await fleet.serve(new Desk(undefined), "n2");
    expect((await fleet.command("enroll", `n2=${late.key}`)).code).toBe(0);
    await whenRunning([late], idOf(back.release));
    const { code, result } = await fleet.command("rollback", "alpha");
    expect([code, result.release.rollbackTo]).toEqual([0, oldest]);
    await whenRunning([late], result.release.id);

    const watcher = await fleet.connect();
    expect((await readHistory(watcher, "alpha")).rounds).toEqual([ROUND]);
    const files = [order.rollout.release, ...order.earlier].flatMap((signed) => filesOf(releaseIn(signed)));
    for (const file of files) await watcher.broker.download(file);
    expect(readdirSync(join(copies, "alpha/files")).sort()).toEqual([...new Set(files.map(({ hash }) => hash))].sort());
  });

  it("ends with the newest order, whichever copy comes first, and takes none that is not trusted", async () => {
    const fleet = await startFleet();
    const keyring = Keyring.read(fleet.trust);
    const broker = await Broker.connect("test", { broker: fleet.broker.url });
    onTestFinished(() => broker.close());
    const restore = async (pipeline: string, serial: number, signer = fleet.signer) => {
      const copies = new Copies(pipeline, keyring);
      await copies.keep("order", keyring.sign("order", signer, { pipeline, serial }));
      await new Restorer(broker, keyring, { takesTurns: true, warn() {} }).read(copies, "order");
    };
    const serialOf = async (pipeline: string) =>
      JSON.parse((await broker.get(orderKey(pipeline), SIGNED))?.value?.text ?? "{}").serial;

    const seen = [];
    for (const serial of [2, 1, 3, 2]) seen.push(await restore("a", serial).then(() => serialOf("a")));
    expect(seen).toEqual([2, 2, 3, 3]);
    await Promise.all([5, 9, 1, 7, 3].map((serial) => restore("b", serial)));
    expect(await serialOf("b")).toBe(9);
    await restore("b", 10, new Signer());
    expect(await serialOf("b")).toBe(9);
    // Its key may only be newer than this holder's keyring.
    await broker.replace(orderKey("c"), keyring.sign("order", new Signer(), { pipeline: "c", serial: 2 }));
    await restore("c", 1);
    expect(await serialOf("c")).toBe(2);
  });
});
