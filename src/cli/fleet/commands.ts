import { defined, PretickError } from "../../base/errors.ts";
import type { InstructionSet } from "../../base/machine.ts";
import { packPipeline } from "../../edge/internal.ts";
import type { Controller } from "../../fleet/controller.ts";
import { summarizeRollout } from "../../fleet/overview.ts";
import type { Count } from "../../fleet/rollout/advance.ts";
import { isUnderWay, type Rollout, STAGES, stagesPassed } from "../../fleet/rollout/order.ts";
import { readPipeline } from "../../market/pipeline/load.ts";
import { untilStopped } from "../listening.ts";
import { printable, report, showProgress } from "../terminal.ts";
import { type FleetFlags, withController } from "./connect.ts";
import { type FederationFlags, federationOptions, type RolloutFlags, rolloutOptions } from "./options.ts";
import { rolloutLine } from "./tables.ts";

function show(controller: Controller, rollout: Rollout, { json }: FleetFlags, more: object = {}): void {
  report({ ...summarizeRollout(controller, rollout), ...more }, json, (summary) => [rolloutLine(summary)]);
}

/** Is aborted by Ctrl-C or SIGTERM. The same signal again ends the process at once. */
function stopSignal(): AbortSignal {
  const stop = new AbortController();
  void untilStopped().then(() => {
    showProgress({ done: 1, doing: "" });
    console.error("Stopping: the rollout will be aborted, and every node will go back to its last good release.");
    stop.abort();
  });
  return stop.signal;
}

async function finish(
  controller: Controller,
  pipeline: string,
  attempt: number,
  signal: AbortSignal,
): Promise<Rollout> {
  const onProgress = ({ stage }: Rollout, { passed, nodes, waiting = "" }: Count): void => {
    const done = (stagesPassed(stage) + (0.99 * passed.length) / nodes) / STAGES.length;
    showProgress({ done, doing: `${stage}, ${passed.length} of ${nodes} passed. ${waiting}` });
  };
  try {
    return await controller.finish(pipeline, attempt, onProgress, signal);
  } catch (cause) {
    if (!signal.aborted || !(cause instanceof PretickError)) throw cause;
    throw new PretickError(
      `cannot abort the rollout: ${cause.message}. Each node leaves it by itself once the stage's time has run out`,
      { cause },
    );
  } finally {
    showProgress({ done: 1, doing: "" });
  }
}

const present = async (controller: Controller, pipeline: string): Promise<Rollout> =>
  defined(await controller.order(pipeline)).rollout;

interface ReleaseFlags extends FleetFlags, RolloutFlags {
  readonly note?: string;
  readonly target?: readonly InstructionSet[];
  readonly data?: readonly string[];
  readonly driftWindow?: number;
  readonly wait: boolean;
}

export function rollout(file: string, flags: ReleaseFlags): Promise<boolean> {
  const { note, target, data, driftWindow, wait } = flags;
  const source = readPipeline(file);
  const options = rolloutOptions(flags);
  return withController(flags, true, async (controller) => {
    const built = await packPipeline(source, {
      targets: target,
      data,
      drift: { window: driftWindow },
    });
    const signal = stopSignal();
    const attempt = await controller.rollOut(built, { ...options, note, signal });
    const result = await (wait || signal.aborted
      ? finish(controller, source.name, attempt, signal)
      : present(controller, source.name));
    show(controller, result, flags);
    return result.stage === "done" || isUnderWay(result);
  });
}

export const abort = (pipeline: string, flags: FleetFlags): Promise<boolean> =>
  withController(flags, true, async (controller) => {
    show(controller, (await controller.abort(pipeline)).rollout, flags);
    return true;
  });

export const rollback = (pipeline: string, flags: FleetFlags & { readonly to?: string }): Promise<boolean> =>
  withController(flags, true, async (controller) => {
    const order = await controller.rollBack(pipeline, flags.to);
    const behind = order.rollout.stage === "done" ? await controller.confirm(order) : [];
    show(controller, order.rollout, flags, { behind });
    if (!flags.json) for (const line of behind) console.log(printable(`not taken by ${line}`));
    return behind.length === 0;
  });

export async function coordinatorFor(controller: Controller, flags: FederationFlags) {
  return new (await import("../../fleet/federation/coordinator.ts")).Coordinator(controller, federationOptions(flags));
}

export const round = (pipeline: string, flags: FleetFlags & FederationFlags): Promise<boolean> =>
  withController(flags, true, async (controller) => {
    const coordinator = await coordinatorFor(controller, flags);
    const signal = stopSignal();
    const held = await coordinator.round(pipeline, undefined, signal);
    const lines = held.leftOut.map(({ node, reason }) => printable(`left out ${node}: ${reason}`)).join("\n");
    if (held.attempt === undefined) {
      report({ round: held }, flags.json, () => [lines, printable(`round ${held.number} failed: ${held.failure}`)]);
      return false;
    }
    if (lines && !flags.json) console.log(lines);
    const result = await finish(controller, pipeline, held.attempt, signal);
    show(controller, result, flags, { round: held });
    return result.stage === "done";
  });
