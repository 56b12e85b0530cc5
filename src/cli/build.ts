import { crc32 } from "node:zlib";
import { PretickError } from "../base/errors.ts";
import { unique } from "../base/lists.ts";
import type { InstructionSet } from "../base/machine.ts";
import { buildFile, readModel } from "../compiler/build.ts";
import { libraryFor, saveLibrary } from "../compiler/library.ts";
import type { CompileOptions } from "../compiler/options.ts";
import { openModelFile } from "../compiler/source.ts";
import { type Artifact, decodeBundle } from "../runtime/bundle.ts";
import { artifactsFor } from "../runtime/choose.ts";
import { saveBundle } from "../runtime/files.ts";
import { hostInstructionSets } from "../runtime/host.ts";
import { compileOptions } from "./arguments.ts";
import { readIfBundle, refuseForBundle } from "./open.ts";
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
  const targets = (flags.target as readonly InstructionSet[] | undefined) ?? [
    flags.instructionSet ?? (flags.backend === "wasm" ? "wasm" : hostInstructionSets()[0]),
  ];
  await (flags.emit === "c" ? writeLibrary : writeBundle)(path, targets, flags);
  return true;
}

const optionsOf = (flags: BuildFlags): CompileOptions => ({ ...compileOptions(flags), batch: flags.batch });

/** Builds a model for the targets, or picks them from a bundle. */
async function artifactsOf(path: string, sets: readonly InstructionSet[], flags: BuildFlags): Promise<Artifact[]> {
  const bundle = readIfBundle(path, optionsOf(flags));
  if (bundle) {
    const stored = decodeBundle(bundle, crc32);
    return flags.target
      ? unique(sets).flatMap((set) => artifactsFor(stored, set))
      : artifactsFor(stored, flags.instructionSet, flags.backend);
  }
  return (await buildFile(openModelFile(path), optionsOf(flags), sets)).artifacts;
}

async function writeBundle(path: string, sets: readonly InstructionSet[], flags: BuildFlags): Promise<void> {
  if (flags.name !== undefined) throw new PretickError("--name is for a C library: add --emit c");
  const artifacts = await artifactsOf(path, sets, flags);
  const bytes = await saveBundle(flags.output, artifacts);
  const targets = artifacts.map(({ platform, manifest, code, weights }) => ({
    instructionSet: manifest.machine.instructionSet,
    platform,
    codeBytes: code.length,
    weightBytes: weights.length,
  }));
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

async function writeLibrary(path: string, sets: readonly InstructionSet[], flags: BuildFlags): Promise<void> {
  const { output } = flags;
  const { name } = libraryFor(output, { name: flags.name, targets: sets });
  refuseForBundle(path, { "emit c": true });
  const options = optionsOf(flags);
  const { graph } = await readModel(openModelFile(path), options);
  const files = await saveLibrary(output, graph, { ...options, name, targets: sets });
  report({ written: output, files }, flags.json, (result) => [
    `wrote ${result.files.join(", ")} to ${output}, for ${sets[0]}`,
    `Build it with: make -C ${output} -f ${name}.mk`,
  ]);
}
