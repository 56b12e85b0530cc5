// `compile()`: `buildFile` behind a cache of whole models, so that a hit need not load the compiler.
import { deserialize, serialize } from "node:v8";
import type { Artifact } from "../runtime/bundle.ts";
import type { ModelSource } from "../runtime/files.ts";
import type { Model } from "../runtime/model.ts";
import { startModel } from "../runtime/start.ts";
import { chooseBackend } from "./backend.ts";
import { Cache, digest, entryName } from "./cache.ts";
import { fingerprint, ownCodeChanged } from "./fingerprint.ts";
import { type CompileOptions, checkOptions } from "./options.ts";
import { type ModelFile, openModelFile } from "./source.ts";

/** What the cache keeps of a model. Its library is an entry of its own, shared by models that differ only in weights. */
interface CachedModel extends Omit<Artifact, "code"> {
  /** The name of that entry, or a WebAssembly module itself. */
  readonly library: string | Uint8Array;
  /** Which external files a model uses is known only after reading it, so their digests are checked, not keyed. */
  readonly externals: readonly (readonly [location: string, digest: string])[];
}

/** The options that change what is built, and have no default to fill in. */
const KEYED_AS_GIVEN = [
  "shapes",
  "constants",
  "batch",
  "features",
  "iterations",
  "categories",
  "window",
  "state",
  "early",
  "threads",
] as const;

/** Compiles an ONNX, LightGBM or XGBoost model for this machine, or takes it from the cache. */
export async function compile(source: ModelSource, options: CompileOptions = {}): Promise<Model> {
  checkOptions(options);
  const { pin, disable = [], profile = false } = options;
  const file = openModelFile(source);
  const [backend, cache] = await Promise.all([chooseBackend(options), Cache.open(options.cache)]);
  const { machine, toolchain } = backend;
  const settings = serialize([KEYED_AS_GIVEN.map((option) => options[option]), disable.toSorted(), profile, machine]);
  const name = entryName(digest(file.bytes, file.featureList?.text ?? "", settings, fingerprint(toolchain)), "model");
  const cached = cache && (await loadCached(cache, name, file, pin));
  if (cached) return cached;

  // Loading the compiler takes longer than all the rest of a cache hit.
  const { buildFile } = await import("./build.ts");
  // A cache that could not be opened has given its warning already.
  const { artifacts, libraries, contents } = await buildFile(file, cache ? options : { ...options, cache: false });
  const [artifact] = artifacts;
  const model = await startModel(artifact, pin);
  if (cache && !ownCodeChanged()) {
    const { code, ...rest } = artifact;
    const entry: CachedModel = {
      ...rest,
      library: libraries[0] ?? code,
      externals: [...contents.externals].map(([location, bytes]) => [location, digest(bytes)]),
    };
    await cache.write(name, serialize(entry));
  }
  return model;
}

async function loadCached(
  cache: Cache,
  name: string,
  file: ModelFile,
  pin?: readonly number[],
): Promise<Model | undefined> {
  const entry = await cache.read(name);
  if (!entry) return undefined;
  const { library, externals, ...rest }: CachedModel = deserialize(entry);
  if (externals.some(([location, known]) => digest(file.readExternal(location)) !== known)) return undefined;
  const code = typeof library === "string" ? await cache.read(library) : library;
  return code && startModel({ ...rest, code }, pin);
}
