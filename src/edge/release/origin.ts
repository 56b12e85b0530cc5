// Tells whether a pipeline's model files have changed since its release was built.
import { readFileSync } from "node:fs";
import { dirname, resolve } from "node:path";
import { z } from "zod";
import type { PipelineSource } from "../../market/pipeline/load.ts";
import { HASH, hashOf } from "./release.ts";

/** What a pipeline's own model was built from, so that a node can tell without a compiler whether that has changed. */
export const ORIGIN = z.object({
  /** Of the pipeline's `model` settings and labels, the model's file, and its files of external data. */
  hash: HASH,
  externals: z.array(z.string()),
});
export type Origin = z.infer<typeof ORIGIN>;

export function originOf(
  { config }: PipelineSource,
  model: Uint8Array,
  externals: ReadonlyMap<string, Uint8Array> = new Map(),
): Origin {
  const hashes = [model, ...externals.values()].map(hashOf);
  return { hash: hashOf(JSON.stringify([config.model, config.labels, hashes])), externals: [...externals.keys()] };
}

/** Whether the pipeline's files are still the ones that a model was built from. */
export function isCurrent(origin: Origin | undefined, source: PipelineSource): boolean {
  if (!origin || !source.config.model) return false;
  const path = resolve(source.folder, source.config.model.file);

  try {
    const externals = new Map(origin.externals.map((name) => [name, readFileSync(resolve(dirname(path), name))]));
    return originOf(source, readFileSync(path), externals).hash === origin.hash;
  } catch {
    // A file is gone. Building the model says which, if it still needs it.
    return false;
  }
}
