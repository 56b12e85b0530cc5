// Makes a release from a pipeline's features and model, with the answers that a node must reproduce.
import { extname, resolve } from "node:path";
import { crc32 } from "node:zlib";
import { PretickError } from "../../base/errors.ts";
import { validate } from "../../base/json-file.ts";
import { range } from "../../base/lists.ts";
import type { InstructionSet } from "../../base/machine.ts";
import { seededUniform } from "../../base/random.ts";
import { buildFile } from "../../compiler/build.ts";
import { type CompileOptions, instructionSetFor } from "../../compiler/options.ts";
import { type ModelContents, type ModelFile, openModelFile } from "../../compiler/source.ts";
import { located } from "../../data/place.ts";
import type { PipelineSource } from "../../market/pipeline/load.ts";
import { readModelFor } from "../../market/pipeline/open-model.ts";
import { scorerOf } from "../../market/pipeline/scorer.ts";
import { decodeBundle, encodeBundle, isBundle, withoutSource } from "../../runtime/bundle.ts";
import { artifactsFor } from "../../runtime/choose.ts";
import { hostInstructionSets } from "../../runtime/host.ts";
import { packFormulas } from "./formulas.ts";
import { loadNative, statesOf } from "./native-model.ts";
import { type Origin, originOf } from "./origin.ts";
import { type Reference, referenceFrom } from "./reference.ts";
import { type Checks, fileRef, RELEASE, type Release, type ReleaseFiles } from "./release.ts";
import { scoreRows } from "./vectors.ts";

const SCORED_ROWS = 64;

/** A release that has no place in a sequence yet, with its files. */
export interface Package extends ReleaseFiles {
  readonly release: Release;
  readonly source?: Uint8Array;
  readonly origin?: Origin;
}

export interface PackOptions extends Partial<Reference> {
  /** The instruction sets of the fleet's machines. By default, this one's best. */
  readonly targets?: readonly InstructionSet[];
}

export async function buildBundle(
  file: ModelFile,
  options: CompileOptions,
  targets: readonly InstructionSet[],
): Promise<{ bundle: Uint8Array; externals: ModelContents["externals"] }> {
  const { artifacts, contents } = await buildFile(file, options, targets);
  return { bundle: encodeBundle(artifacts, crc32), externals: contents.externals };
}

/** Runs a bundle once, to store what it answers. Without real `rows`, random ones will do. */
export function packBundle(
  bundle: Uint8Array,
  about: Omit<Release, "format" | "sequence" | "bundle" | "checks" | "deltas">,
  { rows: real = [], drift = {} }: Partial<Checks> = {},
): Package {
  const { model, manifest } = loadNative(bundle);
  const scorer = scorerOf(model, about.score, about.features.length);
  if (scorer.stream?.takes.early.length) throw new PretickError("a node has no values for its early inputs");
  if (statesOf(manifest).length > 0 && !about.onSwap)
    throw new PretickError(
      "it carries state: set model.onSwap to reset, replay or carry, for when it replaces another",
    );
  const count = (manifest.stream?.report.windowRows ?? 0) + SCORED_ROWS;
  const uniform = seededUniform(1);
  const invented = (): number[] => about.features.map(() => Math.round(4096 * (uniform() - 0.5)) / 1024);
  const rows = real.length >= count ? real.slice(0, count) : range(count).map(invented);
  const checks = Buffer.from(JSON.stringify({ rows, scores: scoreRows(scorer, rows), drift } satisfies Checks));
  model.dispose();
  // A model trained from a release of format 1 knows no more of its features than that did.
  const format = about.formulas ? 2 : 1;
  const release = { format, sequence: 0, ...about, bundle: fileRef(bundle), checks: fileRef(checks) };
  return { release: validate(RELEASE, release, "release"), bundle, checks };
}

/** A bundle that was built before. It must have code for `targets`, and nodes have no use for its C. */
function forNodes(bundle: Uint8Array, targets: readonly InstructionSet[] = []): Uint8Array {
  const artifacts = decodeBundle(bundle, crc32);
  for (const target of targets) artifactsFor(artifacts, target);
  return artifacts.some(({ source }) => source) ? encodeBundle(artifacts.map(withoutSource), crc32) : bundle;
}

/** Makes a release of a pipeline's file. */
export async function packPipeline(pipeline: PipelineSource, settings: PackOptions = {}): Promise<Package> {
  const { model, features } = pipeline.config;
  if (!model) throw new PretickError(`pipeline ${pipeline.name} has no model`);
  const { file, options, onSwap, ...score } = model;
  const path = resolve(pipeline.folder, file);
  const { formulas, archive } = await packFormulas(pipeline);
  try {
    const bytes = await readModelFor(path, features, options);
    const { targets = [instructionSetFor(options) ?? hostInstructionSets()[0]], data = [] } = settings;
    const built = isBundle(bytes) ? undefined : await buildBundle(openModelFile(path), options, targets);
    const bundle = built?.bundle ?? forNodes(bytes, settings.targets);
    const source = built?.externals.size === 0 && extname(path).toLowerCase() === ".onnx" ? bytes : undefined;
    const about = { pipeline: pipeline.name, features, formulas, score, onSwap };
    const checks = data.length > 0 ? await referenceFrom(pipeline, bundle, score, { ...settings, data }) : {};
    const trainable = source && { ...fileRef(source), options, targets: [...targets] };
    const origin = originOf(pipeline, bytes, built?.externals);
    return { ...packBundle(bundle, { ...about, source: trainable }, checks), archive, source, origin };
  } catch (error) {
    throw located(error, `model ${file}`);
  }
}
