import { describe, expect, test, vi } from "vitest";
import { range } from "../../src/base/lists.ts";
import { compress, compressedLength, decompress } from "../../src/fleet/federation/core/compression.ts";
import { aggregate, checkSettings, epsilonAfter, PrivacyAccountant } from "../../src/fleet/federation/core/index.ts";
import { addNoise, clipTo, lengthOf } from "../../src/fleet/federation/core/noise.ts";
import { forSeeds, Random } from "../support/random.ts";
import { fleetOf, largestGap, type Message, randomUpdates, succeed } from "./fleet.ts";

const updates = randomUpdates(new Random(1), 4, 200);
const meanOf = (some: typeof updates) => aggregate(some, checkSettings({}));
const fromLast = (change: (reply: Message) => unknown) => ({
  reply: (reply: Message, _: string, node: string) => (node === "n3" ? change(reply) : reply),
});
const filled = (value: number) => compress(new Float32Array(200).fill(value), { bits: 32, keep: 1 }).toString("base64");

describe("settings", () => {
  test.each([
    [{ secure: true, clip: 1, aggregation: "median" }, /must see each node's change/],
    [{ secure: true, clip: 1, bits: 8 }, /do not compress/],
    [{ secure: true }, /fixed range: set clip/],
    [{ secure: true, clip: 1, minNodes: 2 }, /at least 3: .* read another's change/],
    [{ noise: 1 }, /bounded length: set clip/],
    [{ aggregation: "median", keep: 0.1 }, /omit keep/],
    [{ aggregation: "trimmed", trim: 0.1, minNodes: 9 }, /at least 10: .* no outlier/],
    [{ clipp: 1 }, /clipp/],
  ])("%o is refused", (settings, reason) => expect(() => checkSettings(settings)).toThrow(reason));

  test("pass through JSON unchanged", () => {
    const settings = checkSettings({ secure: true, clip: 1 });
    expect(checkSettings(JSON.parse(JSON.stringify(settings)))).toEqual(settings);
  });
});

describe("compression", () => {
  test("keeps the largest values, each to half a step", () =>
    forSeeds(100, (random) => {
      const format = { bits: random.pick([8, 16, 32] as const), keep: random.pick([1, 0.5, 0.01]) };
      const scale = random.pick([1e-30, 1, 3e38]);
      const change = (random.floats([random.int(1, 700)], scale).data as Float32Array).map((value) =>
        random.chance(0.3) ? random.pick([0, scale]) : value,
      );
      const decoded = decompress(compress(change, format), format, change.length);
      const sizes = (values: Float32Array) => values.map(Math.abs).sort().reverse();
      const expected = sizes(change).fill(0, Math.ceil(format.keep * change.length));
      const step = format.bits === 32 ? 0 : scale / (2 ** (format.bits - 1) - 1);
      expect(largestGap(sizes(decoded), expected)).toBeLessThanOrEqual(0.51 * step);
      expect(
        largestGap(
          decoded,
          decoded.map((value, i) => value && change[i]),
        ),
      ).toBeLessThanOrEqual(0.51 * step);
    }));

  test("refuses a wrong length, and a bitmap that marks too many or too few", () => {
    const format = { keep: 0.5 };
    const length = compressedLength(format, 64);
    expect(() => decompress(Buffer.alloc(length + 1), format, 64)).toThrow(/bytes, not/);
    for (const byte of [0, 255]) expect(() => decompress(Buffer.alloc(length, byte), format, 64)).toThrow(/mark/);
  });
});

describe("a plain round", () => {
  test.each<[string, (reply: Message) => unknown, RegExp]>([
    ["silence", () => undefined, /did not answer/],
    ["null", () => null, /malformed/],
    ["a short change", (reply) => ({ ...reply, change: reply.change.slice(4) }), /change: expected 800 bytes/],
    ["text", (reply) => ({ ...reply, change: "?".repeat(reply.change.length) }), /base64/],
    ["NaN", (reply) => ({ ...reply, change: filled(NaN) }), /not finite/],
    ["infinity", (reply) => ({ ...reply, change: filled(Infinity) }), /not finite/],
    ["a huge weight", (reply) => ({ ...reply, weight: 1e12 }), /maxWeight/],
    ["a negative weight", (reply) => ({ ...reply, weight: -5 }), /maxWeight/],
    ["a long refusal", () => ({ refused: "\u001b[2J".repeat(999) }), /^it refused: ( \[2J){50}$/],
  ])("leaves out a node that sends %s", async (_, change, reason) => {
    const result = await succeed({ bits: 32 }, updates, fromLast(change));
    expect(result.change).toEqual(meanOf(updates.slice(0, 3)));
    expect(result.included).toEqual(["n0", "n1", "n2"]);
    expect(result.leftOut).toEqual([{ node: "n3", step: "update", reason: expect.stringMatching(reason) }]);
  });

  test("fails with too few", async () => {
    const result = await fleetOf(
      { minNodes: 4 },
      updates,
      fromLast(() => undefined),
    ).run();
    expect(result).toMatchObject({ ok: false, reason: "too few nodes: 3 of the 4 that this round needs" });
  });

  test("a node whose training diverged sends nothing", async () => {
    const { leftOut } = await succeed({}, [...updates, { change: new Float32Array(200).fill(NaN), weight: 1 }]);
    expect(leftOut[0].reason).toBe("it refused: its update is not finite");
  });

  test("one poisoner in four ruins the mean, but not the median, the trimmed mean or a clipped mean", async () => {
    const poison = fromLast(() => ({ change: filled(1e30), weight: 1e6 }));
    expect(lengthOf((await succeed({ bits: 32 }, updates, poison)).change)).toBeGreaterThan(1e30);
    expect(lengthOf((await succeed({ bits: 32, clip: 1 }, updates, poison)).change)).toBeLessThanOrEqual(1);
    for (const aggregation of ["median", "trimmed"] as const) {
      const { change } = await succeed({ bits: 32, aggregation }, updates, poison);
      expect(change.every((value, i) => updates.slice(0, 3).some((honest) => honest.change[i] >= value))).toBe(true);
    }
  });

  test("a request that arrives twice trains once", async () => {
    const train = vi.fn(async () => updates[0]);
    const node = fleetOf({}, updates, { options: () => ({ train }) }).nodes.get("n0");
    const [first, second] = await Promise.all([node?.answer("update", {}), node?.answer("update", {})]);
    expect(first).toHaveProperty("change");
    expect(second).toEqual(first);
    expect(train).toHaveBeenCalledOnce();
  });
});

describe("privacy", () => {
  const budget = { epsilon: epsilonAfter(2.5, 4, 1e-5), delta: 1e-5 };
  const accounted = (ledger = { spent: 0, save(_: number) {} }) => ({
    accountant: new PrivacyAccountant(budget, ledger),
  });

  test("a clipped change is never longer than the clip", () =>
    forSeeds(200, (random) => {
      const clipped = clipTo(random.floats([random.int(1, 50)], 1e20).data as Float32Array, 0.3);
      expect(lengthOf(clipped)).toBeLessThanOrEqual(0.3);
      expect(lengthOf(clipped)).toBeCloseTo(0.3, 6);
    }));

  test("the noise is normal, and never the same", () => {
    const noise = addNoise(new Float32Array(200_000), 2).sort();
    const quantiles = [0.02275, 0.15866, 0.5, 0.84134, 0.97725].map((share) => noise[Math.floor(share * noise.length)]);
    expect(largestGap(quantiles, [-4, -2, 0, 2, 4])).toBeLessThan(0.08);
    expect(addNoise(new Float32Array(4), 1)).not.toEqual(addNoise(new Float32Array(4), 1));
  });

  test.each([false, true])("each node adds all its noise and hides its weight (secure: %s)", async (secure) => {
    const large = randomUpdates(new Random(2), 4, 20_000);
    const result = await succeed({ clip: 0.5, noise: 4, secure }, large, { options: () => accounted() });
    expect(lengthOf(result.change) / Math.sqrt(20_000)).toBeCloseTo((0.5 * 4) / Math.sqrt(4), 1);
    expect(result.weight).toBe(4);
  });

  test("the budget outlives restarts, and ends the rounds", async () => {
    const saved = new Map<string, number>();
    const options = (node: string) =>
      accounted({ spent: saved.get(node) ?? 0, save: (spent) => void saved.set(node, spent) });
    for (const _ of range(2)) await succeed({ clip: 1, noise: 4 }, updates, { options });
    const third = await fleetOf({ clip: 1, noise: 4 }, updates, { options }).run();
    expect(third.ok).toBe(false);
    expect(third.leftOut[0].reason).toMatch(/past its privacy budget/);
  });

  test("nothing leaves without noise, without a budget, or before the cost is saved", async () => {
    const plain = await fleetOf({}, updates, { options: () => accounted() }).run();
    expect(plain.leftOut[0].reason).toMatch(/adds no noise/);
    expect((await fleetOf({ clip: 1, noise: 4 }, updates).run()).leftOut[0].reason).toMatch(/no privacy budget/);
    const options = () => accounted({ spent: 0, save: () => Promise.reject(new Error("disk full")) });
    await expect(fleetOf({ clip: 1, noise: 4 }, updates, { options }).run()).rejects.toThrow("disk full");
  });
});
