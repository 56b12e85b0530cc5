import { PretickError } from "../../base/errors.ts";
import { isNative } from "../../base/machine.ts";
import { bestArtifact } from "../../runtime/load.ts";
import type { Manifest } from "../../runtime/manifest.ts";
import { Model } from "../../runtime/model.ts";
import { NativeExecutable } from "../../runtime/native/executable.ts";

export interface NativeModel {
  readonly model: Model;
  readonly manifest: Manifest;
}

export function loadNative(bundle: Uint8Array): NativeModel {
  const artifact = bestArtifact(bundle);
  const { manifest } = artifact;
  if (!isNative(manifest.machine.instructionSet))
    throw new PretickError("a node runs native code, and this model has none for this machine");
  return { model: new Model(new NativeExecutable(artifact)), manifest };
}

/** The inputs that carry state from tick to tick, sorted by name. */
export const statesOf = ({ stream }: Manifest) =>
  (stream?.inputs ?? []).filter(({ role }) => role.kind === "state").sort((a, b) => (a.name < b.name ? -1 : 1));
