import { randomBytes } from "node:crypto";
import { describe, expect, test } from "vitest";
import { aggregate, checkSettings, Participant, type RoundStep, STEPS } from "../../src/fleet/federation/core/index.ts";
import { forSeeds, Random } from "../support/random.ts";
import { type Faults, fleetOf, identity, largestGap, type Message, randomUpdates, succeed } from "./fleet.ts";

const SECURE = { secure: true, clip: 10 };
const updates = randomUpdates(new Random(1), 7, 50);
const at =
  (when: RoundStep, who: string, change: (message: Message) => unknown) =>
  (message: Message, step: RoundStep, node: string) =>
    step === when && node === who ? change(message) : message;
const bytes = (text: string) => Buffer.from(text, "base64");
const scrambled = (text: string) => randomBytes(bytes(text).length).toString("base64");

/** The same message with random bytes for each of its keys, digests, boxes, shares and signatures. */
const scramble = (message: Message) =>
  JSON.parse(JSON.stringify(message), (_, value) =>
    typeof value === "string" && value.length > 9 ? scrambled(value) : value,
  );

function expectMean(result: { change: Float32Array; included: readonly string[] }, all = updates) {
  const included = all.filter((_, i) => result.included.includes(`n${i}`));
  expect(largestGap(result.change, aggregate(included, checkSettings({})))).toBeLessThan(3e-8);
}

describe("faulty nodes", () => {
  test("a round gives the survivors' mean whoever fails at any step, until a third have", () =>
    forSeeds(25, async (random) => {
      const all = randomUpdates(random, random.int(3, 8), random.int(1, 40));
      const failsAt = all.map(() => (random.chance(0.25) ? random.int(0, STEPS.length - 1) : Infinity));
      const reply: Faults["reply"] = (reply, step, node) =>
        STEPS.indexOf(step) < failsAt[Number(node[1])] ? reply : random.pick([undefined, null, "?", {}, [reply]]);
      const result = await fleetOf(SECURE, all, { reply }).run();
      const passing = (step: RoundStep) => [...all.keys()].filter((i) => failsAt[i] > STEPS.indexOf(step));
      expect(result.ok).toBe(
        passing("unmask").length >= 3 && passing("unmask").length > (2 * passing("keys").length) / 3,
      );
      if (!result.ok) return;
      expect(result.included).toEqual(passing("update").map((i) => `n${i}`));
      expect(result.included.length + result.leftOut.length).toBe(all.length);
      expectMean(result, all);
    }));

  test.each(["keys", "deal", "open", "confirm", "unmask"] as const)(
    "well-formed garbage at %s harms nobody",
    async (step) => {
      const result = await succeed(SECURE, updates, { reply: at(step, "n0", scramble) });
      const wasSummed = STEPS.indexOf(step) > STEPS.indexOf("update");
      expect(result.leftOut.map(({ node }) => node)).toEqual(wasSummed ? [] : ["n0"]);
      expectMean(result);
    },
  );

  test("a false masked change fails the round", async () => {
    const flipped = ({ masked }: Message) => ({
      masked: bytes(masked)
        .fill(bytes(masked)[5] ^ 64, 5, 6)
        .toString("base64"),
    });
    for (const change of [scramble, flipped]) {
      const result = await fleetOf(SECURE, updates, { reply: at("update", "n2", change) }).run();
      expect(result).toMatchObject({ ok: false, reason: expect.stringMatching(/false one/) });
    }
  });

  test("shares of another secret fail the round, and name the dealer", async () => {
    const reply = at("deal", "n2", (deal) => ({ ...deal, seed: scrambled(deal.seed) }));
    expect(await fleetOf(SECURE, updates, { reply }).run()).toMatchObject({ ok: false, leftOut: [{ node: "n2" }] });
  });

  test("changes at the clip and the greatest weight do not overflow", async () => {
    const extreme = updates.map(() => ({ change: Float32Array.of(-10, 0), weight: 1e6 }));
    expect([...(await succeed(SECURE, extreme)).change]).toEqual([-10, 0]);
  });
});

