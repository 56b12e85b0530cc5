import { execFileSync } from "node:child_process";
import { join } from "node:path";
import { beforeAll, expect, test } from "vitest";
import { range } from "../../src/base/lists.ts";
import { PrivacyAccountant } from "../../src/fleet/federation/core/index.ts";
import { Random } from "../support/random.ts";
import { describeWith } from "../support/tools.ts";
import { largestGap, randomUpdates, succeed } from "./fleet.ts";

const PYTHON = process.env.PRETICK_ORACLES ?? "python3";

describeWith([`${PYTHON} -m pip show flwr dp-accounting`], "beside Flower and dp-accounting", () => {
  const random = new Random(1);
  const rounds = [4, 5, 7, 10, 13].map((nodes) => ({
    updates: randomUpdates(random, nodes, 300),
    trim: nodes < 10 ? 0.25 : 0.3,
  }));
  /** Each stage is a noise and a count of rounds. */
  const budgets = [
    { stages: [[1, 1]], delta: 1e-5 },
    { stages: [[8, 30]], delta: 1e-6 },
    { stages: [[100, 3]], delta: 1e-3 },
    { stages: [[30, 1000]], delta: 1e-9 },
    {
      stages: [
        [4, 5],
        [12, 40],
      ],
      delta: 1e-5,
    },
  ];
  let expected: { rounds: Record<string, number[]>[]; budgets: number[] };

  beforeAll(() => {
    const input = JSON.stringify({ rounds, budgets }, (_, value) =>
      value instanceof Float32Array ? [...value] : value,
    );
    expected = JSON.parse(execFileSync(PYTHON, [join(import.meta.dirname, "oracles.py")], { input, encoding: "utf8" }));
  });

  test.each([
    { aggregation: "mean", bits: 32 },
    { aggregation: "median", bits: 32 },
    { aggregation: "trimmed", bits: 32 },
    { aggregation: "mean", secure: true, clip: 10 },
  ] as const)("a round with %o gives Flower's aggregate", async (settings) => {
    for (const [i, { updates, trim }] of rounds.entries()) {
      const { change } = await succeed({ ...settings, trim }, updates);
      expect(largestGap(change, expected.rounds[i][settings.aggregation])).toBeLessThan(3e-8);
    }
  });

  test("the accountant gives dp-accounting's epsilon", async () => {
    for (const [i, { stages, delta }] of budgets.entries()) {
      const accountant = new PrivacyAccountant({ epsilon: 100, delta }, { spent: 0, save() {} });
      for (const [noise, count] of stages) for (const _ of range(count)) await accountant.spend(noise);
      expect(Math.abs(accountant.epsilon - expected.budgets[i])).toBeLessThan(1e-3);
    }
  });
});
