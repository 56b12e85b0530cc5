import { z } from "zod";
import { PretickError } from "../../base/errors.ts";
import type { Controller } from "../controller.ts";
import { STATEMENTS } from "../restore/copies.ts";

const KEPT_ROUNDS = 20;

const ROUND = z.object({
  number: z.int(),
  why: z.string(),
  started: z.number(),
  /** If it has not ended by then, its coordinator is gone. */
  expires: z.number(),
  ended: z.number().optional(),
  included: z.array(z.string()).default([]),
  leftOut: z.array(z.object({ node: z.string(), reason: z.string() })).default([]),
  failure: z.string().optional(),
  /** The rollout of its result, and that release. */
  attempt: z.int().optional(),
  release: z.string().optional(),
});
export type RoundRecord = z.output<typeof ROUND>;

const HISTORY = z.object({ format: z.literal(1), pipeline: z.string(), rounds: z.array(ROUND) });

export interface History {
  /** Newest first. */
  readonly rounds: readonly RoundRecord[];
  /** Adds or replaces the newest round, unless another coordinator has written meanwhile. */
  put(round: RoundRecord): Promise<boolean>;
}

export async function readHistory(controller: Controller, pipeline: string): Promise<History> {
  const read = () => controller.orders.readSigned("round", pipeline);
  const stored = await read();
  let rounds: RoundRecord[] = [];
  try {
    const history = stored?.value && controller.keyring.verify("round", stored.value, HISTORY).value;
    if (history?.pipeline === pipeline) rounds = history.rounds;
  } catch (error) {
    // Its key has been removed. Nothing depends on past rounds.
    if (!(error instanceof PretickError)) throw error;
  }
  return {
    rounds,
    async put(round) {
      const next = [round, ...rounds.filter(({ number }) => number !== round.number)].slice(0, KEPT_ROUNDS);
      const signed = controller.sign("round", { format: 1, pipeline, rounds: next });
      const written = await controller.broker.replace(STATEMENTS.round.keyOf(pipeline), signed, stored?.revision);
      // Reading it keeps a copy.
      await read();
      return written;
    },
  };
}
