import { readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, it, onTestFinished } from "vitest";
import { total } from "../../src/base/lists.ts";
import { readHistory } from "../../src/fleet/federation/history.ts";
import { Coordinator, keepControl } from "../../src/fleet/index.ts";
import { createLogger } from "../../src/service/log.ts";
import { eventually, isUnbroken, type Served } from "../edge/support.ts";
import { worldOf } from "../edge/world.js";
import { describeWithBroker, QUICK, releasesOf, startFleet } from "./support.ts";

const TRAINING = { rows: 1000, epochs: 10, learningRate: 0.02 };
const GATES = { ...QUICK, minBlocks: 100 };

/** How a node's last scores go with the imbalance: the weight of its model, as its signals show it. */
function slopeOf({ signals }: Served, seed: number): number {
  const next = worldOf(seed);
  const pairs = signals.map(({ score }) => [next(), score ?? 0]).slice(-200);
  return total(pairs.map(([x, y]) => x * y)) / total(pairs.map(([x]) => x * x));
}

describeWithBroker("federation", () => {
  it("recovers from a change of regime unattended, and leaves a node whose market did not change as it was", async () => {
    const fleet = await startFleet();
    const controller = await fleet.connect();
    const { desks, served } = await fleet.nodes(controller, 3, () => ["--federate", "--drift-window", "50"]);
    await eventually(async () => {
      for (const node of served) expect((await node.status()).drift.outcomes.state).toBe("steady");
    });
    const before = releasesOf(served[2]);

    const stop = new AbortController();
    onTestFinished(() => stop.abort());
    const options = {
      training: TRAINING,
      combining: { aggregation: "median" },
      gates: GATES,
      pauseMillis: 500,
    } as const;
    void keepControl(controller, createLogger("silent"), stop.signal, new Coordinator(controller, options));
    for (const desk of desks.slice(0, 2)) desk.steer({ regime: -1 });
    await eventually(() => {
      for (const i of [0, 1]) expect(Math.abs(slopeOf(served[i], i + 1) + 1)).toBeLessThan(0.3);
    });
    const { rounds } = await readHistory(controller, "alpha");
    expect(rounds.at(-1)).toMatchObject({
      why: expect.stringMatching(/^drift on n[01]/),
      included: ["n0", "n1", "n2"],
    });
    expect(releasesOf(served[2])).toEqual(before);
    expect(desks[2].record.map(({ event }) => event)).toContain("declined");
    expect(served.map(({ signals }) => isUnbroken(signals))).toEqual([true, true, true]);
  }, 240_000);

  it("sums securely past a dead node and a dead coordinator's round, and a node keeps to its own terms", async () => {
    const fleet = await startFleet();
    const controller = await fleet.connect();
    const { desks, served } = await fleet.nodes(controller, 4, () => [
      "--federate",
      "--secure-only",
      "--epsilon",
      "1e5",
    ]);
    // Ticks from before the first release are warming, and get no label.
    const readyOn = ({ signals }: Served) => signals.filter(({ status }) => status === "ready").length;
    await eventually(() => expect(Math.min(...served.map(readyOn))).toBeGreaterThan(1500));
    const coordinator = (combining: object) =>
      new Coordinator(controller, { training: TRAINING, combining, gates: GATES });
    const open = await coordinator({ clip: 1, noise: 0.01 }).round("alpha");
    expect(open.leftOut.map(({ reason }) => reason)).toEqual(
      served.map(() => expect.stringMatching(/only under secure/)),
    );

    const abandoned = { number: 2, why: "", started: 0, included: [], leftOut: [] };
    const secure = coordinator({ clip: 1, noise: 0.01, secure: true });
    await (await readHistory(controller, "alpha")).put({ ...abandoned, expires: Date.now() + 1e6 });
    await expect(secure.round("alpha")).rejects.toThrow(/under way/);
    await (await readHistory(controller, "alpha")).put({ ...abandoned, expires: Date.now() });

    // It dies once its peers' masks depend on it. An empty reply counts as silence, and spares the wait for the deadline,
    // which must be long: the others train at the lowest priority.
    controller.broker.connection.subscribe(controller.broker.subject("rounds", "n3"), {
      callback: (_, message) => {
        if (JSON.parse(message.json<{ text: string }>().text).step !== "update") return;
        void served[3].kill();
        message.respond("");
      },
    });
    const options = {
      training: TRAINING,
      combining: { clip: 1, noise: 0.01, secure: true },
      gates: GATES,
      deadlineMillis: 180_000,
    };
    const round = await new Coordinator(controller, options).round("alpha");
    expect(round).toMatchObject({
      number: 3,
      included: ["n0", "n1", "n2"],
      leftOut: [{ node: "n3" }],
      attempt: expect.any(Number),
    });
    expect(JSON.parse(readFileSync(join(desks[0].dir, "privacy.json"), "utf8")).spent).toBeGreaterThan(0);
  }, 240_000);
});
