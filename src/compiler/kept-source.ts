// A quantized model has no file but its bundle. So that keeps the model's C, from which a library can be written.
import { crc32, gunzipSync, gzipSync } from "node:zlib";
import { PretickError } from "../base/errors.ts";
import type { InstructionSet } from "../base/machine.ts";
import { decodeBundle } from "../runtime/bundle.ts";
import { artifactsFor } from "../runtime/choose.ts";
import { hostInstructionSets } from "../runtime/host.ts";
import type { CSource } from "../targets/c/print.ts";
import type { Translation } from "./translate.ts";

/** For an artifact's `source`. It is text, so that a release which does not know the field still copies it whole. */
export const packSource = ({ sources, flags }: CSource): string =>
  gzipSync(JSON.stringify({ sources, flags })).toString("base64");

/** A bundle's C: for `target`, or else for the best of its targets that runs here, or else for its first. */
export function keptTranslation(bundle: Uint8Array, target?: InstructionSet): Translation {
  const all = artifactsFor(decodeBundle(bundle, crc32), target);
  const kept = all.filter(({ source }) => source !== undefined);
  const here: readonly InstructionSet[] = hostInstructionSets();
  const runsHere = kept.filter(({ manifest }) => here.includes(manifest.machine.instructionSet));
  const { source, manifest, weights } = runsHere.at(0) ?? kept.at(0) ?? all[0];
  if (source === undefined)
    throw new PretickError(
      "a C library needs the original model, or a bundle that `quantize` saved for a CPU: this bundle holds no C",
    );
  const text: CSource = JSON.parse(gunzipSync(Buffer.from(source, "base64")).toString());
  return { sources: text.sources, flags: text.flags, manifest, weights };
}
