// A rollout that nobody drives ends safely by itself.
import { describe, expect, it, onTestFinished } from "vitest";
import { z } from "zod";
import type { State } from "../../src/edge/store.ts";
import { StageTimer } from "../../src/edge/update/stage-timer.ts";
import { readHistory } from "../../src/fleet/federation/history.ts";
import { type Controller, Keyring, Signer } from "../../src/fleet/index.ts";
import { Member, type Site } from "../../src/fleet/member.ts";
import { settle } from "../../src/fleet/rollout/advance.ts";
import { idOf } from "../../src/fleet/rollout/history.ts";
import type { Order } from "../../src/fleet/rollout/order.ts";
import { createLogger } from "../../src/service/log.ts";
import { Desk, eventually, isUnbroken, linear, startCommand } from "../edge/support.ts";
import { describeWithBroker, packageOf, QUICK, releasesOf, startFleet, whenRunning } from "./support.ts";

describe("a node's timer for a stage of 100 s", () => {
  const HOUR = 3_600_000;
  const LIMIT = { since: 10 * HOUR, until: 10 * HOUR + 100_000 };

  function machine(wall = LIMIT.since) {
    const time = { wall, monotonic: 0 };
    const store = {
      state: {} as State,
      update: async (change: Partial<State>) => void Object.assign(store.state, change),
    };
    const start = () => new StageTimer(store, { wall: () => time.wall, monotonic: () => time.monotonic });
    /** For how many seconds the node stays in the stage. */
    const run = (timer: StageTimer, most = Infinity, begunAfter?: number): number => {
      let seconds = 0;
      for (; seconds < most && !timer.hasRunOut({ ...LIMIT, begunAfter }); seconds++) {
        time.wall += 1000;
        time.monotonic += 1000;
      }
      return seconds;
    };
    return { time, start, run };
  }

  it.each([
    ["on time", 0, undefined, 102],
    ["a minute late", 60_000, undefined, 42],
    ["an hour late", HOUR, undefined, 0],
    ["on a clock that is an hour behind", -HOUR, undefined, 102],
    ["on a clock that is an hour ahead, 3 s after it last looked", HOUR, -3000, 99],
  ])("runs as long as is left if it hears %s", (_, offset, begunAfter, seconds) => {
    const { start, run } = machine(LIMIT.since + offset);
    expect(run(start(), Infinity, begunAfter)).toBe(seconds);
  });

  it.each([HOUR, -HOUR])("ignores a jump of the wall clock by %i ms", (jump) => {
    const { time, start, run } = machine();
    const timer = start();
    run(timer, 30);
    time.wall += jump;
    expect(run(timer)).toBe(72);
  });

  it("begins once a wall clock that was ahead is right again", () => {
    const { time, start, run } = machine(LIMIT.since + HOUR);
    const timer = start();
    expect(run(timer)).toBe(0);
    time.wall -= HOUR;
    expect(run(timer)).toBe(102);
  });

  it("goes on from what it saved after a restart, and stays run out, on a clock that was set back", () => {
    const { time, start, run } = machine();
    run(start(), 61);
    Object.assign(time, { wall: 0, monotonic: 0 });
    expect([run(start()), run(start())]).toEqual([42, 0]);
    expect(start().hasRunOut({ since: LIMIT.until, until: LIMIT.until + 1000 })).toBe(false);
  });
});

/** Changes the order as a controller would. */
async function rewrite(controller: Controller, change: (order: Order) => Order): Promise<void> {
  const current = await controller.orders.read("alpha");
  const next = change(current.order as Order);
  const signed = controller.sign("order", { ...next, serial: next.serial + 1 });
  expect(await controller.orders.replace("alpha", signed, current)).toBe(true);
}

/** A short timeout from the start would not let a busy machine get this far. */
const shorten = (order: Order): Order => ({
  ...order,
  rollout: { ...order.rollout, since: Date.now(), plan: { ...order.rollout.plan, timeoutMillis: 1 } },
});

