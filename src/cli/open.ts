// Opens the model or bundle that a command is given.
import { PretickError } from "../base/errors.ts";
import type { CompileOptions } from "../compiler/options.ts";
import { isBundle } from "../runtime/bundle.ts";
import { readSource } from "../runtime/files.ts";
import { load } from "../runtime/load.ts";
import type { Model } from "../runtime/model.ts";
import { isPipeline } from "./pipeline-file.ts";

/** Refuses to go on with a bundle if any of these flags, which need the model that it was built from, is given. */
export function refuseForBundle(path: string, flags: Readonly<Record<string, unknown>>): void {
  const given = Object.keys(flags).find((name) => flags[name] !== undefined);
  if (given !== undefined && isBundle(readSource(path).bytes))
    throw new PretickError(`--${given} needs the original model, and ${path} is a bundle, which is compiled already`);
}

export function requireModel(path: string): void {
  if (isPipeline(path))
    throw new PretickError(
      `${path} is not a model. Give a pipeline file to \`replay\`, \`serve\`, \`build\` or \`inspect\`; write an XGBoost model with save_model(), not dump_model()`,
    );
}

/** The bytes of a bundle, or undefined for any other model. Refuses options that were settled when it was built. */
export function readIfBundle(path: string, options: CompileOptions): Uint8Array | undefined {
  const { bytes } = readSource(path);
  requireModel(path);
  if (!isBundle(bytes)) return undefined;
  const {
    pin: _pin,
    backend: _backend,
    instructionSet: _set,
    cache: _cache,
    predict: _predict,
    shapes,
    ...settled
  } = options;
  refuseForBundle(path, { shape: shapes, ...settled });
  return bytes;
}

/** Loads a bundle, and compiles any other model. */
export async function openModel(path: string, options: CompileOptions): Promise<Model> {
  const bundle = readIfBundle(path, options);
  return bundle
    ? load(bundle, { pin: options.pin, backend: options.backend, instructionSet: options.instructionSet })
    : (await import("../compiler/compile.ts")).compile(path, options);
}