describe("a coordinator that lies", () => {
  /** What n0 says at `step`. */
  async function replyAt(step: RoundStep, request?: Faults["request"]) {
    let said: Message;
    await fleetOf(SECURE, updates, { request, reply: at(step, "n0", (reply) => (said = reply)) }).run();
    return said;
  }

  test("sees uniform bytes in place of a change of zeros", async () => {
    let masked = Buffer.alloc(0);
    const zeros = updates.map(() => ({ change: new Float32Array(4000), weight: 1 }));
    const reply = at("update", "n0", (reply) => {
      masked = bytes(reply.masked);
      return reply;
    });
    await succeed(SECURE, zeros, { reply });
    expect(new Set(masked).size).toBe(256);
    expect(Math.abs(masked.reduce((sum, byte) => sum + byte) / masked.length - 127.5)).toBeLessThan(3.5);
  });

  test.each<[string, RoundStep, (request: Message) => unknown, RegExp]>([
    [
      "swaps a key",
      "deal",
      ({ members }) => ({ members: members.with(1, { ...members[1], mask: members[2].mask }) }),
      /keys of n1 is invalid/,
    ],
    ["repeats a node", "deal", ({ members }) => ({ members: [members[0], members[1], members[1]] }), /twice/],
    ["names one peer", "deal", ({ members }) => ({ members: members.slice(0, 2) }), /too few/],
    ["drops most peers", "update", ({ peers }) => ({ peers: peers.slice(0, 4) }), /too few/],
    ["invents a peer", "update", ({ peers }) => ({ peers: [...peers, "x"] }), /out of the round/],
    ["claims most died", "confirm", ({ survivors }) => ({ survivors: survivors.slice(0, 4) }), /too few/],
    ["repeats a survivor", "confirm", () => ({ survivors: Array(7).fill("n0") }), /twice/],
    [
      "repeats a signature",
      "unmask",
      ({ signatures }) => ({ signatures: Array(7).fill(signatures[0]) }),
      /same survivors/,
    ],
  ])("is refused when it %s", async (_, step, change, reason) => {
    expect(await replyAt(step, at(step, "n0", change))).toEqual({ refused: expect.stringMatching(reason) });
  });

  test("gets no share from a node that it told other survivors", async () => {
    const request = at("confirm", "n0", ({ survivors }) => ({ survivors: survivors.slice(0, 6) }));
    const { nodes, run } = fleetOf(SECURE, updates, {
      request(message, step, node) {
        if (step === "unmask") unmask = message;
        return request(message, step, node);
      },
    });
    let unmask: unknown;
    await run();
    expect(await nodes.get("n0")?.answer("unmask", unmask)).toEqual({
      refused: expect.stringMatching(/same survivors/),
    });
  });

  test("cannot ask again for the other kind of share", async () => {
    const { nodes, run } = fleetOf(SECURE, updates);
    await run();
    const again = await nodes.get("n0")?.answer("confirm", { survivors: [...nodes.keys()].slice(0, 6) });
    expect(again).toEqual({ refused: expect.stringMatching(/has answered/) });
    expect(await nodes.get("n0")?.answer("unmask", { signatures: [] })).toHaveProperty("refused");
  });

  test("cannot skip to the change", async () => {
    const node = fleetOf(SECURE, updates).nodes.get("n0");
    expect(await node?.answer("update", { peers: ["n0"] })).toEqual({ refused: "this step is out of order" });
  });

  test("cannot sum nodes that it started from different weights", async () => {
    const { nodes, run } = fleetOf(SECURE, updates);
    const options = { name: "n0", train: async () => updates[0], ...identity("n0") };
    nodes.set("n0", new Participant({ id: "other", settings: SECURE, size: 50 }, options));
    expect((await run()).leftOut).toEqual([
      { node: "n0", step: "keys", reason: "the signature on its keys is invalid" },
    ]);
  });

  test("cannot replay a node's keys and shares from an earlier round of the same id", async () => {
    const earlier = new Map<RoundStep, unknown>();
    await succeed(SECURE, updates, {
      reply: (reply, step, node) => (node === "n1" ? earlier.set(step, reply).get(step) : reply),
    });
    const result = await succeed(SECURE, updates, {
      reply: (reply, step, node) => (node === "n1" ? earlier.get(step) : reply),
    });
    expect(result.leftOut).toMatchObject([{ node: "n1", step: "open" }]);
  });
});