describeWithBroker("a rollout that nobody drives", () => {
  it("is left by its nodes, blocks no other, is not revived, and is taken up again only if it was settled", async () => {
    const fleet = await startFleet();
    const controller = await fleet.connect();
    const desk = new Desk(linear(1));
    const node = await fleet.serve(desk, "n0");
    await fleet.enroll(controller, [node]);
    const goLive = async (weight: number) => {
      const attempt = await controller.rollOut(await packageOf(linear(weight)), { gates: QUICK });
      await eventually(async () => expect((await controller.step("alpha"))?.rollout.stage).toBe("all"));
      await eventually(async () =>
        expect((await node.status()).progress).toEqual({ attempt, phase: "live", verdict: "pass" }),
      );
      await rewrite(controller, shorten);
      return { attempt, id: idOf(((await controller.order("alpha")) as Order).rollout.release) };
    };
    const hasLeft = (attempt: number) =>
      eventually(async () =>
        expect((await node.status()).progress).toMatchObject({ attempt, phase: "done", verdict: "inconclusive" }),
      );

    const first = await goLive(1);
    await hasLeft(first.attempt);
    await eventually(() => expect(node.signals.at(-1)?.release).toBeNull());

    const second = await goLive(1.1);
    await hasLeft(second.attempt);
    await eventually(() => expect(node.signals.at(-1)?.release).toBeNull());
    // As if a controller's last order had been slow to arrive.
    await rewrite(controller, (order) => settle(order, Date.now()));
    await whenRunning([node], second.id);

    const third = await goLive(1.2);
    await eventually(async () =>
      expect(controller.roster.running("alpha")[0].serial).toBe((await controller.order("alpha"))?.serial),
    );
    await fleet.broker.stop("SIGKILL");
    await hasLeft(third.attempt);
    await whenRunning([node], second.id);
    await fleet.restartBroker();
    expect(await (await fleet.connect()).finish("alpha", third.attempt)).toMatchObject({
      stage: "inconclusive",
      endedIn: "all",
    });
    expect(releasesOf(node)).toEqual([first, second, third, second].map(({ id }) => id.slice(0, 12)));
    expect(desk.record.filter(({ event }) => event === "expired")).toHaveLength(3);
    expect(isUnbroken(node.signals)).toBe(true);
  });

  it("is aborted by Ctrl-C or SIGTERM, and does not pass a model whose signals vanish", async () => {
    const fleet = await startFleet();
    const controller = await fleet.connect();
    const desk = new Desk(linear(1));
    const node = await fleet.serve(desk, "n0");
    await fleet.enroll(controller, [node]);
    const interrupt = async (args: string[], signal: NodeJS.Signals, isDue: () => Promise<unknown>) => {
      const where = ["--dir", fleet.dir, "--broker", fleet.broker.url, "--json"];
      const { child, closed, log } = startCommand(["fleet", ...args, ...where]);
      const output = child.stdout.toArray();
      await eventually(async () => expect(await isDue()).toBeTruthy());
      child.kill(signal);
      expect([await closed, log[0].msg]).toEqual([[1, null], expect.stringMatching(/^Stopping: the rollout will be/)]);
      return JSON.parse((await output).join(""));
    };
    const hasProgress = async () => (await node.status()).progress;
    expect(await interrupt(["rollout", desk.pipeline, "--hold", "5min"], "SIGINT", hasProgress)).toMatchObject({
      stage: "aborted",
      reason: "ada stopped it",
    });
    await eventually(async () => expect(await hasProgress()).toBeUndefined());

    await fleet.release(controller, linear(1));
    // A node that takes a round's request, and never answers.
    const [signer, status] = [new Signer(), { node: "n1", pipelines: [await node.status()] }];
    let isAsked = false;
    const site: Site = {
      name: "n1",
      log: createLogger("silent"),
      followers: [{ pipeline: "alpha", serial: 0, take() {} }],
      federates: true,
      status: () => status,
      keysChanged() {},
      connected: (broker) =>
        broker.subscribe(["rounds", "n1"], z.unknown(), () => {
          isAsked = true;
        }),
    };
    await controller.enroll([{ name: "n1", key: signer.publicKey }]);
    const member = new Member(site, Keyring.read(fleet.trust), signer, { broker: fleet.broker.url });
    onTestFinished(() => member.close());
    await interrupt(["round", "alpha", "--min-nodes", "1"], "SIGTERM", async () => isAsked);
    expect((await readHistory(controller, "alpha")).rounds).toMatchObject([
      { failure: "it was stopped", ended: expect.any(Number) },
    ]);

    // Its scores have the right sign, and never reach the threshold.
    await controller.rollOut(await packageOf(linear(0.01)), { gates: { ...QUICK, quality: "none" } });
    await eventually(async () =>
      expect((await hasProgress())?.reason).toMatch(/^it gave 0 signals where the running model gave \d+/),
    );
  });
});
