// From a model's graph to a linked program, its weights and its manifest.
import { invariant, PretickError } from "../base/errors.ts";
import { isGpu, isNative, isWasm, type Machine } from "../base/machine.ts";
import type { Graph } from "../graph/node.ts";
import { countFlops, countParameters } from "../graph/work.ts";
import { Assembler } from "../kernels/assembler.ts";
import type { Chooser } from "../kernels/chooser.ts";
import type { Program } from "../kernels/ir.ts";
import { linkMemory, linkWeights } from "../kernels/link.ts";
import { lowerGraph, placementIn } from "../kernels/lower.ts";
import { portSlot, whole } from "../kernels/slots.ts";
import type { Buffer } from "../kernels/storage.ts";
import { FUSION, type PassOptions, runPasses } from "../passes/order.ts";
import { planBatch, planWindows } from "../passes/series.ts";
import { rolesOf, type StreamOptions } from "../passes/stream/roles.ts";
import { ENTRIES, type Manifest, type Tuning } from "../runtime/manifest.ts";
import { type CSource, printC } from "../targets/c/print.ts";
import { threadBytesOf } from "../targets/c/series.ts";
import { assembleDevice } from "./assemble-device.ts";
import { assembleBlock, seriesLayoutOf } from "./assemble-series.ts";
import { assembleStream } from "./assemble-stream.ts";
import { type DescribedGraph, portsOf, reportsOf } from "./describe.ts";

export interface TranslateOptions extends PassOptions, StreamOptions {
  readonly machine: Machine;
  readonly profile?: boolean;
  readonly resident?: boolean;
  /** Adds the code that answers a series a block at a time. */
  readonly predict?: boolean;
  /** Lets each kernel sum in the order that suits it, for a graph that is only ever run whole. */
  readonly anyOrder?: boolean;
  /** Stands in for the `optimize` stage, for a caller that has changed what comes of it. */
  readonly optimized?: (machine: Machine) => Graph;
  readonly chooser?: Chooser;
  /** What the chooser goes by, for the manifest. */
  readonly tuning?: Tuning;
}

interface Assembly {
  readonly program: Program;
  readonly weights: Uint8Array;
  readonly manifest: Manifest;
}

export interface Translation extends CSource, Omit<Assembly, "program"> {}

function requireOptionsToSuit({ instructionSet }: Machine, { threads = 1, profile, resident }: TranslateOptions): void {
  if (resident && instructionSet !== "cuda")
    throw new PretickError("the option resident is for a GPU: add the backend cuda");
  if (isNative(instructionSet)) return;
  const [why, whyNot] = isWasm(instructionSet)
    ? ["WebAssembly runs on one thread", "WebAssembly has no clock to time kernels with"]
    : ["a GPU shares out its work by itself", "a GPU runs several kernels at once"];
  if (threads > 1) throw new PretickError(`${why}: the option threads needs native code`);
  if (profile) throw new PretickError(`${whyNot}: profiling needs native code`);
}

/** The whole compiler after the reader: passes, kernels, memory plan. A target prints the result. */
export function assemble(model: DescribedGraph, options: TranslateOptions): Assembly {
  const { machine, threads = 1, disable = [], anyOrder = false } = options;
  const isLibrary = !isWasm(machine.instructionSet);
  requireOptionsToSuit(machine, options);
  const roles = rolesOf(model, options);
  const optimized = options.optimized?.(machine) ?? runPasses("optimize", model, options);
  const settled = anyOrder ? optimized : runPasses("settleSums", runPasses("wholeInputs", optimized, options), options);
  const graph = runPasses("finish", settled, options);
  const assembler = new Assembler(machine, !disable.includes(FUSION), threads, !anyOrder, options.chooser);

  const inputs = graph.inputs.map(portSlot);
  const outputs = graph.outputs.map(portSlot);
  const run = assembler.routine(ENTRIES.run, () =>
    lowerGraph(assembler, graph, inputs.map(placementIn), outputs.map(whole)),
  );
  const kernels = reportsOf([run]);
  const stream =
    roles && assembleStream(assembler, { ...model, ...optimized, identity: model.identity }, roles, options);

  // A state must go through each row in turn, so it has no blocks.
  const hasBlocks =
    options.predict && isLibrary && model.inputs.length > 0 && !roles?.some(({ kind }) => kind === "state");
  const block = hasBlocks
    ? assembleBlock(assembler, stream ? planWindows(stream.plan, roles, machine) : planBatch(settled, machine), options)
    : undefined;

  const weights = linkWeights([...(stream?.routines ?? []), run, ...(block?.routines ?? [])]);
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
  const early = model.inputs.map((_, i) => roles?.[i].kind === "early");
  const linkedBlock = block?.link(header, weights, early);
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
    classes: model.classes,
    stream: linkedStream?.manifest,
    seriesRefusal: model.seriesRefusal,
    batches: model.batches,
    tuning: options.tuning,
  };
  const entries = [session, linkedStream, linkedBlock].flatMap((linked) => linked?.entries ?? []);
  const layout = isLibrary && (stream || block) ? seriesLayoutOf(manifest, early, linkedBlock?.runner) : undefined;
  const series = layout?.block && {
    blockRows: layout.block.rows,
    threadBytes: threadBytesOf(layout.block, layout.single),
  };
  const profile = profileOffset === undefined ? undefined : { offset: profileOffset, reports };
  const program = { entries, threads, profile, series: layout };
  const linked = { weights: weights.bytes, manifest: { ...manifest, series } };
  if (!isGpu(machine)) return { program, ...linked };
  const { device, ...tested } = assembleDevice(
    optimized,
    { ...linked, block: layout?.block },
    options.resident ?? false,
  );
  return { program: { ...program, device }, ...tested };
}

/** Assembles a model, and prints it as C. */
export function translate(model: DescribedGraph, options: TranslateOptions): Translation {
  const { instructionSet } = options.machine;
  if (isWasm(instructionSet)) throw new PretickError("WebAssembly is not made from C: ask for a native target");
  invariant(instructionSet !== "cuda", "a GPU's C holds built code, which `translateCuda` makes");
  const { program, ...rest } = assemble(model, options);
  return { ...printC(program, instructionSet), ...rest };
}
