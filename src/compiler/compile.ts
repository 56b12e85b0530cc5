// `compile()`: `buildFile` behind a cache of whole models, so that a hit need not load the compiler.
import { deserialize, serialize } from "node:v8";
import { PretickError } from "../base/errors.ts";
import type { Artifact } from "../runtime/bundle.ts";
import type { ModelSource } from "../runtime/files.ts";
import type { Model } from "../runtime/model.ts";
import { startModel } from "../runtime/start.ts";
import { chooseBackend } from "./backend.ts";
import { seriesRefusalFor } from "./batch-axis.ts";
import { Cache, digest, entryName } from "./cache.ts";
import { fingerprint, ownCodeChanged } from "./fingerprint.ts";
import { lateBuilder } from "./late-builder.ts";
import { type CompileOptions, checkOptions } from "./options.ts";
import { type ModelFile, openModelFile } from "./source.ts";
import { type TunedTarget, tunedTargetOf, tuningsIn } from "./tune/stored.ts";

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
  "resident",
] as const;

type ExternalDigests = CachedModel["externals"];

/** Compiles an ONNX, LightGBM, XGBoost or CatBoost model for this machine, or takes it from the cache. */
export async function compile(source: ModelSource, given: CompileOptions = {}): Promise<Model> {
  checkOptions(given);
  // The code for `predict` may be built much later, and must be that of the same model.
  const options = { ...structuredClone({ ...given, onProgress: undefined }), onProgress: given.onProgress };
  const opened = openModelFile(source);
  const file =
    typeof source === "string" || source instanceof URL ? opened : { ...opened, bytes: new Uint8Array(opened.bytes) };
  const { artifact, externals } = await buildCached(file, options);
  const rebuild = async (): Promise<Artifact> => {
    const { instructionSet } = artifact.manifest.machine;
    const again = await buildCached(file, { ...options, instructionSet, predict: true }, tunedTargetOf(artifact));
    if (`${again.externals}` !== `${externals}`)
      throw new PretickError("the model's external data has changed since it was compiled: compile it again");
    return again.artifact;
  };
  return startModel(
    artifact,
    options.pin,
    lateBuilder(artifact, options, rebuild, () => seriesRefusalFor(file, options)),
  );
}

async function buildCached(
  file: ModelFile,
  options: CompileOptions,
  tuned?: TunedTarget,
): Promise<{ artifact: Artifact; externals: ExternalDigests }> {
  const { disable = [], profile = false, predict = false, tune = false } = options;
  const [backend, cache] = await Promise.all([chooseBackend(options), Cache.open(options.cache)]);
  const { machine, toolchain, nvrtc } = backend;
  const settings = serialize([
    KEYED_AS_GIVEN.map((option) => options[option]),
    disable.toSorted(),
    profile,
    predict,
    machine,
    nvrtc,
    JSON.stringify(tuned ?? (typeof tune === "string" ? tuningsIn(tune) : tune)),
  ]);
  const name = entryName(digest(file.bytes, file.featureList?.text ?? "", settings, fingerprint(toolchain)), "model");
  const cached = cache && (await readCached(cache, name, file));
  if (cached) return cached;

  // Loading the compiler takes longer than all the rest of a cache hit.
  const { buildFile } = await import("./build.ts");
  // A cache that could not be opened has given its warning already.
  const { artifacts, libraries, contents } = await buildFile(file, {
    ...options,
    tuned,
    ...(!cache && { cache: false }),
  });
  const [artifact] = artifacts;
  const externals = [...contents.externals].map(([location, bytes]) => [location, digest(bytes)] as const);
  if (cache && !ownCodeChanged()) {
    const { code, ...rest } = artifact;
    const entry: CachedModel = { ...rest, library: libraries[0] ?? code, externals };
    await cache.write(name, serialize(entry));
  }
  return { artifact, externals };
}

async function readCached(
  cache: Cache,
  name: string,
  file: ModelFile,
): Promise<{ artifact: Artifact; externals: ExternalDigests } | undefined> {
  const entry = await cache.read(name);
  if (!entry) return undefined;
  const { library, externals, ...rest }: CachedModel = deserialize(entry);
  if (externals.some(([location, known]) => digest(file.readExternal(location)) !== known)) return undefined;
  const code = typeof library === "string" ? await cache.read(library) : library;
  return code && { artifact: { ...rest, code }, externals };
}
