import { readFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, it } from "vitest";
import { range } from "../../src/base/lists.ts";
import { openModelFile } from "../../src/compiler/source.ts";
import { buildBundle } from "../../src/edge/release/pack.ts";
import { GATES } from "../../src/edge/trial/gates.ts";
import type { UpdateProgress } from "../../src/edge/update/desired.ts";
import { applyDelta, makeDelta } from "../../src/fleet/delta.ts";
import { type Decision, hasExpired, Keyring, Signer } from "../../src/fleet/index.ts";
import { Ballot } from "../../src/fleet/quorum.ts";
import { advance, type NodeReport } from "../../src/fleet/rollout/advance.ts";
import { type Order, PLAN, type PlanOptions } from "../../src/fleet/rollout/order.ts";
import { hostInstructionSets } from "../../src/runtime/host.ts";
import { describeParameters, readParameters, writeParameters } from "../../src/train/index.ts";
import { forSeeds, type Random } from "../support/random.ts";
import { describeShared, SHARED } from "../support/shared.ts";

const bytesOf = (random: Random, length: number) => Buffer.from(range(length).map(() => random.int(0, 255)));

it("a delta rebuilds any file, and is small where blocks have only moved", () =>
  forSeeds(30, (random) => {
    const base = bytesOf(random, random.pick([0, 10, 64, 5000, 40_000]));
    const at = 64 * random.int(0, base.length >> 6);
    const target = Buffer.concat([
      base.subarray(0, at),
      bytesOf(random, 64 * random.int(0, 3)),
      base.subarray(at + 64),
    ]);
    const delta = makeDelta(base, target);
    expect(applyDelta(base, delta, target.length).equals(target)).toBe(true);
    expect(delta.length).toBeLessThan(1000);
    const other = bytesOf(random, random.int(1, 3000));
    expect(applyDelta(base, makeDelta(base, other), other.length).equals(other)).toBe(true);
    expect(() => applyDelta(base, makeDelta(base, other), other.length - 1)).toThrow(/damaged/);
  }));

describeShared("tft_128", () => {
  it("with a retrained output layer sends under 2% of its bundle", async () => {
    const model = readFileSync(join(SHARED, "zoo/models/tft_128/model.onnx"));
    const head = describeParameters(model).filter(({ dims }) => dims.includes(9));
    const selection = { layers: head.map(({ name }) => name) };
    expect(head.map(({ size }) => size).sort()).toEqual([128 * 9, 9]);
    const retrained = writeParameters(
      model,
      readParameters(model, selection).map((value, i) => value + 0.01 * Math.sin(i)),
      selection,
    );
    const [before, after] = await Promise.all(
      [model, retrained].map((bytes) => buildBundle(openModelFile(bytes), {}, hostInstructionSets().slice(0, 1))),
    );
    const delta = makeDelta(before.bundle, after.bundle);
    expect(delta.length / after.bundle.length).toBeLessThan(0.02);
    expect(applyDelta(before.bundle, delta, after.bundle.length).equals(after.bundle)).toBe(true);
  });
});

it("keys change only by a root key of the time, and no signature serves another purpose or fleet", () => {
  const [ada, bob, next] = range(3).map(() => new Signer());
  const keyring = Keyring.found("prod", "ada", ada.publicKey);
  const node = keyring.copy();
  keyring.change(ada, [{ name: "bob", key: bob.publicKey, roles: ["release"] }]);
  expect(() => keyring.change(bob, [], ["ada"])).toThrow(/role root/);
  expect(() => keyring.change(ada, [], ["ada"])).toThrow(/must keep a root key/);
  keyring.change(ada, [{ name: "ada", key: next.publicKey, roles: ["root"] }], ["ada"]);
  expect(() => keyring.change(ada, [], ["bob"])).toThrow(/role root/);
  expect(() => node.follow(keyring.changes.slice(1))).toThrow(/out of order/);
  node.follow(keyring.changes);
  node.follow([]);
  expect(node.holders).toEqual(keyring.holders);
  expect(node.accepts("release", keyring.sign("release", bob, 1))).toBe(true);
  expect(node.accepts("release", keyring.sign("release", ada, 1))).toBe(false);
  expect(node.accepts("release", keyring.sign("order", bob, 1))).toBe(false);
  expect(node.accepts("release", Keyring.found("prod", "bob", bob.publicKey).sign("release", bob, 1))).toBe(false);
});

it("while a minority is wrong or silent, each decision lies among the honest votes", () =>
  forSeeds(200, (random) => {
    const nodes = range(random.int(3, 8)).map(String);
    const faulty = nodes.slice(0, random.int(0, (nodes.length - 1) >> 1));
    const decisions: Decision[] = [];
    const ballot = new Ballot({ pipeline: "p", nodes, every: 100, deadline: 50 }, 1000, (one) => decisions.push(one));
    const vote = (node: string, score: number, time = 1000) =>
      ballot.add(node, { pipeline: "p", every: 100, time, score }, 1010);
    for (const node of [...faulty, "stranger"])
      for (const _ of range(random.int(0, 3)))
        vote(node, random.pick([-1e308, 1e308, 5]), random.pick([1000, 1000, 1100, 9000]));
    const honest = nodes.slice(faulty.length).map((node) => [node, random.int(10, 20)] as const);
    for (const [node, score] of honest) vote(node, score);
    ballot.close(1150);
    const scores = honest.map(([, score]) => score);
    expect(decisions.map(({ time }) => time)).toEqual([1000, 1100]);
    expect(decisions[0].score).toBeGreaterThanOrEqual(Math.min(...scores));
    expect(decisions[0].score).toBeLessThanOrEqual(Math.max(...scores));
    expect(decisions[1].score).toBeUndefined();
  }));

