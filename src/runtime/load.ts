import { crc32 } from "node:zlib";
import { type Artifact, decodeBundle } from "./bundle.ts";
import { choose } from "./choose.ts";
import { type ModelSource, readSource } from "./files.ts";
import { HOST_PLATFORM, lackedFeatures } from "./host.ts";
import type { Model } from "./model.ts";
import { checkAgainst, checkPin, LOAD_RULES, type LoadOptions } from "./options.ts";
import { startModel } from "./start.ts";

/** Why this machine cannot run a native artifact, if it cannot. */
export function obstacleTo({ platform, needs }: Artifact<unknown>): string | undefined {
  if (platform !== HOST_PLATFORM) return `is for ${platform}, not ${HOST_PLATFORM}`;
  const lacked = lackedFeatures(needs);
  return lacked.length > 0 ? `needs a CPU with ${lacked.join(", ")}` : undefined;
}

export const bestArtifact = (bundle: Uint8Array, options: LoadOptions = {}): Artifact =>
  choose(decodeBundle(bundle, crc32), options, obstacleTo);

/** Loads the best code in a bundle that this machine can run. It is native code: load only bundles that you trust. */
export async function load(source: ModelSource, options: LoadOptions = {}): Promise<Model> {
  checkAgainst(LOAD_RULES, options);
  const artifact = bestArtifact(readSource(source).bytes, options);
  checkPin(options.pin, artifact.manifest.threads);
  return startModel(artifact, options.pin);
}
