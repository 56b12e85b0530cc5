import { writeFile } from "node:fs/promises";
import type { InstructionSet } from "../base/machine.ts";
import { libraryFor } from "../compiler/library.ts";
import { streamFeeder } from "../measure/feeding.ts";
import type { Forced } from "../quantize/precisions.ts";
import { quantize as search } from "../quantize/quantize.ts";
import type { LayerReport, Measured, QuantizeReport } from "../quantize/report.ts";
import { replaceFile } from "../runtime/files.ts";
import type { Model } from "../runtime/model.ts";
import { compileOptions, type ModelFlags } from "./arguments.ts";
import { readEarlyInputs, readSamples } from "./data/read.ts";
import type { CsvOptions } from "./data/table-samples.ts";
import { frontierSvg, frontierText } from "./frontier.ts";
import { refuseForBundle } from "./open.ts";
import {
  formatBytes,
  formatCount,
  formatMicros,
  formatNumber,
  formatPercent,
  report,
  showProgress,
  table,
} from "./terminal.ts";

interface QuantizeFlags extends ModelFlags, CsvOptions {
  readonly data: string;
  readonly set?: string;
  readonly output?: string;
  readonly maxError?: number;
  readonly precision?: Forced;
  readonly prune?: boolean;
  readonly target?: readonly InstructionSet[];
  readonly emit: "bundle" | "c";
  readonly name?: string;
  readonly chart?: string;
}

export async function quantize(path: string, flags: QuantizeFlags): Promise<boolean> {
  const { maxError, precision, prune, output } = flags;
  refuseForBundle(path, { data: flags.data });
  const library = { name: flags.name, targets: flags.target };
  if (flags.emit === "c" && output) libraryFor(output, library);
  // What a row of the file holds is known only once the model is compiled.
  const data = async (exact: Model) => {
    const set = flags.set ? await readEarlyInputs(flags.set, exact) : {};
    return {
      data: readSamples(flags.data, exact.explain().stream ? streamFeeder(exact, set).takes : exact.inputs, flags),
      set,
    };
  };
  const {
    model,
    report: result,
    save,
    saveLibrary,
  } = await search(path, { ...compileOptions(flags), data, maxError, precision, prune, onProgress: showProgress });
  if (model && output) await (flags.emit === "c" ? saveLibrary(output, library) : save(output, flags.target));
  if (flags.chart) await replaceFile(flags.chart, (draft) => writeFile(draft, frontierSvg(result)));
  report({ ...result, written: model && output }, flags.json, () => [
    result.layers.length > 0 ? layerTable(result.layers) : "",
    variantTable(result),
    frontierText(result),
    verdict(result, output, precision !== undefined && precision !== "float32"),
  ]);
  return model !== undefined;
}

function layerTable(layers: readonly LayerReport[]): string {
  const rows = layers.map(({ name, before, after, error }) => [
    name,
    after.format + (after.units < before.units ? `, ${after.units} of ${before.units} inputs` : ""),
    ...[before, after].map(
      ({ weightBytes, weightsFitIn }) => `${formatBytes(weightBytes)} ${weightsFitIn.toUpperCase()}`,
    ),
    ...[before, after].map(({ micros }) => formatMicros(micros)),
    formatPercent(error),
  ]);
  return table([["layer", "format", "size", "after", "time", "after", "error"], ...rows], "llrrrrr");
}

function variantTable({ frontier, before, after }: QuantizeReport): string {
  const streamed = before.tickMicros !== undefined;
  const row = (variant: Measured): string[] => [
    variant === after ? "★" : "",
    variant.summary,
    `${formatBytes(variant.weightBytes)} ${variant.weightsFitIn.toUpperCase()}`,
    ...(streamed ? [formatMicros(variant.tickMicros ?? 0)] : []),
    formatMicros(variant.micros),
    ...[variant.error, variant.flips, variant.falseSignals].map(formatPercent),
  ];
  const headings = [
    "",
    "layers",
    "size",
    ...(streamed ? ["tick", "with prepare"] : ["p50"]),
    "error",
    "flipped",
    "false signals",
  ];
  return table([headings, ...frontier.toSorted((a, b) => a.error - b.error).map(row)], "llrrrrrr");
}

function verdict(
  { before, after, maxError, samples, frontier }: QuantizeReport,
  output: string | undefined,
  forced: boolean,
): string {
  const checked = `on ${formatCount(samples.heldOut)} held-out samples`;
  if (forced && frontier.length === 1) return "No layer of this model can take this format. Nothing was written.";
  if (!after && forced)
    return `This format does not keep the error within ${formatPercent(maxError)} ${checked}. Nothing was written. Try another, raise --max-error, or leave out --precision to search.`;
  if (!after)
    return `No variant was faster with an error of at most ${formatPercent(maxError)} ${checked}. Nothing was written.`;
  const result = `${formatNumber(before.micros / after.micros)}x the speed of float32, with an error of ${formatPercent(after.error)} ${checked}.`;
  return `${result} ${output ? `Wrote ${output}.` : "Add --output to keep it."}`;
}
