import { PretickError } from "../../base/errors.ts";
import { keepControl } from "../../fleet/control.ts";
import { overviewOf } from "../../fleet/overview.ts";
import { createLogger } from "../../service/log.ts";
import { type EndpointFlags, endpointOf, untilStopped } from "../listening.ts";
import { report } from "../terminal.ts";
import { coordinatorFor } from "./commands.ts";
import { type FleetFlags, withController } from "./connect.ts";
import type { FederationFlags } from "./options.ts";
import { statusParagraphs } from "./tables.ts";

const DASHBOARD_PORT = 8080;

export const status = (flags: FleetFlags): Promise<void> =>
  withController(flags, false, async (controller) => {
    await controller.roster.complete();
    report(await overviewOf(controller), flags.json, statusParagraphs);
  });

interface ControlFlags extends FleetFlags, FederationFlags, EndpointFlags {
  readonly watch?: boolean;
  readonly federate?: boolean;
}

export function control(flags: ControlFlags): Promise<void> {
  if (flags.watch && flags.federate) throw new PretickError("--federate signs releases, which --watch does not");
  return withController(flags, !flags.watch, async (controller) => {
    if (!flags.watch) controller.keyring.requireAuthorized("order", controller.signer.publicKey);
    const coordinator = flags.federate ? await coordinatorFor(controller, flags) : undefined;
    const log = createLogger();
    const stop = new AbortController();
    const { dashboardServer } = await import("../../fleet/dashboard/server.ts");
    const server = dashboardServer(() => overviewOf(controller), endpointOf(flags, flags.port ?? DASHBOARD_PORT), log);
    const dashboard = await server.listen();
    void untilStopped().then(() => stop.abort());
    console.log(flags.json ? JSON.stringify({ dashboard }) : `the dashboard is at ${dashboard}`);
    await keepControl(controller, log, stop.signal, coordinator);
    await server.close();
  });
}
