import { PretickError } from "../base/errors.ts";
import { total } from "../base/lists.ts";
import { formatShape } from "../base/tensor.ts";
import { type CompileOptions, instructionSetFor } from "../compiler/options.ts";
import { readGraph } from "../compiler/read.ts";
import { openModelFile } from "../compiler/source.ts";
import { assemble, type TranslateOptions, translate } from "../compiler/translate.ts";
import type { Graph } from "../graph/node.ts";
import { formatGraph } from "../graph/print.ts";
import { type Floor, measureFloor } from "../measure/floor.ts";
import { PASSES } from "../passes/order.ts";
import { hostMachine } from "../runtime/host.ts";
import type { Classes, KernelReport, Note, Phase, TensorInfo } from "../runtime/manifest.ts";
import type { Explanation } from "../runtime/model.ts";
import { compileOptions, type ModelFlags } from "./arguments.ts";
import { openModel, refuseForBundle } from "./open.ts";
import { holdsPipeline, refuseForPipeline } from "./pipeline-file.ts";
import {
  counted,
  formatBytes,
  formatCount,
  formatFlops,
  formatLayers,
  formatMicros,
  printable,
  report,
  table,
} from "./terminal.ts";

export interface InspectFlags extends ModelFlags {
  readonly batch?: number;
  readonly kernels?: boolean;
  readonly graph?: true | readonly string[];
  readonly code?: boolean;
}

interface Listings {
  readonly graphs?: readonly { readonly after: string; readonly text: string }[];
  readonly code?: readonly string[];
}

interface Result extends Explanation, Listings {
  readonly inputs: readonly TensorInfo[];
  readonly outputs: readonly TensorInfo[];
  readonly classes?: Classes;
  readonly floor: Floor;
  readonly passes: readonly { readonly name: string; readonly about: string; readonly enabled: boolean }[];
}

export async function inspect(path: string, flags: InspectFlags): Promise<void> {
  const options = { ...compileOptions(flags), batch: flags.batch };
  if (holdsPipeline(path)) {
    const { cache: _, shapes, instructionSet, ...others } = options;
    const { kernels, graph, code } = flags;
    refuseForPipeline({ shape: shapes, "instruction-set": instructionSet, ...others, kernels, graph, code });
    return (await import("./inspect-pipeline.ts")).inspectPipeline(path, flags.json);
  }
  refuseForBundle(path, { graph: flags.graph, code: flags.code });
  const model = await openModel(path, options);
  const explanation = model.explain();
  const result: Result = {
    inputs: model.inputs,
    outputs: model.outputs,
    classes: model.classes,
    ...explanation,
    ...(flags.graph || flags.code ? listings(path, options, flags) : {}),
    floor: await measureFloor(explanation, options),
    passes: PASSES.map(({ name, about }) => ({ name, about, enabled: !flags.disable?.includes(name) })),
  };
  report(result, flags.json, ({ inputs, outputs, kernels, stream, passes, graphs = [], code = [] }) => [
    table([...inputs.map((input) => portRow("input", input)), ...outputs.map((output) => portRow("output", output))]),
    result.classes ? table([["class", ""], ...result.classes.map((name, i) => [`${i}`, `${name}`])]) : "",
    facts(result),
    ...(stream ? streamFacts(stream) : []),
    table([["pass", ""], ...passes.map(({ name, about, enabled }) => [enabled ? name : `${name} (off)`, about])]),
    flags.kernels
      ? kernelTable(
          stream?.kernels.map((kernel) => ({ ...kernel, summary: `${kernel.phase}: ${kernel.summary}` })) ?? kernels,
        )
      : "",
    ...graphs.map(({ after, text }) => `== after ${after} ==\n${text.split("\n").map(printable).join("\n")}`),
    ...code,
  ]);
}

