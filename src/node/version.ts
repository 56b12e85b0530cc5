import { PretickError } from "../base/errors.ts";
import { parseJson } from "../base/json-file.ts";
import { Lender, statesOf } from "./hot/loan.ts";
import { CHECKS, type Checks, type ReleaseFiles, requireIntact, type Vouched } from "./release/release.ts";
import type { Servable } from "./runner.ts";

/** A release that is loaded. */
export interface Version extends Vouched, ReleaseFiles, Servable {
  readonly drift: Checks["drift"];
}

/** Runs the bundle's code, so the release must be trusted, and have survived in another process. */
export function loadVersion({ id, by, release }: Vouched, { bundle, checks }: ReleaseFiles): Version {
  const lender = new Lender(requireIntact(release.bundle, bundle));
  const { drift } = parseJson(CHECKS, Buffer.from(requireIntact(release.checks, checks)).toString(), "its checks");
  return { id, by, release, bundle, checks, lender, score: release.score, drift };
}

export function requireSameStates(running: Version, next: Version): void {
  const [ours, theirs] = [running, next].map(({ lender }) =>
    statesOf(lender.manifest)
      .map(({ name, dtype, dims }) => `${name} (${dtype} ${dims.join("×")})`)
      .join(", "),
  );
  if (ours !== theirs)
    throw new PretickError(`it cannot carry on from the running model: its state is ${theirs}, not ${ours || "none"}`);
}
