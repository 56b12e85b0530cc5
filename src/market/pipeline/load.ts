import { basename, dirname, resolve } from "node:path";
import { pathToFileURL } from "node:url";
import { PretickError } from "../../base/errors.ts";
import { readJson, validate } from "../../base/json-file.ts";
import { located } from "../../data/place.ts";
import type { Model } from "../../runtime/model.ts";
import { type FeatureDefinitions, FeatureSet } from "../features/set.ts";
import { PIPELINE, type PipelineConfig, type PipelineFile } from "./config.ts";
import { openModel } from "./open-model.ts";
import { Pipeline } from "./pipeline.ts";
import { type Scorer, scorerOf } from "./scorer.ts";

export interface LoadPipelineOptions {
  /** Features of your own, by name. */
  readonly features?: FeatureDefinitions;
}

/** A checked pipeline file with its model. All the pipelines that it creates share the model's code and weights. */
export interface PipelinePlan {
  readonly name: string;
  readonly config: PipelineConfig;
  readonly model: Model | undefined;
  create(): Pipeline;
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
}

export function readPipeline(source: string | PipelineFile): PipelineSource {
  const isPath = typeof source === "string";
  const config = isPath ? readJson(PIPELINE, source) : validate(PIPELINE, source, "pipeline");
  const name = config.name ?? (isPath ? basename(source, ".json") : "pipeline");
  return { name, config, folder: resolve(isPath ? dirname(source) : ".") };
}

export async function featureMaker(
  { config, folder }: PipelineSource,
  own?: FeatureDefinitions,
): Promise<() => FeatureSet> {
  const plugins = await Promise.all(config.plugins.map((file) => importFeatures(resolve(folder, file))));
  const custom: FeatureDefinitions = Object.assign({}, ...plugins, own);
  return () => new FeatureSet(config.features, custom, folder);
}

export async function loadPipeline(
  source: string | PipelineFile,
  options: LoadPipelineOptions = {},
): Promise<PipelinePlan> {
  const { name, config, folder } = readPipeline(source);
  const createFeatures = await featureMaker({ name, config, folder }, options.features);
  // A fault in a feature is clearer than the mismatch with the model that follows from it.
  createFeatures();

  const { model: wanted, features } = config;
  try {
    const model = wanted && (await openModel(resolve(folder, wanted.file), wanted.options, features));
    const createScorer = (): Scorer | undefined => model && wanted && scorerOf(model, wanted, features.length);
    createScorer();
    return {
      name,
      config,
      model,
      create: () => new Pipeline(createFeatures(), createScorer(), config),
    };
  } catch (error) {
    throw located(error, `model ${wanted?.file}`);
  }
}
