// From a model's file or graph to artifacts, which `startModel` runs and `encodeBundle` stores.
import { getOrAdd, unique } from "../base/lists.ts";
import { type InstructionSet, isNative } from "../base/machine.ts";
import type { Artifact } from "../runtime/bundle.ts";
import type { Model } from "../runtime/model.ts";
import { startModel } from "../runtime/start.ts";
import { printC } from "../targets/c/print.ts";
import { type Backend, backendForTarget, chooseBackend } from "./backend.ts";
import { seriesRefusalFor } from "./batch-axis.ts";
import { batchesOf } from "./batches.ts";
import { Cache } from "./cache.ts";
import type { DescribedGraph } from "./describe.ts";
import { featureNamesIn } from "./feature-names.ts";
import { packSource } from "./kept-source.ts";
import { lateBuilder } from "./late-builder.ts";
import { type CompileOptions, checkOptions } from "./options.ts";
import { buildProgram } from "./program.ts";
import { readGraph, snapshotIdentity } from "./read.ts";
import { type ModelContents, type ModelFile, modelFileOf } from "./source.ts";
import { assemble, type TranslateOptions } from "./translate.ts";
import { tunedTargetOf } from "./tune/stored.ts";
import { type GraphBuildOptions, tunedOptions } from "./tune/tune.ts";

export type { GraphBuildOptions };

interface BuiltGraph {
  /** One for each target. */
  readonly artifacts: Artifact[];
  /** For each artifact, the name of its native code in the cache. */
  readonly libraries: (string | undefined)[];
}

/** Checks the options, and reads a file's graph. `contents` has the external files that it turned out to use. */
export async function readModel(
  file: ModelFile,
  options: CompileOptions,
): Promise<{ graph: DescribedGraph; contents: ModelContents }> {
  checkOptions(options);
  const externals = new Map<string, Uint8Array>();
  const readExternal = (location: string): Uint8Array =>
    getOrAdd(externals, location, () => file.readExternal(location));
  // The graph is read first, since its reader says best what is wrong with a file.
  let found: Pick<DescribedGraph, "features"> | undefined;
  const findNames = () => {
    found ??= { features: featureNamesIn(file) };
    return found.features;
  };
  const graph = readGraph({ ...file, readExternal }, options, () => findNames()?.names);
  const features = findNames();
  const identity = await snapshotIdentity([file.bytes, ...externals.values()], graph, options);
  const seriesRefusal = options.predict ? await seriesRefusalFor(file, options) : undefined;
  return {
    graph: { ...graph, features, identity, seriesRefusal },
    contents: { bytes: file.bytes, externals },
  };
}

export async function buildFor(
  backend: Backend,
  graph: DescribedGraph,
  options: Partial<TranslateOptions> & Pick<GraphBuildOptions, "keepSource">,
  cache?: Cache,
): Promise<{ artifact: Artifact; library?: string }> {
  const { program, manifest, weights } = assemble(graph, { machine: backend.machine, ...options });
  const { platform, needs, code, library } = await buildProgram(program, backend, cache);
  const artifact = { platform, needs, manifest, code, weights };
  const { instructionSet } = backend.machine;
  if (!options.keepSource || !isNative(instructionSet)) return { artifact, library };
  return { artifact: { ...artifact, source: packSource(printC(program, instructionSet)) }, library };
}

/** Builds a graph for this machine, or once for each of `targets`, which need not run here. */
export async function buildGraph(
  graph: DescribedGraph,
  options: GraphBuildOptions = {},
  targets?: readonly InstructionSet[],
): Promise<BuiltGraph> {
  const backends = await Promise.all(targets ? unique(targets).map(backendForTarget) : [chooseBackend(options)]);
  const cache = await Cache.open(options.cache);
  const built: BuiltGraph = { artifacts: [], libraries: [] };
  const assembling = await tunedOptions(graph, options, backends, cache);
  for (const [i, backend] of backends.entries()) {
    const { artifact, library } = await buildFor(backend, graph, assembling[i], cache);
    built.artifacts.push(artifact);
    built.libraries.push(library);
  }
  return built;
}

/** Reads a model's file and builds it, for this machine or for `targets`. */
export async function buildFile(
  file: ModelFile,
  { tuned, ...options }: CompileOptions & Pick<GraphBuildOptions, "tuned">,
  targets?: readonly InstructionSet[],
): Promise<BuiltGraph & { contents: ModelContents }> {
  const { graph, contents } = await readModel(file, options);
  // A bundle is served without its model's file, so it keeps what that says of batches.
  const batches = targets && options.predict ? batchesOf(modelFileOf(contents), graph, options) : undefined;
  return { ...(await buildGraph({ ...graph, batches }, { ...options, tuned }, targets)), contents };
}

/** Builds a graph for this machine, and loads it. */
export async function buildModel(graph: DescribedGraph, options: GraphBuildOptions = {}): Promise<Model> {
  const build = async (own: GraphBuildOptions): Promise<Artifact> => (await buildGraph(graph, own)).artifacts[0];
  const artifact = await build(options);
  return startModel(
    artifact,
    options.pin,
    lateBuilder(artifact, options, () => build({ ...options, predict: true, tuned: tunedTargetOf(artifact) })),
  );
}
