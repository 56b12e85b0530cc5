import { crc32 } from "node:zlib";
import { PretickError } from "../base/errors.ts";
import { total, unique } from "../base/lists.ts";
import type { InstructionSet } from "../base/machine.ts";
import { buildFile, readModel } from "../compiler/build.ts";
import { libraryFor, saveKeptLibrary, saveLibrary } from "../compiler/library.ts";
import type { CompileOptions } from "../compiler/options.ts";
import { openModelFile } from "../compiler/source.ts";
import { type Artifact, type BundleContents, decodeBundle, type Targeted } from "../runtime/bundle.ts";
import { artifactsFor } from "../runtime/choose.ts";
import { saveBundle } from "../runtime/files.ts";
import { hostInstructionSets } from "../runtime/host.ts";
import { compileOptions } from "./arguments.ts";
import { readIfBundle, refuseForBundle } from "./open.ts";
import { holdsPipeline, refuseForPipeline } from "./pipeline-file.ts";
import { formatBytes, report, table } from "./terminal.ts";
import type { VerilogFlags } from "./verilog.ts";

interface BuildFlags extends VerilogFlags {
  readonly emit: "bundle" | "c";
  readonly target?: readonly (InstructionSet | "verilog")[];
  readonly batch?: number;
}

const VERILOG_ONLY = "data range outputs reuse max-error simulate synthesize columns decimal header".split(" ");

export async function build(path: string, flags: BuildFlags): Promise<boolean> {
  if (flags.pin) throw new PretickError("--pin belongs to the machine that runs a model: give it when you load it");
  if (flags.target?.includes("verilog")) {
    if (flags.target.length > 1 || flags.emit === "c" || flags.batch)
      throw new PretickError("--target verilog takes no other target, no --emit c and no --batch");
    return (await import("./verilog.ts")).writeVerilog(path, flags);
  }
  const misplaced = VERILOG_ONLY.find((flag) => flag.replace(/-./, (dash) => dash[1].toUpperCase()) in flags);
  if (misplaced) throw new PretickError(`--${misplaced} is for an FPGA: add --target verilog`);
  if (flags.name !== undefined && flags.emit !== "c") throw new PretickError("--name is for a C library: add --emit c");
  const one = flags.instructionSet ?? (flags.backend === "native" ? undefined : flags.backend);
  const wanted = (flags.target as readonly InstructionSet[] | undefined) ?? (one && [one]);
  if (holdsPipeline(path)) await buildPipeline(path, wanted, flags);
  else await buildModel(path, wanted, flags);
  return true;
}

const optionsOf = (flags: BuildFlags): CompileOptions => ({ ...compileOptions(flags), batch: flags.batch });

/** The artifacts of a bundle that the flags ask for. */
function pick<Built extends Artifact<Targeted>>(stored: readonly Built[], flags: BuildFlags): Built[] {
  return flags.target
    ? unique(flags.target).flatMap((set) => artifactsFor(stored, set))
    : artifactsFor(stored, flags.instructionSet, flags.backend);
}

async function buildModel(
  path: string,
  wanted: readonly InstructionSet[] | undefined,
  flags: BuildFlags,
): Promise<void> {
  const options = optionsOf(flags);
  const complete = { ...options, predict: true };
  const targets = wanted ?? hostInstructionSets().slice(0, 1);
  const bundle = readIfBundle(path, options);
  if (flags.emit === "c" && bundle)
    return reportLibrary(await saveKeptLibrary(flags.output, bundle, { name: flags.name, targets: wanted }), flags);
  if (flags.emit === "c") {
    const { name, target } = libraryFor(flags.output, { name: flags.name, targets });
    const { graph } = await readModel(openModelFile(path), complete);
    return reportLibrary(
      { name, target, files: await saveLibrary(flags.output, graph, { ...complete, name, targets }) },
      flags,
    );
  }
  const artifacts = bundle
    ? pick(decodeBundle(bundle, crc32), flags)
    : (await buildFile(openModelFile(path), complete, targets)).artifacts;
  return writeBundle({ targets: artifacts }, flags);
}

async function buildPipeline(
  path: string,
  targets: readonly InstructionSet[] | undefined,
  flags: BuildFlags,
): Promise<void> {
  const { backend: _backend, instructionSet: _set, cache, shapes, ...others } = optionsOf(flags);
  refuseForPipeline({ shape: shapes, ...others });
  if (flags.emit === "c") refuseForBundle(path, { "emit c": true });
  const { bundlePipeline, savePipelineLibrary } = await import("../market/pipeline/ship.ts");
  if (flags.emit === "c")
    return reportLibrary(await savePipelineLibrary(flags.output, path, { name: flags.name, targets }), flags);
  const stored = (await import("../market/pipeline/bundle.ts")).readIfPipelineBundle(path);
  if (!stored) return writeBundle(await bundlePipeline(path, targets, cache), flags);
  const pipeline = { ...stored.pipeline, targets: pick(stored.pipeline.targets, flags) };
  return writeBundle({ targets: stored.targets.length > 0 ? pick(stored.targets, flags) : [], pipeline }, flags);
}

async function writeBundle({ targets: models, pipeline }: BundleContents, flags: BuildFlags): Promise<void> {
  const bytes = await saveBundle(flags.output, models, pipeline);
  const setOf = ({ manifest }: Artifact<Targeted>): InstructionSet => manifest.machine.instructionSet;
  const all = [...(pipeline?.targets ?? []), ...models];
  const targets = unique(all.map(setOf)).map((instructionSet) => {
    const parts = all.filter((artifact) => setOf(artifact) === instructionSet);
    return {
      instructionSet,
      platform: parts[0].platform,
      codeBytes: total(parts.map(({ code }) => code.length)),
      weightBytes: total(parts.map(({ weights }) => weights.length)),
    };
  });
  const rows = targets.map(({ instructionSet, platform, codeBytes, weightBytes }) => [
    instructionSet,
    platform,
    formatBytes(codeBytes),
    formatBytes(weightBytes),
  ]);
  report({ written: flags.output, bytes, targets }, flags.json, () => [
    table([["target", "platform", "code", "weights"], ...rows], "llrr"),
    `wrote ${formatBytes(bytes)} to ${flags.output}`,
  ]);
}

function reportLibrary(
  { name, target, files }: { name: string; target: InstructionSet; files: readonly string[] },
  { output, json }: BuildFlags,
): void {
  report({ written: output, files }, json, () => [
    `wrote ${files.join(", ")} to ${output}, for ${target}`,
    `Build it with: make -C ${output} -f ${name}.mk`,
  ]);
}
