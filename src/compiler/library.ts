// Writes a model as the source of a C library.
import { mkdir, writeFile } from "node:fs/promises";
import { basename, join, resolve } from "node:path";
import { PretickError } from "../base/errors.ts";
import type { InstructionSet } from "../base/machine.ts";
import { replaceFile } from "../runtime/files.ts";
import { hostInstructionSets, targetMachine } from "../runtime/host.ts";
import { checkPrefix, printLibrary } from "../targets/c/library.ts";
import { asIdentifier } from "../targets/c/library-text.ts";
import { findNvrtc } from "../targets/cuda/nvrtc.ts";
import { backendForTarget } from "./backend.ts";
import { Cache } from "./cache.ts";
import { translateCuda } from "./cuda.ts";
import type { DescribedGraph } from "./describe.ts";
import { keptTranslation } from "./kept-source.ts";
import { assemble, type Translation, translate } from "./translate.ts";
import { type GraphBuildOptions, tunedOptions } from "./tune/tune.ts";

export interface LibraryOptions {
  /** What the C names begin with. By default, the folder's name. */
  readonly name?: string;
  /** Just one. By default, the CPU's best. */
  readonly targets?: readonly InstructionSet[];
}

/** Settles a library's name and target, so that they can be refused before any long work. */
export function libraryFor(folder: string, options: LibraryOptions): { name: string; target: InstructionSet } {
  const { name = asIdentifier(basename(resolve(folder))), targets = hostInstructionSets().slice(0, 1) } = options;
  if (targets.length !== 1)
    throw new PretickError("a C library is for one target: build one for each, under its own --name");
  checkPrefix(name);
  return { name, target: targets[0] };
}

/** Writes a header, sources and a makefile. Returns their names. */
export async function saveLibrary(
  folder: string,
  graph: DescribedGraph,
  options: GraphBuildOptions & LibraryOptions,
): Promise<string[]> {
  const { name, target } = libraryFor(folder, options);
  return writeFiles(folder, printLibrary(name, await translateFor(target, graph, options)));
}

/** The same from the C that a quantized model's bundle keeps. */
export async function saveKeptLibrary(
  folder: string,
  bundle: Uint8Array,
  options: LibraryOptions,
): Promise<{ name: string; target: InstructionSet; files: string[] }> {
  const { name } = libraryFor(folder, options);
  const model = keptTranslation(bundle, options.targets?.[0]);
  const files = await writeFiles(folder, printLibrary(name, model));
  return { name, target: model.manifest.machine.instructionSet, files };
}

/** Only tuning needs a C compiler. */
export async function translateFor(
  target: InstructionSet,
  graph: DescribedGraph,
  options: GraphBuildOptions,
): Promise<Translation> {
  const measures = options.tune && typeof options.tune !== "string";
  const backend = measures ? await backendForTarget(target) : { machine: targetMachine(target) };
  const [assembling] = await tunedOptions(
    graph,
    options,
    [backend],
    measures ? await Cache.open(options.cache) : undefined,
  );
  if (target !== "cuda") return translate(graph, assembling);
  const { program, ...rest } = assemble(graph, assembling);
  return { ...(await translateCuda(program, findNvrtc(false), await Cache.open(options.cache))), ...rest };
}

export async function writeFiles(folder: string, files: ReadonlyMap<string, string>): Promise<string[]> {
  await mkdir(folder, { recursive: true });
  for (const [file, text] of files) await replaceFile(join(folder, file), (draft) => writeFile(draft, text));
  return [...files.keys()];
}