describe("a rollout of 100 nodes", () => {
  const members = range(100).map((i) => `n${i}`);
  const release = { text: "", key: "", signature: "" };
  const begun = (plan: PlanOptions = {}): Order => ({
    format: 2,
    pipeline: "p",
    serial: 1,
    earlier: [],
    rollout: {
      attempt: 7,
      release,
      gates: GATES.parse({}),
      plan: PLAN.parse(plan),
      stage: "shadow",
      since: 0,
      ran: ["shadow"],
      members,
      canaries: [],
    },
  });
  const reports = (
    { rollout }: Order,
    own: (i: number) => Partial<UpdateProgress & NodeReport> = () => ({}),
  ): NodeReport[] =>
    members.map((node, i) => {
      const phase = rollout.stage === "all" || rollout.canaries.includes(node) ? "live" : "shadow";
      const { present = true, ...progress } = own(i);
      return { node, present, progress: { attempt: 7, phase, verdict: "pass", ...progress } };
    });
  const stagesOf = (order: Order, own?: Parameters<typeof reports>[1], now = 1): string[] => {
    const next = advance(order, reports(order, own), now);
    return next ? [`${next.rollout.stage} ${next.rollout.canaries.length}`, ...stagesOf(next, own, now)] : [];
  };

  it("goes through its steps, even if a few are silent", () => {
    expect(stagesOf(begun(), (i) => ({ present: i >= 10 }))).toEqual(["canary 5", "canary 25", "all 25", "done 25"]);
  });

  it.each<[string, Parameters<typeof reports>[1]]>([
    ["too little evidence", () => ({ verdict: "inconclusive" })],
    ["too many silent nodes", (i) => ({ present: i > 10 })],
    ["evidence from another rollout", () => ({ attempt: 6 })],
  ])("never promotes on %s", (_, own) => {
    expect(stagesOf(begun(), own)).toEqual([]);
    expect(stagesOf(begun(), own, 1e6)).toEqual(["inconclusive 0"]);
  });

  it("records the stages that ran, and the one in which it ended", () => {
    const last = (order: Order, own?: Parameters<typeof reports>[1]): Order => {
      const next = advance(order, reports(order, own), 1);
      return next ? last(next, own) : order;
    };
    expect(last(begun()).rollout).toMatchObject({ ran: ["shadow", "canary", "all"], endedIn: "all" });
    expect(last(begun({ steps: [] })).rollout).toMatchObject({ ran: ["shadow", "all"], endedIn: "all" });
    const inCanary = last(begun(), () => ({ phase: "shadow" }));
    expect(inCanary.rollout.endedIn).toBeUndefined();
    const failed = last(inCanary, () => ({ verdict: "fail" }));
    expect(failed.rollout).toMatchObject({ stage: "aborted", ran: ["shadow", "canary"], endedIn: "canary" });
  });

  it("names the silent nodes first, whatever they said last", () => {
    const reasonWith = (silent: number) => {
      const own = reports(begun(), (i) => ({ present: i < 100 - silent, verdict: "inconclusive", reason: "too few" }));
      return advance(begun(), own, 1e6)?.rollout.reason;
    };
    expect([0, 1, 5].map(reasonWith)).toEqual([
      "n0: too few",
      "n99 is silent; n0: too few",
      "n95, n96, n97 and 2 more are silent; n0: too few",
    ]);
  });

  it("is not revived once its time has run out, however well it went", () => {
    const hasExpiredAt = (order: Order, ...times: number[]) => times.map((now) => hasExpired(order, now));
    expect(hasExpiredAt(begun(), 600_000, 600_001)).toEqual([false, true]);
    expect(stagesOf(begun(), undefined, 600_001)).toEqual(["inconclusive 0"]);
    expect(hasExpiredAt(advance(begun(), [], 1e9) as Order, 1e12)).toEqual([false]);
    // Neither a long hold nor a wait for a set time counts against it.
    expect(stagesOf(begun({ holdMillis: 1e6 }), undefined, 1e6 + 500)).toEqual(["canary 5"]);
    const waiting = advance(begun({ steps: [], at: 1e9 }), reports(begun()), 1) as Order;
    expect(hasExpiredAt(waiting, 1e9 + 600_000, 1e9 + 600_001)).toEqual([false, true]);
  });

  it("does not take a canary's shadow for its live evidence", () => {
    expect(stagesOf(begun(), () => ({ phase: "shadow" }))).toEqual(["canary 5"]);
  });

  it("ends at one failure, holds as long as it is told, and goes round nodes that decline", () => {
    expect(stagesOf(begun(), (i) => (i === 42 ? { verdict: "fail", present: false } : {}))).toEqual(["aborted 0"]);
    expect(stagesOf(begun({ holdMillis: 50 }), undefined, 60)).toEqual(["canary 5"]);
    expect(stagesOf(begun(), (i) => (i < 90 ? { verdict: "declined" } : {}))).toEqual(["canary 5", "all 5", "done 5"]);
    expect(stagesOf(begun(), () => ({ verdict: "declined" }))).toEqual(["declined 0"]);
  });
});