/** The cache keeps neither graphs nor C, so this translates the model again. */
function listings(path: string, options: CompileOptions, { graph: wanted, code }: InspectFlags): Listings {
  const stages: [string, Graph][] = [];
  const graph = readGraph(openModelFile(path), options);
  const machine = hostMachine(instructionSetFor(options));
  stages.push(["import", graph]);
  const watched: TranslateOptions = { ...options, machine, onPass: (...stage) => stages.push(stage) };
  const sources = code ? translate(graph, watched).sources : void assemble(graph, watched);
  const known = stages.map(([name]) => name);
  const chosen = wanted === true ? known : (wanted ?? []);
  const unknown = chosen.find((name) => !known.includes(name));
  if (unknown !== undefined)
    throw new PretickError(`there is no stage named "${unknown}"; choose from ${known.join(", ")}`);
  const shown = stages.filter(([name]) => chosen.includes(name));
  return {
    graphs: wanted && shown.map(([after, stage]) => ({ after, text: formatGraph(stage) })),
    code: sources,
  };
}

const portRow = (kind: string, { name, dtype, dims }: TensorInfo): string[] => [kind, name, dtype, formatShape(dims)];

function facts({
  machine,
  threads,
  parameters,
  flops,
  kernels,
  weightBytes,
  weightsFitIn,
  sessionBytes,
  floor,
}: Result): string {
  const fit =
    weightsFitIn === "memory"
      ? "larger than every cache"
      : `fit in ${weightsFitIn.toUpperCase()} (${formatBytes(machine.caches[weightsFitIn])})`;
  return table([
    ["parameters", formatCount(parameters)],
    ["operations", `${formatFlops(flops.original)} as written, ${formatFlops(flops.compiled)} as compiled`],
    ["kernels", `${formatCount(kernels.length)}, for ${machine.instructionSet}`],
    ["weights", `${formatBytes(weightBytes)}, ${fit}`],
    ["session", formatBytes(sessionBytes)],
    [
      "floor",
      `${formatMicros(floor.micros)} on ${threads === 1 ? "one core" : `${threads} cores`}, where each kernel waits for the longer of`,
    ],
    ["", `${formatMicros(floor.arithmeticMicros)} of arithmetic at ${formatFlops(floor.flopsPerSecond)}/s`],
    ["", `${formatMicros(floor.streamingMicros)} of reading weights at ${formatBytes(floor.bytesPerSecond)}/s`],
  ]);
}

function streamFacts({
  windowRows,
  streamBytes,
  kernels,
  onTick,
  recomputed,
}: NonNullable<Explanation["stream"]>): string[] {
  const phaseRow = (phase: Phase): string[] => {
    const own = kernels.filter((kernel) => kernel.phase === phase);
    const flops = total(own.map(({ flops }) => flops));
    const bytes = total(own.map(({ weightBytesRead }) => weightBytesRead));
    return [
      phase,
      `${formatFlops(flops)} in ${counted(own.length, "kernel")}, reading ${formatBytes(bytes)} of weights`,
    ];
  };
  const noteTable = (heading: string, notes: readonly Note[]): string =>
    notes.length > 0 ? table([[heading, "because"], ...notes.map(({ layer, reason }) => [layer, reason])]) : "";
  return [
    table([
      ["stream", formatBytes(streamBytes) + (windowRows > 0 ? `, ready after ${counted(windowRows, "row")}` : "")],
      phaseRow("tick"),
      phaseRow("prepare"),
    ]),
    noteTable("keeps work on the tick", onTick),
    noteTable("recomputed for each tick", recomputed),
  ];
}

function kernelTable(kernels: readonly KernelReport[]): string {
  const rows = kernels.map(({ calls, flops, weightBytesRead, summary, layers }) => [
    formatCount(calls),
    formatFlops(flops),
    formatBytes(weightBytesRead),
    summary,
    formatLayers(layers),
  ]);
  return table([["calls", "operations", "weights read", "kernel", "layers"], ...rows], "rrr");
}
