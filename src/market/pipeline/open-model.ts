import { existsSync } from "node:fs";
import { extname } from "node:path";
import { PretickError } from "../../base/errors.ts";
import { parseJson, readJson } from "../../base/json-file.ts";
import { isBundle } from "../../runtime/bundle.ts";
import { readSource } from "../../runtime/files.ts";
import { load } from "../../runtime/load.ts";
import type { Model } from "../../runtime/model.ts";
import { FEATURE_NAMES, type ModelConfig } from "./config.ts";

/** The key, in an ONNX model's metadata, of the JSON list of its features. */
export const FEATURES_KEY = "pretick.features";

async function trainedFeatures(path: string, bytes: Uint8Array): Promise<readonly string[]> {
  if (extname(path).toLowerCase() === ".onnx") {
    const { decodeModel } = await import("../../formats/onnx/schema.ts");
    const entry = decodeModel(bytes).metadata.find(({ key }) => key === FEATURES_KEY);
    if (entry) return parseJson(FEATURE_NAMES, entry.value, FEATURES_KEY);
  }
  const beside = `${path}.features.json`;
  if (existsSync(beside)) return readJson(FEATURE_NAMES, beside);
  throw new PretickError(
    `it does not say which features it was trained on; list them as JSON in ${beside}, or in the ONNX metadata ${FEATURES_KEY}`,
  );
}

export function requireFeatures(trained: readonly string[], features: readonly string[]): void {
  for (let i = 0; i < Math.max(trained.length, features.length); i++) {
    if (trained[i] === features[i]) continue;
    const [theirs = "missing", ours = "missing"] = [trained[i], features[i]];
    throw new PretickError(`its feature ${i + 1} is ${theirs}, but the pipeline's is ${ours}`);
  }
}

/** A model's bytes, if it was trained on exactly these features in this order. */
export async function readModelFor(path: string, features: readonly string[]): Promise<Uint8Array> {
  const { bytes } = readSource(path);
  requireFeatures(await trainedFeatures(path, bytes), features);
  return bytes;
}

/** Loads a bundle, or compiles any other model. */
export async function openModel(
  path: string,
  options: ModelConfig["options"],
  features: readonly string[],
): Promise<Model> {
  const bytes = await readModelFor(path, features);
  return isBundle(bytes) ? load(bytes, options) : (await import("../../compiler/compile.ts")).compile(path, options);
}
