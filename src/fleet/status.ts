import { z } from "zod";
import { DRIFT_KINDS, HASH, NAME, PHASES, VERDICTS } from "../edge/internal.ts";

export const HEARTBEAT_MILLIS = 1000;
/** A node answers so many rosters' challenges at once. */
export const KEPT_CHALLENGES = 16;
const MOST_FAULTS = 16;

const text = z.string().transform((words) => words.slice(0, 500));
const FAULTS = z
  .array(text)
  .transform((faults) => faults.slice(0, MOST_FAULTS))
  .optional();
const DRIFT = z.object({
  state: z.enum(["calibrating", "steady", "drifted"]),
  score: z.number(),
  columns: z.array(text),
});

const PIPELINE_STATUS = z.object({
  pipeline: NAME,
  /** Of the newest order that it has seen. */
  serial: z.int(),
  release: HASH.optional(),
  ticks: z.number(),
  signals: z.number(),
  /** 0 if it has timed no tick lately. */
  p50Micros: z.number(),
  p99Micros: z.number(),
  drift: z.record(z.enum(DRIFT_KINDS), DRIFT),
  wantsRetraining: z.boolean(),
  progress: z
    .object({ attempt: z.int(), phase: z.enum(PHASES), verdict: z.enum(VERDICTS), reason: text.optional() })
    .optional(),
  next: z.object({ release: HASH, symbolsLeft: z.int() }).optional(),
  feedFaults: FAULTS,
  feedsEnded: z.boolean().optional(),
});
export type PipelineStatus = z.infer<typeof PIPELINE_STATUS>;

/** A random text, which a node repeats to show that a report is new. */
export const CHALLENGE = z.uuid();

/** A node's status report, sent each second and whenever a rollout moves on. */
export const STATUS = z.object({
  node: NAME,
  /** By the node's clock, in milliseconds since 1970. */
  time: z.number().min(0).max(8.64e15),
  /** Names this start of the node. Its `uptime` grows with each report, whatever the clock does. Nodes of 0.1.0 have none. */
  run: z.object({ id: z.uuid(), uptime: z.number() }).optional(),
  challenges: z.array(CHALLENGE).max(KEPT_CHALLENGES).optional(),
  /** How many changes of keys it has taken. */
  keys: z.int(),
  federates: z.boolean(),
  pipelines: z.array(PIPELINE_STATUS).max(256),
  /** What it has lost or cannot write. */
  faults: FAULTS,
});
export type MemberStatus = z.infer<typeof STATUS>;

/** Where a node leaves a report now and then, for those who come after it has fallen silent. */
export const lastReportKey = (node: string): string => `report.${node}`;
