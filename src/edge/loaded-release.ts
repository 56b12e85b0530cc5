import { PretickError } from "../base/errors.ts";
import { parseJson } from "../base/json-file.ts";
import type { Servable } from "./hot-thread.ts";
import { Lender, statesOf } from "./release/native-model.ts";
import { CHECKS, type Checks, type ReleaseFiles, requireIntact } from "./release/release.ts";
import type { StoredRelease } from "./store.ts";

/** A release that is loaded. */
export interface LoadedRelease extends StoredRelease, ReleaseFiles, Servable {
  readonly drift: Checks["drift"];
}

/** Runs the bundle's code, so the release must be trusted, and have survived in another process. */
export function loadRelease(
  { id, by, release, origin }: StoredRelease,
  { bundle, checks }: ReleaseFiles,
): LoadedRelease {
  const lender = new Lender(requireIntact(release.bundle, bundle));
  const { drift } = parseJson(CHECKS, Buffer.from(requireIntact(release.checks, checks)).toString(), "its checks");
  return { id, by, release, origin, bundle, checks, lender, score: release.score, drift };
}

/** Equal for models of which one can carry on from the other. */
export const describeStates = ({ lender }: LoadedRelease): string =>
  statesOf(lender.manifest)
    .map(({ name, dtype, dims }) => `${name} (${dtype} ${dims.join("×")})`)
    .join(", ");

export function requireSameStates(running: LoadedRelease, next: LoadedRelease): void {
  const [ours, theirs] = [running, next].map(describeStates);
  if (ours !== theirs)
    throw new PretickError(`it cannot carry on from the running model: its state is ${theirs}, not ${ours || "none"}`);
}
