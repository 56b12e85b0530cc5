// Made-up reports, for the tests of what is shown of a fleet.
import { attentionOf } from "../../src/fleet/attention.ts";
import type { Sighting } from "../../src/fleet/roster.ts";
import type { PipelineStatus } from "../../src/fleet/status.ts";
import type { Overview, PipelineOverview } from "../../src/fleet/summaries.ts";

export const NOW = Date.UTC(2027, 0, 4, 9, 30);
export const STEADY = { state: "steady" as const, score: 0, columns: [] };
export const STABLE = { id: "5e1f".repeat(16), by: "ada", bundleBytes: 9000, updateBytes: 900 };

export const statusOf = (changes: Partial<PipelineStatus> = {}): PipelineStatus => ({
  pipeline: "alpha",
  serial: 1,
  release: STABLE.id,
  ticks: 1000,
  signals: 10,
  p50Micros: 2,
  p99Micros: 99.7,
  drift: { features: STEADY, predictions: STEADY, outcomes: STEADY },
  wantsRetraining: false,
  ...changes,
});

export const drifted = (...columns: string[]): Partial<PipelineStatus> => ({
  drift: { ...statusOf().drift, features: { state: "drifted", score: 2, columns } },
});

export const sightingOf = (
  node: string,
  changes: Partial<Sighting> = {},
  own: Partial<PipelineStatus> = {},
): Sighting => ({
  node,
  key: `key-of-${node}`,
  enrolled: true,
  present: true,
  time: NOW,
  lastSeen: NOW,
  keys: 1,
  federates: false,
  pipelines: [statusOf(own)],
  ...changes,
});

type CountedRollout = NonNullable<PipelineOverview["rollout"]>;

export const pipelineOf = (
  rollout: Partial<CountedRollout> = {},
  changes: Partial<PipelineOverview> = {},
): PipelineOverview => ({
  pipeline: "alpha",
  stable: STABLE,
  earlier: [],
  rounds: [],
  rollout: {
    stage: "done",
    ran: ["shadow", "canary", "all"],
    underWay: false,
    expired: false,
    since: NOW - 600_000,
    attempt: 1,
    release: STABLE,
    members: 3,
    canaries: 1,
    count: { nodes: 3, passed: [], declined: 0 },
    ...rollout,
  },
  ...changes,
});

export function overviewFrom(nodes: readonly Sighting[], pipelines = [pipelineOf()], time = NOW): Overview {
  const state = { fleet: "prod", time, nodes, pipelines };
  return { ...state, attention: attentionOf(state) };
}
