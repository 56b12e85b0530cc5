import { expect, it } from "vitest";
import { range } from "../../src/base/lists.ts";
import { statusParagraphs } from "../../src/cli/fleet/tables.ts";
import { renderFleet } from "../../src/fleet/dashboard/view.ts";
import { FleetWatch } from "../../src/fleet/dashboard/watch.ts";
import { outcomeOf } from "../../src/fleet/overview.ts";
import { type Order, PLAN } from "../../src/fleet/rollout/order.ts";
import type { Sighting } from "../../src/fleet/roster.ts";
import type { PipelineStatus } from "../../src/fleet/status.ts";
import type { Overview } from "../../src/fleet/summaries.ts";
import { linear } from "../edge/support.ts";
import { drifted, NOW, overviewFrom, pipelineOf, STABLE, sightingOf, statusOf } from "./sightings.ts";
import { packageOf } from "./support.ts";

const pageText = (overview: Overview, find = ""): string =>
  renderFleet({ overview, histories: new Map(), choice: { find, node: "" } })
    .markup.replace(/<[^>]*>/g, " ")
    .replace(/\s+/g, " ");
const statusText = (overview: Overview): string => statusParagraphs(overview).join("\n").replace(/ +/g, " ");

it("says of a healthy fleet that nothing needs attention, and prints 99.7 µs as such", () => {
  const overview = overviewFrom([sightingOf("n0")]);
  expect(overview.attention).toEqual([]);
  for (const text of [pageText(overview), statusText(overview)])
    for (const part of ["Nothing needs attention", "1 of 1", "99.7 µs", "running", "steady"])
      expect(text).toContain(part);
});

const IDLE = { p50Micros: 0, p99Micros: 0 };
const FAILED = { attempt: 2, phase: "done", verdict: "fail", reason: "it is slow" } as const;

it.each<[string, string, Partial<Sighting>, Partial<PipelineStatus>]>([
  ["silent", "last seen 3 min ago", { present: false, lastSeen: NOW - 180_000 }, { ...drifted("a"), progress: FAILED }],
  ["silent", "unknown time", { present: false, lastSeen: undefined }, {}],
  ["unseen", "no report", { present: false, time: undefined, lastSeen: undefined, pipelines: [] }, {}],
  ["feed", "silent for 9 s", {}, { ...IDLE, feedFaults: ["the feed of alpha has been silent for 9 s"] }],
  ["feed", "has ended", {}, { ...IDLE, feedsEnded: true }],
  ["fault", "3 signals were lost", { faults: ["3 signals were lost"] }, {}],
  ["clock", "60 min behind", { clockOffsetMillis: -3_600_000 }, {}],
  ["refused", "it is slow", {}, { progress: FAILED }],
  ["behind", "it runs no model, not 5e1f", {}, { release: undefined }],
  ["retraining", "features (spread)", {}, { ...drifted("spread"), wantsRetraining: true }],
  ["drift", "features (a, b, c and 1 more)", {}, drifted("a", "b", "c", "d")],
])("finds %s, and both views say: %s", (kind, detail, node, own) => {
  const overview = overviewFrom([sightingOf("n0", node, own)]);
  expect(overview.attention).toMatchObject([{ kind, node: "n0", detail: expect.stringContaining(detail) }]);
  for (const text of [pageText(overview), statusText(overview)]) {
    expect(text).toContain(detail);
    expect(text).not.toMatch(kind === "feed" ? /running|steady|\b0 ns/ : /running|Nothing needs/);
  }
});

it("does not call a fleet healthy that has no enrolled node or no release", () => {
  const kindsOf = ({ attention }: Overview) => attention.map(({ kind }) => kind);
  expect(kindsOf(overviewFrom([sightingOf("n0", { enrolled: false }, drifted("a"))], []))).toEqual([
    "empty",
    "stranger",
  ]);
  const unreleased = pipelineOf({}, { stable: undefined, rollout: undefined });
  expect(kindsOf(overviewFrom([sightingOf("n0", {}, { release: undefined })], [unreleased]))).toEqual(["unreleased"]);
});

