import { z } from "zod";
import { GATES, NAME } from "../../edge/internal.ts";
import { SIGNED } from "../trust/keys.ts";

export const PLAN = z.object({
  /** The share of the nodes that is live in each canary step. */
  steps: z.array(z.number().gt(0).lt(1)).max(16).default([0.05, 0.25]),
  /** The least and the most time that a stage takes. */
  holdMillis: z.number().nonnegative().default(0),
  timeoutMillis: z.number().positive().default(600_000),
  /** The share of a stage's nodes that must have passed it. The others change over when they have. */
  minShare: z.number().gt(0).max(1).default(0.9),
  /** When the nodes that were no canaries switch, in milliseconds since 1970. */
  at: z.number().optional(),
});
export type PlanOptions = z.input<typeof PLAN>;

const TARGET = z.object({ attempt: z.int(), release: SIGNED, gates: GATES });
export type RolloutTarget = z.infer<typeof TARGET>;

export const STAGES = ["shadow", "canary", "all"] as const;
const OUTCOMES = ["done", "aborted", "inconclusive", "declined"] as const;

const ROLLOUT = TARGET.extend({
  plan: PLAN,
  stage: z.enum([...STAGES, ...OUTCOMES]),
  since: z.number(),
  /** The shadow gets this much longer, for the release's features. */
  warmUpMillis: z.number().optional(),
  reason: z.string().optional(),
  /** The nodes that were there when it began. One that falls silent still counts, so a partition cannot pass a stage. */
  members: z.array(NAME),
  canaries: z.array(NAME),
});
export type Rollout = z.infer<typeof ROLLOUT>;

/** The desired state of one pipeline in a fleet. The controller has no other state. */
export const ORDER = z.object({
  format: z.literal(1, "this Pretick reads orders of format 1: upgrade it"),
  pipeline: NAME,
  /** Grows with each change, so that a node can refuse an old order. */
  serial: z.int(),
  stable: TARGET.optional(),
  rollout: ROLLOUT,
  /** The releases that were stable before, newest first. */
  earlier: z.array(SIGNED),
});
export type Order = z.infer<typeof ORDER>;

export const orderKey = (pipeline: string): string => `order.${pipeline}`;
export const isUnderWay = ({ stage }: Rollout): boolean => STAGES.some((name) => name === stage);
/** The clock keeps it growing even if the broker loses its data. */
export const after = (last = 0): number => Math.max(last + 1, Date.now());
/** -1 for a rollout that did not go through. */
export const stagesPassed = (stage: Rollout["stage"]): number => [...STAGES, "done"].indexOf(stage);
