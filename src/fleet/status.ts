import { z } from "zod";
import { DRIFT_KINDS, HASH, NAME, PHASES, VERDICTS } from "../edge/internal.ts";

export const HEARTBEAT_MILLIS = 1000;

const text = z.string().transform((words) => words.slice(0, 500));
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
  p50Micros: z.number(),
  p99Micros: z.number(),
  drift: z.record(z.enum(DRIFT_KINDS), DRIFT),
  wantsRetraining: z.boolean(),
  progress: z
    .object({ attempt: z.int(), phase: z.enum(PHASES), verdict: z.enum(VERDICTS), reason: text.optional() })
    .optional(),
});
export type PipelineStatus = z.infer<typeof PIPELINE_STATUS>;

/** A node's status report, sent each second and whenever a rollout moves on. */
export const STATUS = z.object({
  node: NAME,
  time: z.number(),
  /** How many changes of keys it has taken. */
  keys: z.int(),
  federates: z.boolean(),
  pipelines: z.array(PIPELINE_STATUS).max(256),
});
export type MemberStatus = z.infer<typeof STATUS>;
