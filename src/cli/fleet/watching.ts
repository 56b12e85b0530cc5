import { setTimeout as sleep } from "node:timers/promises";
import { PretickError } from "../../base/errors.ts";
import { keepControl } from "../../fleet/control.ts";
import type { Controller } from "../../fleet/controller.ts";
import { FleetWatch } from "../../fleet/dashboard/watch.ts";
import { overviewOf } from "../../fleet/overview.ts";
import { createLogger } from "../../service/log.ts";
import { type EndpointFlags, endpointOf, untilStopped } from "../listening.ts";
import { report } from "../terminal.ts";
import { coordinatorFor } from "./commands.ts";
import { type FleetFlags, withController } from "./connect.ts";
import type { FederationFlags } from "./options.ts";
import { statusParagraphs } from "./tables.ts";

const DASHBOARD_PORT = 8080;
const RETRY_MILLIS = 1000;

export const status = (flags: FleetFlags): Promise<void> =>
  withController(flags, false, async (controller) => {
    await controller.roster.complete();
    report(await overviewOf(controller), flags.json, statusParagraphs);
  });

interface ControlFlags extends FleetFlags, FederationFlags, EndpointFlags {
  readonly watch?: boolean;
  readonly federate?: boolean;
}

/** As opposed to a broker that refuses, which waiting would not mend. */
const isBrokerAway = (error: unknown): error is PretickError =>
  error instanceof PretickError &&
  error.cause instanceof Error &&
  ["ConnectionError", "TimeoutError"].includes(error.cause.name);

/** It waits for a broker that is away, and the dashboard says so meanwhile. */
export async function control(flags: ControlFlags): Promise<void> {
  if (flags.watch && flags.federate) throw new PretickError("--federate signs releases, which --watch does not");
  const { dashboardServer } = await import("../../fleet/dashboard/server.ts");
  const [log, stop, watch] = [createLogger(), new AbortController(), new FleetWatch()];
  const { signal } = stop;
  const server = dashboardServer(watch, endpointOf(flags, flags.port ?? DASHBOARD_PORT), log);
  let isListening = false;
  const listen = async (): Promise<void> => {
    if (isListening) return;
    const dashboard = await server.listen();
    isListening = true;
    void untilStopped().then(() => stop.abort());
    console.log(flags.json ? JSON.stringify({ dashboard }) : `the dashboard is at ${dashboard}`);
  };
  const drive = async (controller: Controller): Promise<void> => {
    if (!flags.watch) controller.keyring.requireAuthorized("order", controller.signer.publicKey);
    const coordinator = flags.federate ? await coordinatorFor(controller, flags) : undefined;
    await listen();
    await Promise.all([keepControl(controller, log, signal, coordinator), watch.follow(controller, signal)]);
  };
  try {
    while (!signal.aborted)
      await withController(flags, !flags.watch, drive).catch(async (error: unknown) => {
        if (!isBrokerAway(error)) throw error;
        if (watch.outage !== error.message) log.warn({ reason: error.message }, "waiting for the broker");
        watch.outage = error.message;
        await listen();
        await sleep(RETRY_MILLIS, undefined, { signal }).catch(() => {});
      });
  } finally {
    stop.abort();
    await server.close();
  }
}
