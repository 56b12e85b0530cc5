// A stream's share of a program and of its manifest.
import { unique } from "../base/lists.ts";
import { isWasm } from "../base/machine.ts";
import type { Graph, Node } from "../graph/node.ts";
import type { Assembler } from "../kernels/assembler.ts";
import { allRoutines, type Routine } from "../kernels/ir.ts";
import { type LinkedWeights, linkMemory } from "../kernels/link.ts";
import { placementIn } from "../kernels/lower.ts";
import type { Buffer, Placement } from "../kernels/storage.ts";
import { streamMachine } from "../kernels/stream/machine.ts";
import { StreamRoutines } from "../kernels/stream/routines.ts";
import { type PassOptions, runPasses } from "../passes/order.ts";
import { planStream, type StreamPlan } from "../passes/stream/plan.ts";
import { graphFor } from "../passes/stream/taint.ts";
import type { KernelReport, Phase, Role, StreamManifest } from "../runtime/manifest.ts";
import { type DescribedGraph, portsOf, reportsOf } from "./describe.ts";

export interface AssembledStream {
  readonly plan: StreamPlan;
  /** The tick's comes first, and so will its weights. */
  readonly routines: readonly Routine<Placement>[];
  readonly reports: readonly KernelReport[];
  link(header: readonly Buffer[], weights: LinkedWeights): { entries: readonly Routine[]; manifest: StreamManifest };
}

export function assembleStream(
  assembler: Assembler,
  model: DescribedGraph,
  roles: readonly Role[],
  options: PassOptions,
): AssembledStream {
  const { machine, threads = 1, disable = [] } = options;
  const settleSums = (values: readonly Node[]): readonly Node[] =>
    runPasses("settleSums", graphFor(values), { machine, disable }).outputs;
  const plan = planStream(model, roles, machine, disable, settleSums);
  const finish = (graph: Graph): Graph => runPasses("finish", graph, { machine, threads, disable });
  const graph = { inputs: model.inputs, outputs: settleSums(model.outputs) };
  const work = new StreamRoutines(assembler, { graph, roles, plan, finish });
  const { entries, rows, windowRows, forEachTick } = streamMachine(work, assembler, machine);

  const onTick = reportsOf([work.tick, work.log, work.carry]);
  const ahead = unique(reportsOf(forEachTick));
  const reports = unique([...onTick, ...ahead, ...reportsOf(allRoutines(entries))]);
  const phaseOf = (i: number): Phase =>
    i < onTick.length ? "tick" : i < onTick.length + ahead.length ? "prepare" : "catch-up";
  const kernels = reports.map((report, i) => ({ ...report, phase: phaseOf(i) }));

  return {
    plan,
    routines: [work.tick, ...allRoutines(entries)],
    reports,
    link(header, weights) {
      const memory = linkMemory(entries, [...header, ...work.lasting()], weights, threads);
      const { offsetOf } = memory;
      const manifest: StreamManifest = {
        identity: model.identity ?? "",
        inputs: portsOf(
          work.inputs,
          model.inputs.map(({ name }) => name),
          memory,
        ).map((port, i) => ({ ...port, role: roles[i] })),
        outputs: portsOf(work.outputs, model.outputNames, memory),
        logs: [...work.logs.values()].map(({ slot, cursor, length }) => ({
          offset: offsetOf(placementIn(slot)),
          cursor: offsetOf(cursor),
          length,
        })),
        rowCount: offsetOf(rows),
        memoryBytes: memory.bytes,
        sliced: true,
        runsRows: !isWasm(machine.instructionSet),
        report: { windowRows, kernels, ...plan.notes },
      };
      return { entries: memory.entries, manifest };
    },
  };
}
