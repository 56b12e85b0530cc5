import { z } from "zod";
import { parseJson } from "../../base/json-file.ts";
import { GATES, NAME, RELEASE } from "../../edge/internal.ts";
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
export type RolloutStage = (typeof STAGES)[number];
const OUTCOMES = ["done", "aborted", "inconclusive", "declined"] as const;
export type RolloutOutcome = (typeof OUTCOMES)[number];

const ROLLOUT = TARGET.extend({
  plan: PLAN,
  stage: z.enum([...STAGES, ...OUTCOMES]),
  since: z.number(),
  /** The stages that it has entered, in turn. A small fleet has no canaries, and a rollback runs no stage. */
  ran: z.array(z.enum(STAGES)),
  /** Missing while it is under way, for a rollback, and where an order of format 1 does not tell. */
  endedIn: z.enum(STAGES).optional(),
  /** The shadow gets this much longer, for the release's features. */
  warmUpMillis: z.number().optional(),
  reason: z.string().optional(),
  /** The nodes that were there when it began. One that falls silent still counts, so a partition cannot pass a stage. */
  members: z.array(NAME),
  canaries: z.array(NAME),
});
export type Rollout = z.infer<typeof ROLLOUT>;

const FORMAT_2 = z.object({
  format: z.literal(2),
  pipeline: NAME,
  /** Grows with each change, so that a node can refuse an old order. */
  serial: z.int(),
  stable: TARGET.optional(),
  rollout: ROLLOUT,
  /** The releases that were stable before, newest first. */
  earlier: z.array(SIGNED),
});
export type Order = z.infer<typeof FORMAT_2>;

const FORMAT_1 = FORMAT_2.extend({ format: z.literal(1), rollout: ROLLOUT.omit({ ran: true, endedIn: true }) });

const withAnyRate = <Target extends RolloutTarget>(target: Target): Target => ({
  ...target,
  gates: { ...target.gates, maxRateChange: "any" },
});

/** Format 1 does not record the stages, so it gets those that surely ran. It was signed with no gate on the rate of signals. */
function fromFormat1(order: z.infer<typeof FORMAT_1>): Order {
  const { stage, canaries, release } = order.rollout;
  const isRollback = parseJson(RELEASE, release.text, "a release").rollbackTo !== undefined;
  const entered = { shadow: true, canary: canaries.length > 0, all: stage === "all" || stage === "done" };
  const ran = isRollback ? [] : STAGES.filter((name) => entered[name]);
  const rollout = { ...withAnyRate(order.rollout), ran, endedIn: stage === "done" ? ran.at(-1) : undefined };
  return { ...order, format: 2, stable: order.stable && withAnyRate(order.stable), rollout };
}

/** The desired state of one pipeline in a fleet. The controller has no other state. */
export const ORDER = z
  .discriminatedUnion("format", [FORMAT_1, FORMAT_2], "this Pretick reads orders of formats 1 and 2: upgrade it")
  .transform((order): Order => (order.format === 1 ? fromFormat1(order) : order));

export const orderKey = (pipeline: string): string => `order.${pipeline}`;
export const isUnderWay = ({ stage }: Rollout): boolean => STAGES.some((name) => name === stage);
/** The clock keeps it growing even if the broker loses its data. */
export const after = (last = 0): number => Math.max(last + 1, Date.now());
/** -1 for a rollout that did not go through. */
export const stagesPassed = (stage: Rollout["stage"]): number => [...STAGES, "done"].indexOf(stage);
