import fc from "fast-check";
import { afterEach, beforeEach, expect, it, vi } from "vitest";
import type { z } from "zod";
import { PretickError } from "../../src/base/errors.ts";
import type { Broker } from "../../src/fleet/broker.ts";
import { Heartbeat } from "../../src/fleet/heartbeat.ts";
import { Keyring, Signer } from "../../src/fleet/index.ts";
import { Roster } from "../../src/fleet/roster.ts";
import { lastReportKey } from "../../src/fleet/status.ts";
import { statusOf } from "./sightings.ts";

const HOUR = 3_600_000;

beforeEach(() => void vi.useFakeTimers({ toFake: ["Date", "performance"] }));
afterEach(() => void vi.useRealTimers());

/** One enrolled node and a broker in memory, which delivers in order and keeps every report for replaying. */
function startLink() {
  const [root, signer] = [new Signer(), new Signer()];
  const keyring = Keyring.found("test", "ada", root.publicKey);
  keyring.change(root, [{ name: "n0", key: signer.publicKey, roles: ["node"] }]);
  let listeners: { topic: string; take(value: unknown): void }[] = [];
  const queue: [string, unknown][] = [];
  const [reports, stored] = [[] as unknown[], new Map<string, unknown>()];
  const node = { clockOffset: 0, ticks: 0 };
  const broker = {
    publish([topic]: string[], value: unknown) {
      queue.push([topic, value]);
      if (topic === "status") reports.push(value);
    },
    subscribe: ([topic]: string[], schema: z.ZodType, take: (value: unknown) => void) =>
      listeners.push({ topic, take: (value) => take(schema.parse(value)) }),
    get: async (key: string) => (stored.has(key) ? { value: stored.get(key), revision: 1 } : undefined),
    replace: vi.fn(async (key: string, value: unknown) => Boolean(stored.set(key, value))),
  } as unknown as Broker;
  const onNode = (act: () => void): void => {
    const time = Date.now();
    vi.setSystemTime(time + node.clockOffset);
    act();
    vi.setSystemTime(time);
  };
  const deliver = (): void => {
    for (let next = queue.shift(); next; next = queue.shift()) {
      const [topic, value] = next;
      for (const { take } of listeners.filter((listener) => listener.topic === topic))
        topic === "challenge" ? onNode(() => take(value)) : take(value);
    }
  };
  const status = () => ({ node: "n0", pipelines: [statusOf({ ticks: ++node.ticks })] });
  const start = (): Heartbeat => {
    listeners = listeners.filter(({ topic }) => topic !== "challenge");
    return new Heartbeat({ name: "n0", followers: [{ serial: 0 }], federates: false, status }, keyring, signer);
  };
  let heartbeat = start();
  return {
    ...{ node, reports, stored, broker, keyring, signer },
    listen: () => new Roster(broker, keyring),
    restart() {
      heartbeat = start();
    },
    die: () => void start(),
    beat(count = 1) {
      for (let i = 0; i < count; i++) {
        vi.advanceTimersByTime(1000);
        onNode(() => heartbeat.send(broker));
        deliver();
      }
    },
    replay(report: unknown) {
      queue.push(["status", report]);
      deliver();
    },
  };
}

const ticksIn = (roster: Roster): number | undefined => roster.running("alpha").at(0)?.ticks;

it("keeps a node whose clock is an hour ahead for three seconds, and tells of the clock meanwhile", () => {
  const link = startLink();
  const roster = link.listen();
  for (const [clockOffsetMillis, seconds] of [
    [0, 2],
    [HOUR, 3],
    [0, 10],
    [-HOUR, 200],
  ]) {
    link.node.clockOffset = clockOffsetMillis;
    for (let i = 0; i < seconds; i++) {
      link.beat();
      expect(roster.nodes).toMatchObject([{ present: true, lastSeen: Date.now(), clockOffsetMillis }]);
    }
  }
});