it.each<[Parameters<typeof pipelineOf>[0], string, string, boolean]>([
  [{ ran: ["shadow", "all"] }, "done", "shadow passed canary skipped all passed", false],
  [
    { stage: "aborted", ran: ["shadow", "canary"], endedIn: "canary" },
    "aborted in canary",
    "shadow passed canary aborted all not reached",
    true,
  ],
  [{ stage: "shadow", ran: ["shadow"], expired: true }, "expired in shadow", "shadow expired canary not reached", true],
  [{ stage: "shadow", ran: ["shadow"], underWay: true }, "shadow", "shadow 0 of 3 passed canary all", false],
  [{ ran: [], release: { ...STABLE, rollbackTo: STABLE.id } }, "rolled back", "10 min ago Nodes", false],
])("shows the stages that ran: %#", (rollout, outcome, stages, isConcern) => {
  const overview = overviewFrom([sightingOf("n0")], [pipelineOf(rollout)]);
  expect(pageText(overview)).toContain(stages);
  expect(statusText(overview)).toContain(`rollout ${outcome}: `);
  expect(overview.attention.map(({ kind }) => kind)).toEqual(isConcern ? ["rollout"] : []);
});

it("calls a round adopted only if its release became stable", async () => {
  const { release } = await packageOf(linear(1));
  const signed = (sequence: number) => ({ text: JSON.stringify({ ...release, sequence }) });
  const orderAt = (stage: string) =>
    ({
      stable: { release: signed(4) },
      earlier: [signed(2)],
      rollout: { attempt: 5, stage, since: NOW, plan: PLAN.parse({}) },
    }) as Order;
  const round = { number: 1, why: "", started: 0, expires: NOW + 1, ended: 1, included: [], leftOut: [] };
  const outcomes = [1, 2, 3, 4, 5].map((attempt) => outcomeOf({ ...round, attempt }, orderAt("declined"), NOW));
  expect(outcomes).toEqual(["unknown", "adopted", "not adopted", "adopted", "declined"]);
  expect(outcomeOf({ ...round, attempt: 5 }, orderAt("shadow"), NOW)).toBe("on trial");
  expect(outcomeOf({ ...round, attempt: 5 }, orderAt("shadow"), NOW + 1e9)).toBe("not adopted");
  expect(outcomeOf(round, orderAt("done"), NOW)).toBe("failed");
  expect(outcomeOf({ ...round, ended: undefined }, undefined, NOW + 2)).toBe("abandoned");
});

it("puts the troubled ones of 1,000 nodes first, and finds any other", () => {
  const overview = overviewFrom(
    range(1000).map((i) => sightingOf(`n${i}`, { present: i < 990 }, i === 700 ? drifted("a") : {})),
  );
  const rowsFor = (find: string) => [...pageText(overview, find).matchAll(/(n\d+) alpha /g)].map(([, name]) => name);
  expect(rowsFor("").slice(0, 12)).toEqual([...range(10).map((i) => `n${990 + i}`), "n700", "n0"]);
  expect(pageText(overview)).toMatch(/10 faults, 1 warning.*Show all, on 10 nodes.*Rows not shown: 900/);
  expect([rowsFor("N555"), rowsFor("drifted alpha"), rowsFor("silent").length]).toEqual([["n555"], ["n700"], 10]);
});

it("keeps each pipeline's figures apart, and a node's events through a silence and a restart", () => {
  const watch = new FleetWatch();
  const see = (second: number, id: string, changes: Partial<Sighting> = {}) => {
    const pipelines = [1, 2].map((i) => statusOf({ pipeline: `p${i}`, ticks: 100 * i * second, p99Micros: i }));
    const node = sightingOf("n0", { run: { id, uptime: 1000 * second }, pipelines, ...changes });
    watch.take(overviewFrom([node], [], NOW + 1000 * second));
  };
  see(1, "first");
  see(2, "first");
  see(8, "first", { present: false });
  see(9, "second");
  const { samples, events } = watch.histories.get("key-of-n0") ?? {};
  expect(samples?.get("p1")).toMatchObject([{ ticksPerSecond: 100, p99Micros: 1 }]);
  expect(samples?.get("p2")).toMatchObject([{ ticksPerSecond: 200, p99Micros: 2 }]);
  expect(events?.map(({ text }) => text)).toEqual(["restarted", "cleared: silent", "silent: last seen 8 s ago"]);
});

it("does not call drift cleared when it comes to ask for retraining", () => {
  const watch = new FleetWatch();
  for (const own of [drifted("a"), { ...drifted("a"), wantsRetraining: true }, {}])
    watch.take(overviewFrom([sightingOf("n0", {}, own)]));
  expect(watch.histories.get("key-of-n0")?.events.map(({ text }) => text)).toEqual([
    "cleared: asks for retraining",
    "asks for retraining: lasting drift in features (a)",
    "drifted: features (a)",
  ]);
});
