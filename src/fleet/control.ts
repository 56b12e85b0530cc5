import { setTimeout as sleep } from "node:timers/promises";
import { PretickError } from "../base/errors.ts";
import type { Logger } from "../service/log.ts";
import type { Controller } from "./controller.ts";
import type { Coordinator } from "./federation/coordinator.ts";

const EVERY_MILLIS = 250;

/** Drives every pipeline's rollout, and with a coordinator its federation too, until `signal` ends it. */
export async function keepControl(
  controller: Controller,
  log: Logger,
  signal: AbortSignal,
  coordinator?: Coordinator,
): Promise<void> {
  const stages = new Map<string, string>();
  const inRound = new Set<string>();
  let lastWarning = "";
  const warn = (error: Error): void => {
    if (signal.aborted || error.message === lastWarning) return;
    lastWarning = error.message;
    log.warn(error instanceof PretickError ? { reason: error.message } : { err: error }, "control");
  };

  const attend = async (pipeline: string): Promise<void> => {
    const { attempt, stage, canaries = [], reason } = (await controller.step(pipeline))?.rollout ?? {};
    const state = `${attempt} ${stage} ${canaries.length}`;
    if (stage && stages.get(pipeline) !== state) {
      log.info({ pipeline, attempt, stage, canaries: canaries.length, reason }, "rollout");
      void controller.orders.copyFiles(pipeline);
    }
    stages.set(pipeline, state);
    const why = !inRound.has(pipeline) && (await coordinator?.reasonForRound(pipeline));
    if (!why) return;
    inRound.add(pipeline);
    void coordinator
      ?.round(pipeline, why)
      .then((round) => log.info({ pipeline, ...round }, "federated round"), warn)
      .finally(() => inRound.delete(pipeline));
  };

  while (!signal.aborted) {
    await controller.syncKeys().catch(warn);
    // Files may be large, and no rollout should wait for them.
    void controller.orders.restore();
    for (const pipeline of controller.pipelines) await attend(pipeline).catch(warn);
    await sleep(EVERY_MILLIS, undefined, { signal }).catch(() => {});
  }
}
