// Builds a pipeline for other machines and languages: as a bundle, or as the source of a C library.
import { basename, resolve } from "node:path";
import { crc32 } from "node:zlib";
import { PretickError } from "../../base/errors.ts";
import { unique } from "../../base/lists.ts";
import { type InstructionSet, isWasm, ONLY_MODELS } from "../../base/machine.ts";
import { backendForTarget } from "../../compiler/backend.ts";
import { buildFile, readModel } from "../../compiler/build.ts";
import { keptTranslation } from "../../compiler/kept-source.ts";
import { type LibraryOptions, libraryFor, translateFor, writeFiles } from "../../compiler/library.ts";
import { type CompileOptions, checkOptions, instructionSetFor } from "../../compiler/options.ts";
import { openModelFile } from "../../compiler/source.ts";
import type { Translation } from "../../compiler/translate.ts";
import { located } from "../../data/place.ts";
import { type Artifact, decodeBundle, isBundle, type PipelineScore, withoutSource } from "../../runtime/bundle.ts";
import { artifactsFor } from "../../runtime/choose.ts";
import { hostInstructionSets, targetMachine } from "../../runtime/host.ts";
import { bestArtifact } from "../../runtime/load.ts";
import type { Manifest } from "../../runtime/manifest.ts";
import { Model } from "../../runtime/model.ts";
import { checkAgainst, LOAD_RULES } from "../../runtime/options.ts";
import { printC } from "../../targets/c/print.ts";
import type { Formulas } from "../formula/formulas.ts";
import type { PipelineBundle } from "./bundle.ts";
import { compilePipeline, translatePipeline } from "./compile.ts";
import { type PipelineSource, readFormulas, readPipeline } from "./load.ts";
import { readModelFor } from "./open-model.ts";
import { scorerOf } from "./scorer.ts";
import { type CScoringModel, printPipelineLibrary } from "./ship-c.ts";

/** A pipeline's model, which fits its features. */
interface ModelToShip {
  readonly path: string;
  readonly bytes: Uint8Array;
  readonly options: CompileOptions;
  /** What `loadPipeline` would run here. */
  readonly defaultTarget: InstructionSet;
  scoreIn(manifest: Manifest): PipelineScore;
}

const sourceOf = (file: string | PipelineSource): PipelineSource =>
  typeof file === "string" ? readPipeline(file) : file;

async function formulasToShip(source: PipelineSource): Promise<Formulas> {
  const formulas = await readFormulas(source);
  const plugins = unique(formulas.plugins.all.map(({ name }) => name));
  if (plugins.length > 0)
    throw new PretickError(
      `a JavaScript plugin runs only in Node, from the pipeline's own file: write ${plugins.join(", ")} as a formula, or leave it out`,
    );
  return formulas;
}

/** Has a model's inputs and outputs but none of its code, which need not run on this machine. */
const outlineOf = (manifest: Manifest): Model =>
  new Model({
    manifest,
    allocate: (byteLength) => ({ bytes: new Uint8Array(byteLength) }),
    bind: () => () => 0,
    requireLoaded() {},
    unload() {},
  });

/** Calls `build` if the pipeline has a model, and names that in any error. */
async function withModel<T>(
  { config, folder }: PipelineSource,
  build: (model: ModelToShip) => Promise<T>,
): Promise<T | undefined> {
  const { model: wanted, features } = config;
  if (!wanted) return undefined;
  const path = resolve(folder, wanted.file);
  // The CPUs are those of the machine that loads it.
  const { pin: _, ...options }: CompileOptions = wanted.options;
  const scoreIn = (manifest: Manifest): PipelineScore => {
    const { engine, index, minus, threshold } = scorerOf(outlineOf(manifest), wanted, features.length);
    return { input: engine.inputName, output: engine.outputName, index, minus, threshold };
  };
  try {
    const bytes = await readModelFor(path, features, options);
    if (isBundle(bytes)) checkAgainst(LOAD_RULES, options);
    else checkOptions(options);
    return await build({
      path,
      bytes,
      options,
      scoreIn,
      get defaultTarget() {
        if (isBundle(bytes)) return bestArtifact(bytes, options).manifest.machine.instructionSet;
        return instructionSetFor(options) ?? hostInstructionSets()[0];
      },
    });
  } catch (error) {
    throw located(error, `model ${wanted.file}`);
  }
}

async function buildModelFor(
  { path, bytes, options }: ModelToShip,
  targets: readonly InstructionSet[],
  cache: CompileOptions["cache"],
): Promise<Artifact[]> {
  if (!isBundle(bytes)) return (await buildFile(openModelFile(path), { cache, ...options }, targets)).artifacts;
  const stored = decodeBundle(bytes, crc32);
  // No library is written from a pipeline's bundle.
  return unique(targets).flatMap((target) => artifactsFor(stored, target).map(withoutSource));
}

/** What a pipeline's bundle holds. By default it is for this machine. */
export async function bundlePipeline(
  file: string | PipelineSource,
  wanted?: readonly InstructionSet[],
  cache?: CompileOptions["cache"],
): Promise<PipelineBundle> {
  const source = sourceOf(file);
  const formulas = await formulasToShip(source);
  const model = await withModel(source, async (model) => {
    const targets = wanted ?? [model.defaultTarget];
    const artifacts = await buildModelFor(model, targets, cache);
    return { targets, artifacts, score: model.scoreIn(artifacts[0].manifest) };
  });
  const targets = unique(model?.targets ?? wanted ?? hostInstructionSets().slice(0, 1));
  const { artifacts } = await compilePipeline(
    formulas,
    source.config,
    await Promise.all(targets.map(backendForTarget)),
    cache,
  );
  return {
    targets: model?.artifacts ?? [],
    pipeline: {
      name: source.name,
      file: source.written,
      contexts: formulas.contexts.map(({ file, asOf }) => ({ file: basename(file), asOf })),
      score: model?.score,
      targets: artifacts,
    },
  };
}

async function translateModel(model: ModelToShip, target: InstructionSet | undefined): Promise<Translation> {
  if (isBundle(model.bytes)) return keptTranslation(model.bytes, target ?? instructionSetFor(model.options));
  const { graph } = await readModel(openModelFile(model.path), model.options);
  return translateFor(target ?? model.defaultTarget, graph, model.options);
}

/** Writes a header, sources and a makefile. */
export async function savePipelineLibrary(
  folder: string,
  file: string | PipelineSource,
  options: LibraryOptions,
): Promise<{ name: string; target: InstructionSet; files: string[] }> {
  const { name, target: unlessModelSays } = libraryFor(folder, options);
  const source = sourceOf(file);
  const formulas = await formulasToShip(source);
  const model = await withModel(source, async (model): Promise<CScoringModel> => {
    const translation = await translateModel(model, options.targets?.[0]);
    return { ...translation, score: model.scoreIn(translation.manifest) };
  });
  const machine = model?.manifest.machine ?? targetMachine(unlessModelSays);
  const target = machine.instructionSet;
  if (isWasm(target)) throw new PretickError("WebAssembly is not made from C: ask for a native target");
  if (target === "cuda") throw new PretickError(ONLY_MODELS);
  const { program, constants, manifest } = translatePipeline(formulas, source.config);
  const code = { ...printC(program, target), weights: constants, manifest: { ...manifest, machine } };
  return { name, target, files: await writeFiles(folder, printPipelineLibrary(name, code, model)) };
}
