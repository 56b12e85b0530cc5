// Reads the text and JSON files in a Hugging Face model's folder.
import { existsSync, readFileSync } from "node:fs";
import { basename, join } from "node:path";
import { z } from "zod";
import { PretickError } from "../../base/errors.ts";
import { unique } from "../../base/lists.ts";
import { reading } from "../../runtime/files.ts";

/** What we read of a model's folder, beside the shards that its index lists. */
export const FILES = {
  config: "config.json",
  generation: "generation_config.json",
  tokenizer: "tokenizer.json",
  tokenizerConfig: "tokenizer_config.json",
  chatTemplate: "chat_template.jinja",
  weights: "model.safetensors",
  index: "model.safetensors.index.json",
} as const;

export function parseAs<T>(schema: z.ZodType<T>, value: unknown, what: string): T {
  const result = schema.safeParse(value);
  if (result.success) return result.data;
  const [{ path, message }] = result.error.issues;
  throw new PretickError(`${what} has an unsupported ${path.join(".") || "form"}. ${message}`);
}

/** Undefined if there is no such file. */
export function readText(folder: string, file: string): string | undefined {
  const path = join(folder, file);
  return existsSync(path) ? reading(path, () => new TextDecoder().decode(readFileSync(path))) : undefined;
}

export function readJson(folder: string, file: string): Record<string, unknown> | undefined {
  const text = readText(folder, file);
  const path = join(folder, file);
  if (text === undefined) return undefined;
  const value: unknown = reading(path, () => JSON.parse(text));
  return parseAs(z.record(z.string(), z.unknown()), value, path);
}

export function refuseMissing(model: string, file: string): never {
  throw new PretickError(`${model} has no ${file}: save it with a current transformers, by save_pretrained()`);
}

const SHARD = z.string().refine((name) => name === basename(name), "A shard must lie in the model's folder");
const INDEX = z.object({ weight_map: z.record(z.string(), SHARD) });

/** The names of the files that hold the weights, if they are in several. */
export function shardsIn(folder: string): string[] | undefined {
  const index = readJson(folder, FILES.index);
  return index && unique(Object.values(parseAs(INDEX, index, join(folder, FILES.index)).weight_map));
}
