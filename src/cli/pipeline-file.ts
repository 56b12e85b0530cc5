import { readFileSync, statSync } from "node:fs";
import { extname } from "node:path";
import { PretickError } from "../base/errors.ts";
import { isPipelineBundle } from "../runtime/bundle.ts";
import { reading, readSource } from "../runtime/files.ts";

/** XGBoost and CatBoost save JSON too, with these keys. */
const MODEL_KEYS = ['"learner"', '"features_info"'];

export function isPipeline(path: string): boolean {
  if (extname(path).toLowerCase() !== ".json") return false;
  const bytes = reading(path, () => readFileSync(path));
  return !MODEL_KEYS.some((key) => bytes.includes(key));
}

/** A pipeline's file, or its bundle. */
export function holdsPipeline(path: string): boolean {
  if (!statSync(path, { throwIfNoEntry: false })?.isFile()) return false;
  const { bytes } = readSource(path);
  // XGBoost's dump_model() writes a list, for which `readIfBundle` has the right advice.
  return isPipelineBundle(bytes) || (isPipeline(path) && bytes[0] !== "[".charCodeAt(0));
}

/** Refuses any of these flags that is given. */
export function refuseForPipeline(flags: Readonly<Record<string, unknown>>): void {
  const given = Object.keys(flags).find((name) => flags[name] !== undefined);
  if (given !== undefined)
    throw new PretickError(`--${given} is for a model: a pipeline's file holds its model's options, in model.options`);
}
