// Opens a model's file, and the files that lie beside it.
import { existsSync, readFileSync, realpathSync } from "node:fs";
import { dirname, resolve, sep } from "node:path";
import { defined, PretickError } from "../base/errors.ts";
import { isBundle } from "../runtime/bundle.ts";
import { type ModelSource, reading, readSource } from "../runtime/files.ts";

export interface ModelFile {
  readonly bytes: Uint8Array;
  /** Reads a file of weights that the model refers to. */
  readExternal(location: string): Uint8Array;
  /** The JSON list of its features' names, if one lies beside it. */
  readonly featureList?: { readonly path: string; readonly text: string };
}

/** A model's files as they were read, so that later builds do not depend on what has become of them. */
export interface ModelContents {
  readonly bytes: Uint8Array;
  readonly externals: ReadonlyMap<string, Uint8Array>;
}

export function modelFileOf({ bytes, externals }: ModelContents): ModelFile {
  return { bytes, readExternal: (location) => defined(externals.get(location)) };
}

/** The key, in an ONNX model's metadata, of the same list. */
export const FEATURES_KEY = "pretick.features";

export const featureListPath = (model: string): string => `${model}.features.json`;

export function readFeatureList(model: string): ModelFile["featureList"] {
  const path = featureListPath(model);
  return existsSync(path)
    ? { path, text: reading(path, () => new TextDecoder().decode(readFileSync(path))) }
    : undefined;
}

/** A model comes from anywhere, and must not be able to pull the user's other files into its outputs. */
function readBeside(model: string, location: string): Uint8Array {
  return reading(`the model's external data ${JSON.stringify(location)}`, () => {
    const path = realpathSync(resolve(dirname(model), location));
    // Download caches link both files into one other folder, so beside the link's target counts too.
    const folders = [realpathSync(dirname(model)), dirname(realpathSync(model))];
    if (folders.some((folder) => path.startsWith(folder.endsWith(sep) ? folder : folder + sep))) {
      return readFileSync(path);
    }
    throw new Error("it lies outside the model's folder");
  });
}

function refuseExternal(location: string): never {
  throw new PretickError(`the model keeps weights in ${JSON.stringify(location)}: compile it from its path, not bytes`);
}

export function openModelFile(source: ModelSource): ModelFile {
  const { bytes, path } = readSource(source);
  if (isBundle(bytes))
    throw new PretickError(
      `${path ?? "this"} is a bundle, which is compiled already: load it, or give the original model`,
    );
  if (path === undefined) return { bytes, readExternal: refuseExternal };
  return { bytes, readExternal: (location) => readBeside(path, location), featureList: readFeatureList(path) };
}