it("hears every new report and no replayed one, whatever the node's clock and its restarts", () => {
  const step = fc.record({
    clockOffset: fc.constantFrom(0, 0, 30_000, -30_000, HOUR, -HOUR),
    restarts: fc.boolean(),
    pauseMillis: fc.constantFrom(0, 0, 70_000, HOUR),
    replayed: fc.nat(),
  });
  const holds = fc.property(fc.array(step, { minLength: 1, maxLength: 8 }), (steps) => {
    const link = startLink();
    const roster = link.listen();
    for (const { clockOffset, restarts, pauseMillis, replayed } of steps) {
      link.node.clockOffset = clockOffset;
      if (restarts) link.restart();
      link.beat();
      expect(ticksIn(roster)).toBe(link.node.ticks);
      vi.advanceTimersByTime(pauseMillis);
      link.replay(link.reports[replayed % link.reports.length]);
      // A replay may draw a challenge, which the node itself answers.
      expect(ticksIn(roster)).toBe(link.node.ticks);
    }
    link.die();
    vi.advanceTimersByTime(6000);
    for (const report of link.reports) link.replay(report);
    expect(roster.nodes).toMatchObject([{ present: false }]);
  });
  fc.assert(holds, { seed: 1, numRuns: 40 });
});

it("does not let a dead node's reports bring it back for a roster that starts later", () => {
  const link = startLink();
  link.listen();
  link.node.clockOffset = -HOUR;
  link.beat(2);
  link.node.clockOffset = 0;
  link.beat(2);
  link.die();
  vi.advanceTimersByTime(61_000);
  const roster = link.listen();
  for (const report of link.reports) link.replay(report);
  expect(roster.running("alpha")).toEqual([]);
});

it("orders the reports of a 0.1.0 node by their time", () => {
  const { listen, replay, keyring, signer } = startLink();
  const roster = listen();
  const seen = [
    [1, -61_000],
    [2, -2000],
    [3, -3000],
    [4, 0],
  ].map(([ticks, offset]) => {
    const status = { node: "n0", time: Date.now() + offset, keys: 1, federates: false };
    replay(keyring.sign("status", signer, { ...status, pipelines: [statusOf({ ticks })] }));
    return ticksIn(roster);
  });
  expect(seen).toEqual([undefined, 2, 2, 4]);
});

it("lists an enrolled node that it has never heard, with the time of its stored report, and gives it no vote", async () => {
  const link = startLink();
  expect(link.listen().nodes).toEqual([expect.objectContaining({ node: "n0", present: false, pipelines: [] })]);
  for (let i = 0; i < 300; i++) await link.beat();
  const died = Date.now();
  expect(vi.mocked(link.broker.replace).mock.calls.length).toBeLessThanOrEqual(20);
  vi.advanceTimersByTime(HOUR);
  const roster = link.listen();
  await roster.recall();
  expect(roster.nodes).toMatchObject([{ present: false, pipelines: [{ pipeline: "alpha" }] }]);
  expect(died - (roster.nodes[0].lastSeen ?? 0)).toBeLessThanOrEqual(31_000);
  expect(roster.running("alpha")).toEqual([]);
});

it("takes no stored report that the node did not sign, and asks again after the broker has failed", async () => {
  const { listen, stored, keyring, signer, broker } = startLink();
  const status = { node: "n0", time: Date.now(), keys: 1, federates: false, pipelines: [] };
  const forged = keyring.sign("status", new Signer(), status);
  for (const report of [forged, { ...forged, key: signer.publicKey }]) {
    stored.set(lastReportKey("n0"), report);
    const roster = listen();
    await roster.recall();
    expect(roster.nodes[0].lastSeen).toBeUndefined();
  }
  stored.set(lastReportKey("n0"), keyring.sign("status", signer, status));
  vi.spyOn(broker, "get").mockRejectedValueOnce(new PretickError("it is away"));
  const roster = listen();
  await expect(roster.recall()).rejects.toThrow("it is away");
  await roster.recall();
  expect(roster.nodes[0].lastSeen).toBe(status.time);
});
