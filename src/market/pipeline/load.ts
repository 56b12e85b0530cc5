import { basename, dirname, resolve } from "node:path";
import { pathToFileURL } from "node:url";
import { z } from "zod";
import { PretickError } from "../../base/errors.ts";
import { readJson, validate } from "../../base/json-file.ts";
import { chooseBackend } from "../../compiler/backend.ts";
import { located } from "../../data/place.ts";
import type { Model } from "../../runtime/model.ts";
import type { PipelineManifest } from "../../runtime/pipeline-manifest.ts";
import { Formulas, type FormulaTexts } from "../formula/formulas.ts";
import type { FeatureDefinitions } from "../formula/plugin.ts";
import { readIfPipelineBundle, startBundle } from "./bundle.ts";
import { compilePipeline } from "./compile.ts";
import { instrumentNames, PIPELINE, type PipelineConfig, type PipelineFile, withSymbol } from "./config.ts";
import type { ModelEngine } from "./engine.ts";
import { PipelineExecutable } from "./executable.ts";
import { openModel } from "./open-model.ts";
import { type LoadedFeatures, Pipeline } from "./pipeline.ts";
import { type Scorer, scorerOf } from "./scorer.ts";

export interface LoadPipelineOptions {
  /** Features of your own, by name. */
  readonly features?: FeatureDefinitions;
  /** By default native code, or WebAssembly where there is no C compiler. */
  readonly backend?: "native" | "wasm";
  /** Which of the file's `symbols` to play, in place of `data.symbol`. */
  readonly symbol?: string;
}

/** A checked pipeline file with its model. All the pipelines that it creates share code and weights. */
export interface PipelinePlan {
  readonly name: string;
  readonly config: PipelineConfig;
  readonly model: Model | undefined;
  readonly manifest: PipelineManifest;
  create(options?: { readonly withModel?: boolean }): Pipeline;
}

async function importFeatures(path: string): Promise<FeatureDefinitions> {
  const exported: Record<string, unknown> = await import(pathToFileURL(path).href).catch((cause: Error) => {
    throw new PretickError(`cannot load the plugin ${path}: ${cause.message}`, { cause });
  });
  return Object.fromEntries(
    Object.entries(exported).filter(([, value]) => typeof value === "function"),
  ) as FeatureDefinitions;
}

/** A checked pipeline file, without its model. */
export interface PipelineSource {
  readonly name: string;
  readonly config: PipelineConfig;
  /** What its paths count from: a file's own folder, or for an object the working directory. */
  readonly folder: string;
  /** The file before it was checked, which is what a bundle stores. */
  readonly written?: unknown;
  /** The paths of plugins and context files that lie elsewhere, by the names that the file gives them. */
  readonly locations?: ReadonlyMap<string, string>;
  /** For each instrument, the columns of a feed that is open already. */
  readonly columns?: FormulaTexts["columns"];
}

export function readPipeline(source: string | PipelineFile): PipelineSource {
  const isPath = typeof source === "string";
  const written = isPath ? readJson(z.unknown(), source) : source;
  const config = validate(PIPELINE, written, isPath ? source : "pipeline");
  const name = config.name ?? (isPath ? basename(source, ".json") : "pipeline");
  return { name, config, folder: resolve(isPath ? dirname(source) : "."), written };
}

/** Loads its plugins, and reads its formulas. `onFile` hears of each file that they name. */
export async function readFormulas(
  { config, folder, locations, columns }: PipelineSource,
  own?: FeatureDefinitions,
  onFile?: (name: string, path: string) => void,
): Promise<Formulas> {
  const locate = (name: string): string => {
    const path = locations?.get(name) ?? resolve(folder, name);
    onFile?.(name, path);
    return path;
  };
  const plugins = await Promise.all(config.plugins.map((file) => importFeatures(locate(file))));
  const texts = { ...config, instruments: instrumentNames(config), columns };
  return new Formulas(texts, Object.assign({}, ...plugins, own), locate);
}

/** Compiles its books, statuses and features for this machine, and loads them. */
export async function loadFeatures(source: PipelineSource, options: LoadPipelineOptions = {}): Promise<LoadedFeatures> {
  const formulas = await readFormulas(source, options.features);
  const backend = await chooseBackend({ backend: options.backend });
  const { artifacts, plugins } = await compilePipeline(formulas, source.config, [backend]);
  return { code: await PipelineExecutable.load(artifacts[0]), plugins, contexts: formulas.contexts };
}

export function planOf(
  { name, config }: Pick<PipelineSource, "name" | "config">,
  features: LoadedFeatures,
  model: Model | undefined,
): PipelinePlan {
  const createScorer = (): Scorer<ModelEngine> | undefined =>
    model && config.model && scorerOf(model, config.model, config.features.length);
  createScorer();
  return {
    name,
    config,
    model,
    manifest: features.code.manifest,
    create: ({ withModel = true } = {}) => new Pipeline(features, withModel ? createScorer() : undefined, config),
  };
}

export async function loadPipeline(
  file: string | PipelineFile,
  options: LoadPipelineOptions = {},
): Promise<PipelinePlan> {
  const bundle = readIfPipelineBundle(file);
  if (bundle) {
    const started = await startBundle(bundle, options);
    return planOf({ ...started, config: withSymbol(started.config, options.symbol) }, started.features, started.model);
  }
  const read = readPipeline(file);
  const source = { ...read, config: withSymbol(read.config, options.symbol) };
  const { model: wanted, features: names } = source.config;
  const modelOptions = { ...(options.backend && { backend: options.backend }), ...wanted?.options };
  const [features, model] = await Promise.allSettled([
    loadFeatures(source, options),
    wanted && openModel(resolve(source.folder, wanted.file), modelOptions, names),
  ]);
  // A fault in a feature is clearer than the mismatch with the model that follows from it.
  if (features.status === "rejected") throw features.reason;
  try {
    if (model.status === "rejected") throw model.reason;
    return planOf(source, features.value, model.value);
  } catch (error) {
    throw located(error, `model ${wanted?.file}`);
  }
}
