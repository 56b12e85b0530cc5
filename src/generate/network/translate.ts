// Links the routines of one or more networks into a program.
import type { Machine } from "../../base/machine.ts";
import { Assembler } from "../../kernels/assembler.ts";
import type { Program } from "../../kernels/ir.ts";
import type { NetworkLayout, NetworkPlan } from "./plan.ts";
import { NetworkRoutines } from "./routines.ts";

/** A model and its draft are one program, so that they share their threads. Each has its own weights and memory. */
export function assembleNetworks(
  plans: readonly NetworkPlan[],
  machine: Machine,
  threads: number,
): { program: Program; layouts: NetworkLayout[] } {
  const assembler = new Assembler(machine, true, threads, true);
  const networks = plans.map((plan, i) => new NetworkRoutines(plan, assembler, machine, threads).link(i));
  return {
    program: { entries: networks.flatMap(({ entries }) => entries), threads },
    layouts: networks.map(({ layout }) => layout),
  };
}
