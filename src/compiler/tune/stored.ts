// Reads the tunings that a bundle keeps.
import { crc32 } from "node:zlib";
import { PretickError } from "../../base/errors.ts";
import type { Machine } from "../../base/machine.ts";
import { type Artifact, decodeBundle, isBundle } from "../../runtime/bundle.ts";
import { readSource } from "../../runtime/files.ts";
import type { Tuning } from "../../runtime/manifest.ts";

/** The usual choices depend on the sizes of the caches, so a tuning holds only together with its machine. */
export interface TunedTarget {
  readonly machine: Machine;
  readonly tuning: Tuning;
}

export const tunedTargetOf = ({ manifest: { machine, tuning } }: Artifact): TunedTarget | undefined =>
  tuning && { machine, tuning };

export function tuningsIn(path: string): TunedTarget[] {
  const { bytes } = readSource(path);
  if (!isBundle(bytes))
    throw new PretickError(`option tune takes the path of a tuned bundle, and ${path} is no bundle`);
  const tuned = decodeBundle(bytes, crc32).flatMap((artifact) => tunedTargetOf(artifact) ?? []);
  if (tuned.length === 0) throw new PretickError(`${path} was built without tuning`);
  if (tuned.some(({ tuning }) => tuning.format !== 1))
    throw new PretickError(`${path} was tuned by a later Pretick: upgrade this one, or tune again`);
  return tuned;
}
