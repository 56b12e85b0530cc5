// The process that `buildInSubprocess` starts.
import { crc32 } from "node:zlib";
import { PretickError } from "../base/errors.ts";
import { seededUniform } from "../base/random.ts";
import { batchesOf } from "../compiler/batches.ts";
import { buildGraph, readModel } from "../compiler/build.ts";
import { modelFileOf, openModelFile } from "../compiler/source.ts";
import { encodeBundle, isBundle } from "../runtime/bundle.ts";
import { readSource } from "../runtime/files.ts";
import { bestArtifact, load } from "../runtime/load.ts";
import { MAX_BATCH } from "../runtime/manifest.ts";
import { serveParent } from "../service/subprocess.ts";
import type { BuildRequest, Built } from "./build-client.ts";
import { allFinite, randomInputs } from "./trial.ts";

async function bundleFor({ source, options }: BuildRequest): Promise<Omit<Built, "finite">> {
  if (typeof source === "string") {
    const { bytes } = readSource(source);
    if (isBundle(bytes)) {
      const { batches } = bestArtifact(bytes, options).manifest;
      return { bundle: bytes, batches: batches?.separable === 1 ? undefined : batches };
    }
  }
  const file = typeof source === "string" ? openModelFile(source) : modelFileOf(source);
  const { graph, contents } = await readModel(file, options);
  const batches = batchesOf(modelFileOf(contents), graph, options);
  const separable = batches?.separable ?? 1;
  const predict = options.predict ?? (separable > 1 && !options.window && !options.state);
  const { artifacts } = await buildGraph(graph, { ...options, predict });
  const files = batches && separable < MAX_BATCH ? contents : undefined;
  return { bundle: encodeBundle(artifacts, crc32), batches, files };
}

async function givesFiniteOutputs(
  bundle: Uint8Array,
  { options: { backend, instructionSet } }: BuildRequest,
): Promise<boolean> {
  const model = await load(bundle, { backend, instructionSet });
  try {
    return Object.values(model.createSession().run(randomInputs(model.inputs, seededUniform(1)))).every(allFinite);
  } catch (error) {
    // Made-up indices may well be out of range.
    if (error instanceof PretickError) return false;
    throw error;
  }
}

async function build(request: BuildRequest): Promise<Built> {
  const built = await bundleFor(request);
  return { ...built, finite: await givesFiniteOutputs(built.bundle, request) };
}

serveParent({ build });
