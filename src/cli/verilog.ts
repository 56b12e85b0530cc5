import { buildVerilog, type VerilogReport } from "../fpga/design.ts";
import type { Resources } from "../fpga/folder.ts";
import type { VerilogOptions } from "../fpga/options.ts";
import { busWidth } from "../passes/fixed-point/ports.ts";
import { DEFAULT_MAX_ERROR } from "../quantize/precisions.ts";
import type { TensorInfo } from "../runtime/manifest.ts";
import { compileOptions, type ModelFlags } from "./arguments.ts";
import { readSamples } from "./data/read.ts";
import type { CsvOptions } from "./data/table-samples.ts";
import { formatCount, formatPercent, report, table } from "./terminal.ts";

export interface VerilogFlags
  extends ModelFlags,
    CsvOptions,
    Pick<VerilogOptions, "name" | "range" | "outputs" | "reuse" | "maxError"> {
  readonly output: string;
  readonly data?: string;
  readonly simulate?: boolean;
  readonly synthesize?: boolean;
}

const RESOURCE_NAMES: Record<keyof Resources, string> = {
  luts: "look-up tables",
  flipFlops: "flip-flops",
  carries: "carry cells",
  dsps: "DSP slices",
  blockRams: "block RAMs",
  lutMemories: "LUT RAMs and shifters",
};

function summary(design: VerilogReport): string[][] {
  const { heldOut, madeUp } = design.samples;
  return [
    ["latency", `${design.latency} cycles`],
    ["a new sample", design.interval === 1 ? "every cycle" : `every ${design.interval} cycles`],
    ["buses", `${formatCount(busWidth(design.inputs))} bits in, ${formatCount(busWidth(design.outputs))} out`],
    ["multipliers", formatCount(design.multipliers)],
    ["memory", `${formatCount(design.memoryBits)} bits`],
    ["error", `${formatPercent(design.error)} on ${formatCount(heldOut)} ${madeUp ? "made-up" : "held-out"} samples`],
    ["flipped decisions", formatPercent(design.flips)],
    ["overflows", formatPercent(design.overflows)],
  ];
}

export async function writeVerilog(path: string, flags: VerilogFlags): Promise<boolean> {
  const { output, name, data: file, range, outputs, reuse, maxError = DEFAULT_MAX_ERROR } = flags;
  const data = file === undefined ? undefined : (inputs: readonly TensorInfo[]) => readSamples(file, inputs, flags);
  const { cache: _, ...reading } = compileOptions(flags);
  const design = await buildVerilog(path, { ...reading, data, range, outputs, reuse, maxError, name });
  const saved = design.report.error <= maxError ? await design.save(output) : undefined;
  const simulation = flags.simulate ? await saved?.simulate() : undefined;
  const resources = flags.synthesize ? await saved?.synthesize() : undefined;
  const counts = Object.entries(resources ?? {}).map(([kind, count]) => [
    RESOURCE_NAMES[kind as keyof Resources],
    formatCount(count),
  ]);
  report({ written: saved && output, files: saved?.files, ...design.report, simulation, resources }, flags.json, () => [
    table([...summary(design.report), ...(simulation ? [["simulation", simulation.verdict]] : []), ...counts]),
    saved
      ? `wrote ${saved.files.join(", ")} to ${output}\nCheck it with: make -C ${output} test`
      : `The error is above --max-error, ${formatPercent(maxError)}. Nothing was written.`,
  ]);
  return saved !== undefined && simulation?.passed !== false;
}
