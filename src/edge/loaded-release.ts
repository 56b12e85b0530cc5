import { PretickError } from "../base/errors.ts";
import { parseJson } from "../base/json-file.ts";
import type { PipelineConfig } from "../market/pipeline/config.ts";
import type { Servable } from "./engine-set.ts";
import { loadNative, statesOf } from "./release/native-model.ts";
import { CHECKS, type Checks, type ReleaseFiles, requireIntact } from "./release/release.ts";
import type { StoredRelease } from "./store.ts";

/** A release that is loaded. */
export interface LoadedRelease extends StoredRelease, ReleaseFiles, Servable {
  /** The node's own file, with the release's keys. */
  readonly config: PipelineConfig;
  readonly drift: Checks["drift"];
}

/** Runs the bundle's code, so the release must be trusted, and must have run in a subprocess first. */
export function loadRelease(
  { id, by, release, origin }: StoredRelease,
  { bundle, checks, archive }: ReleaseFiles,
  { features, config }: Pick<LoadedRelease, "features" | "config">,
): LoadedRelease {
  const { model, manifest } = loadNative(requireIntact(release.bundle, bundle));
  const { drift } = parseJson(CHECKS, Buffer.from(requireIntact(release.checks, checks)).toString(), "its checks");
  return {
    id,
    by,
    release,
    origin,
    bundle,
    checks,
    archive,
    features,
    config,
    model,
    manifest,
    score: release.score,
    drift,
  };
}

/** Equal for models of which one can carry on from the other. */
export const describeStates = ({ manifest }: LoadedRelease): string =>
  statesOf(manifest)
    .map(({ name, dtype, dims }) => `${name} (${dtype} ${dims.join("×")})`)
    .join(", ");

export function requireSameStates(running: LoadedRelease, next: LoadedRelease): void {
  const [ours, theirs] = [running, next].map(describeStates);
  if (ours !== theirs)
    throw new PretickError(`it cannot carry on from the running model: its state is ${theirs}, not ${ours || "none"}`);
}
