import { createHash } from "node:crypto";
import { getOrAdd, unique } from "../base/lists.ts";
import { INSTRUCTION_SETS } from "../base/machine.ts";
import type { ModelGraph } from "../graph/node.ts";
import type { Artifact } from "../runtime/bundle.ts";
import { HOST_PLATFORM, hostCpu, hostFeatures } from "../runtime/host.ts";
import type { Model } from "../runtime/model.ts";
import { startModel } from "../runtime/start.ts";
import { buildLibrary, type Toolchain, widensInstructionSet } from "../targets/c/toolchain.ts";
import { type Backend, chooseBackend } from "./backend.ts";
import { Cache, digest, entryName } from "./cache.ts";
import { featureNamesIn } from "./feature-names.ts";
import type { BuildOptions, CompileOptions } from "./options.ts";
import { identifyingParts, readGraph } from "./read.ts";
import type { ModelFile } from "./source.ts";
import { type DescribedGraph, type TranslateOptions, type Translation, translate } from "./translate.ts";
import { buildWasm } from "./wasm.ts";

export { readGraph, translate };

export function identityOf(files: readonly Uint8Array[], graph: ModelGraph, options: CompileOptions): string {
  const parts = identifyingParts(files, graph, options);
  return parts?.reduce((hash, part) => hash.update(part), createHash("sha256")).digest("hex") ?? "";
}

/** A file's graph, with the external files that it turned out to use. */
export function readModel(
  file: ModelFile,
  options: CompileOptions,
): { graph: DescribedGraph; externals: Map<string, Uint8Array>; identity: string } {
  const externals = new Map<string, Uint8Array>();
  const readExternal = (location: string): Uint8Array =>
    getOrAdd(externals, location, () => file.readExternal(location));
  const graph = { ...readGraph({ ...file, readExternal }, options), features: featureNamesIn(file) };
  return { graph, externals, identity: identityOf([file.bytes, ...externals.values()], graph, options) };
}

/** Builds the C, unless the cache has it built. `library` is its name in the cache. */
async function buildArtifact(
  { sources, flags, weights, manifest }: Translation,
  toolchain: Toolchain,
  cache?: Cache,
): Promise<{ artifact: Artifact; library: string }> {
  const library = entryName(digest(JSON.stringify([flags, toolchain, hostCpu()]), ...sources), "so");
  const cached = await cache?.read(library);
  const code = cached ?? (await buildLibrary(toolchain, { sources, flags }));
  if (!cached) await cache?.write(library, code);
  const { features } = INSTRUCTION_SETS[manifest.machine.instructionSet];
  const widened = toolchain.platform === HOST_PLATFORM && widensInstructionSet(toolchain);
  const needs = unique([...features, ...(widened ? hostFeatures() : [])]);
  return { artifact: { platform: toolchain.platform, needs, manifest, code, weights }, library };
}

/** Builds a graph for either backend. Only native code has a library. */
export async function buildFor(
  { machine, toolchain }: Backend,
  graph: ModelGraph,
  options: Omit<TranslateOptions, "machine">,
  cache?: Cache,
): Promise<{ artifact: Artifact; library?: string }> {
  if (!toolchain) return { artifact: buildWasm(graph, { ...options, machine }) };
  return buildArtifact(translate(graph, { ...options, machine }), toolchain, cache);
}

/** Compiles a graph that comes from no file. */
export async function buildModel(
  graph: ModelGraph,
  options: BuildOptions & Omit<TranslateOptions, "machine"> = {},
): Promise<Model> {
  const { artifact } = await buildFor(await chooseBackend(options), graph, options, await Cache.open(options.cache));
  return startModel(artifact, options.pin);
}
