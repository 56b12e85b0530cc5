import { getOrAdd } from "../../base/lists.ts";
import { shortId } from "../../edge/internal.ts";
import { groupConcerns } from "../attention.ts";
import type { Sighting } from "../roster.ts";
import type { PipelineStatus } from "../status.ts";
import { CONCERNS, type Concern, type Overview } from "../summaries.ts";

export const KEPT_MILLIS = 300_000;
const KEPT_EVENTS = 50;

export interface NodeSample {
  readonly time: number;
  readonly ticksPerSecond: number;
  readonly signalsPerSecond: number;
  /** 0 if no tick was timed. */
  readonly p99Micros: number;
}

export interface NodeEvent {
  /** Counts the node's events. */
  readonly number: number;
  readonly time: number;
  readonly severity?: Concern["severity"];
  readonly pipeline?: string;
  readonly text: string;
}

const isSame = (a: Concern, b: Concern): boolean => a.kind === b.kind && a.pipeline === b.pipeline;
/** Drift that has come to ask for retraining is not over. */
const goesOnAs = (former: Concern, present: Concern): boolean =>
  isSame(former, present) || (former.kind === "drift" && isSame({ ...former, kind: "retraining" }, present));

function changesOf(status: PipelineStatus, before: PipelineStatus): string[] {
  const { release, progress } = status;
  const changes = release === before.release ? [] : [`runs ${release ? shortId(release) : "no model"}`];
  if (!progress || (progress.attempt === before.progress?.attempt && progress.phase === before.progress.phase))
    return changes;
  if (progress.phase === "shadow") changes.unshift("tries a release in the shadow");
  if (progress.verdict === "declined") changes.push(`declined a release: ${progress.reason}`);
  return changes;
}

/** What one node has done since the dashboard started. */
export class NodeHistory {
  /** Newest first. */
  readonly events: NodeEvent[] = [];
  /** For each pipeline, oldest first. */
  readonly samples = new Map<string, NodeSample[]>();
  #last: { readonly node: Sighting; readonly concerns: readonly Concern[] } | undefined;

  add(node: Sighting, concerns: readonly Concern[], time: number): void {
    const { node: before, concerns: former = [] } = this.#last ?? {};
    this.#last = { node, concerns };
    const events: Omit<NodeEvent, "number" | "time">[] = [];
    // A node that falls silent has not got rid of its other concerns.
    for (const ended of node.present ? former.filter((one) => !concerns.some((other) => goesOnAs(one, other))) : [])
      events.push({ pipeline: ended.pipeline, text: `cleared: ${CONCERNS[ended.kind].label}` });
    const isSameRun = before?.run?.id === node.run?.id;
    if (before?.run && !isSameRun) events.push({ text: "restarted" });
    const millis = before?.present && node.present && isSameRun ? reportTime(node) - reportTime(before) : 0;
    for (const status of node.pipelines) {
      const { pipeline } = status;
      const earlier = before?.pipelines.find((one) => one.pipeline === pipeline);
      if (!earlier) continue;
      events.push(...changesOf(status, earlier).map((text) => ({ pipeline, text })));
      if (millis > 0) this.#sample(status, earlier, millis, time);
    }
    for (const { kind, severity, pipeline, detail } of concerns.filter(
      (one) => !former.some((other) => isSame(one, other)),
    ))
      events.push({ severity, pipeline, text: `${CONCERNS[kind].label}: ${detail}` });
    for (const event of events) this.events.unshift({ ...event, number: (this.events.at(0)?.number ?? 0) + 1, time });
    this.events.splice(KEPT_EVENTS);
  }

  #sample(status: PipelineStatus, before: PipelineStatus, millis: number, time: number): void {
    const rate = (count: "ticks" | "signals"): number => (1000 * Math.max(0, status[count] - before[count])) / millis;
    const samples = getOrAdd(this.samples, status.pipeline, () => []);
    samples.push({
      time,
      ticksPerSecond: rate("ticks"),
      signalsPerSecond: rate("signals"),
      p99Micros: status.p99Micros,
    });
    while (samples[0].time < time - KEPT_MILLIS) samples.shift();
  }
}

const reportTime = ({ run, time = 0 }: Sighting): number => run?.uptime ?? time;

/** The history of each enrolled node, by its key, after one more overview. */
export function extendHistories(
  histories: ReadonlyMap<string, NodeHistory>,
  overview: Overview,
): Map<string, NodeHistory> {
  const concerns = groupConcerns(overview.attention, ({ key }) => key);
  const extended = new Map<string, NodeHistory>();
  for (const node of overview.nodes.filter(({ enrolled }) => enrolled)) {
    const history = histories.get(node.key) ?? new NodeHistory();
    history.add(node, concerns.get(node.key) ?? [], overview.time);
    extended.set(node.key, history);
  }
  return extended;
}
