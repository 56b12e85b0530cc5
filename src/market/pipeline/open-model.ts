// Opens a pipeline's model, after checking that it fits the pipeline's features.
import { PretickError } from "../../base/errors.ts";
import { validate } from "../../base/json-file.ts";
import { FEATURES_KEY, featureListPath, openModelFile, readFeatureList } from "../../compiler/source.ts";
import { isBundle } from "../../runtime/bundle.ts";
import { readSource } from "../../runtime/files.ts";
import { load } from "../../runtime/load.ts";
import type { Model } from "../../runtime/model.ts";
import { nameOf } from "../formula/names.ts";
import { FEATURE_NAMES, type ModelConfig } from "./config.ts";

export { FEATURES_KEY };

/** A model may list a named feature by its name, or with its formula, which must then be the pipeline's too. */
export function requireFeatures(trained: readonly string[], features: readonly string[]): void {
  for (let i = 0; i < Math.max(trained.length, features.length); i++) {
    if (trained[i] === features[i] || trained[i] === nameOf(features[i] ?? "")) continue;
    const [theirs = "missing", ours = "missing"] = [trained[i], features[i]];
    throw new PretickError(`its feature ${i + 1} is ${theirs}, but the pipeline's is ${ours}`);
  }
}

/** A model's bytes, if it was trained on exactly these features in this order, and can take one tick at a time. */
export async function readModelFor(
  path: string,
  features: readonly string[],
  options: ModelConfig["options"] = {},
): Promise<Uint8Array> {
  const { bytes } = readSource(path);
  const { featureNamesIn, findFeatures } = await import("../../compiler/feature-names.ts");
  const listed = featureNamesIn({ bytes, featureList: readFeatureList(path) });
  if (!listed || listed.spelling === "automatic")
    throw new PretickError(
      `it does not say which features it was trained on; list them as JSON in ${featureListPath(path)}, or in the ONNX metadata ${FEATURES_KEY}`,
    );
  const respelled = (): string[] =>
    findFeatures(listed, features.map(nameOf)).map((places, i) =>
      places.length === 1 ? features[places[0]] : listed.names[i],
    );
  const trained = listed.spelling === "exact" ? validate(FEATURE_NAMES, listed.names, "its features") : respelled();
  requireFeatures(trained, features);
  if (!isBundle(bytes)) {
    const { requireBatchAxis } = await import("../../compiler/batch-axis.ts");
    await requireBatchAxis(openModelFile(path), options);
  }
  return bytes;
}

/** Loads a bundle, or compiles any other model. */
export async function openModel(
  path: string,
  options: ModelConfig["options"],
  features: readonly string[],
): Promise<Model> {
  const bytes = await readModelFor(path, features, options);
  return isBundle(bytes) ? load(bytes, options) : (await import("../../compiler/compile.ts")).compile(path, options);
}
