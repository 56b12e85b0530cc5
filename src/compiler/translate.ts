// From a model's graph to a linked program, its weights and its manifest.
import { PretickError } from "../base/errors.ts";
import { unique } from "../base/lists.ts";
import { isWasm, type Machine } from "../base/machine.ts";
import type { Graph, ModelGraph } from "../graph/node.ts";
import { countFlops, countParameters } from "../graph/work.ts";
import { Assembler } from "../kernels/assembler.ts";
import { allRoutines, callsOf, type Program, type Routine } from "../kernels/ir.ts";
import { type LinkedMemory, type LinkedWeights, linkMemory, linkWeights } from "../kernels/link.ts";
import { lowerGraph, placementIn } from "../kernels/lower.ts";
import { portSlot, type Slot, whole } from "../kernels/slots.ts";
import type { Buffer, Placement } from "../kernels/storage.ts";
import { streamMachine } from "../kernels/stream/machine.ts";
import { StreamRoutines } from "../kernels/stream/routines.ts";
import { FUSION, type PassOptions, runPasses } from "../passes/order.ts";
import { planStream } from "../passes/stream/plan.ts";
import { rolesOf, type StreamOptions } from "../passes/stream/roles.ts";
import {
  ENTRIES,
  type KernelReport,
  type Manifest,
  type Phase,
  type Port,
  type Role,
  type StreamManifest,
} from "../runtime/manifest.ts";
import { type CSource, printC } from "../targets/c/print.ts";

export interface TranslateOptions extends PassOptions, StreamOptions {
  readonly machine: Machine;
  readonly profile?: boolean;
  /** Stands in for the `optimize` stage, for a caller that has changed what comes of it. */
  readonly optimized?: (machine: Machine) => Graph;
}

/** A graph, with what the manifest keeps of its file. */
export interface DescribedGraph extends ModelGraph, Pick<Manifest, "features"> {
  /** Names the model in its streams' snapshots. */
  readonly identity?: string;
}

interface Assembly {
  readonly program: Program;
  readonly weights: Uint8Array;
  readonly manifest: Manifest;
}

export interface Translation extends CSource, Omit<Assembly, "program"> {}

function reportsOf(routines: readonly (Routine<Placement> | undefined)[]): KernelReport[] {
  return routines.flatMap((routine) => callsOf(routine?.steps ?? [])).flatMap(({ report }) => report ?? []);
}

function portsOf(slots: readonly Slot[], names: readonly string[], { offsetOf }: LinkedMemory): Port[] {
  return slots.map((slot, i) => ({
    name: names[i],
    dtype: slot.dtype,
    dims: slot.shape,
    offset: offsetOf(placementIn(slot)),
  }));
}

/** The whole compiler after the reader: passes, kernels, memory plan. A target prints the result. */
export function assemble(model: DescribedGraph, options: TranslateOptions): Assembly {
  const { machine, threads = 1, disable = [] } = options;
  if (isWasm(machine.instructionSet)) {
    if (threads > 1) throw new PretickError("WebAssembly runs on one thread: the option threads needs native code");
    if (options.profile)
      throw new PretickError("WebAssembly has no clock to time kernels with: profiling needs native code");
  }
  const roles = rolesOf(model, options);
  const optimized = options.optimized?.(machine) ?? runPasses("optimize", model, options);
  const graph = runPasses("finish", optimized, options);
  const assembler = new Assembler(machine, !disable.includes(FUSION), threads);

  const inputs = graph.inputs.map(portSlot);
  const outputs = graph.outputs.map(portSlot);
  const run = assembler.routine(ENTRIES.run, () =>
    lowerGraph(assembler, graph, inputs.map(placementIn), outputs.map(whole)),
  );
  const kernels = reportsOf([run]);
  const stream =
    roles && assembleStream(assembler, { ...model, ...optimized, identity: model.identity }, roles, options);

  const weights = linkWeights([...(stream?.routines ?? []), run]);
  const reports = [...kernels, ...(stream?.reports ?? [])];
  const ticks: Buffer = { dtype: "uint64", size: options.profile ? reports.length : 0, depth: 0 };
  const header = [assembler.status.buffer, ticks];
  const session = linkMemory(
    [run],
    [...header, ...[...inputs, ...outputs].map((slot) => placementIn(slot).buffer)],
    weights,
    threads,
  );
  const linkedStream = stream?.link(header, weights);
  const profileOffset = options.profile ? session.offsetOf({ ...assembler.status, buffer: ticks }) : undefined;
  const manifest: Manifest = {
    machine,
    threads,
    inputs: portsOf(
      inputs,
      model.inputs.map(({ name }) => name),
      session,
    ),
    outputs: portsOf(outputs, model.outputNames, session),
    memoryBytes: session.bytes,
    failures: assembler.failures,
    profileOffset,
    report: {
      parameters: countParameters(model),
      flops: { original: countFlops(model), compiled: countFlops(graph) },
      weightBytes: weights.bytes.length,
      kernels,
    },
    features: model.features,
    stream: linkedStream?.manifest,
  };
  const entries = [...session.entries, ...(linkedStream?.entries ?? [])];
  const profile = profileOffset === undefined ? undefined : { offset: profileOffset, reports };
  return { program: { entries, threads, profile }, weights: weights.bytes, manifest };
}

/** Assembles a model, and prints it as C. */
export function translate(model: DescribedGraph, options: TranslateOptions): Translation {
  const { instructionSet } = options.machine;
  if (isWasm(instructionSet)) throw new PretickError("WebAssembly is not made from C: ask for a native target");
  const { program, ...rest } = assemble(model, options);
  return { ...printC(program, instructionSet), ...rest };
}

interface AssembledStream {
  /** The tick's comes first, and so will its weights. */
  readonly routines: readonly Routine<Placement>[];
  readonly reports: readonly KernelReport[];
  link(header: readonly Buffer[], weights: LinkedWeights): { entries: readonly Routine[]; manifest: StreamManifest };
}

function assembleStream(
  assembler: Assembler,
  model: DescribedGraph,
  roles: readonly Role[],
  options: TranslateOptions,
): AssembledStream {
  const { machine, threads = 1, disable = [] } = options;
  const plan = planStream(model, roles, machine, disable);
  const finish = (graph: Graph, ordered: boolean): Graph =>
    runPasses(ordered ? "finishInOrder" : "finishStream", graph, { machine, threads, disable });
  const work = new StreamRoutines(assembler, { graph: model, roles, plan, finish });
  const { entries, rows, windowRows, forEachTick } = streamMachine(work, assembler, machine);

  const onTick = reportsOf([work.tick, work.log, work.carry]);
  const ahead = unique(reportsOf(forEachTick));
  const reports = unique([...onTick, ...ahead, ...reportsOf(allRoutines(entries))]);
  const phaseOf = (i: number): Phase =>
    i < onTick.length ? "tick" : i < onTick.length + ahead.length ? "prepare" : "catch-up";
  const kernels = reports.map((report, i) => ({ ...report, phase: phaseOf(i) }));

  return {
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
        report: { windowRows, kernels, ...plan.notes },
      };
      return { entries: memory.entries, manifest };
    },
  };
}
