// The files that decide a pipeline's features: its plugins, what they import, and its context snapshots.
import { readFileSync } from "node:fs";
import { relative } from "node:path";
import { unique } from "../../base/lists.ts";
import type { Formulas } from "../../market/formula/formulas.ts";
import { longestWarmUp } from "../../market/formula/graph.ts";
import type { PipelineSource } from "../../market/pipeline/load.ts";
import { reading } from "../../runtime/files.ts";
import { archiveOf, type FormulaFiles } from "./archive.ts";
import { describeInstruments, releasedKeysOf } from "./keys.ts";
import { fileRef, hashOf, type NamedFile, type ReleaseFormulas } from "./release.ts";

export interface PackedFormulas {
  readonly formulas: ReleaseFormulas;
  readonly archive?: Uint8Array;
}

export const namedFiles = ({ modules, contexts }: FormulaFiles, folder: string): NamedFile[] =>
  unique([...modules, ...contexts]).map((path) => ({
    name: relative(folder, path),
    hash: hashOf(reading(path, () => readFileSync(path))),
  }));

export function describeFormulas(source: PipelineSource, read: Formulas, found: FormulaFiles): PackedFormulas {
  const { warmUps } = read.graph.joined(read.features.map(({ node }) => node));
  const packed = found.named.size > 0 ? archiveOf(found) : undefined;
  const formulas: ReleaseFormulas = {
    keys: releasedKeysOf(source.written),
    instruments: describeInstruments(source.config),
    files: namedFiles(found, source.folder),
    archive: packed && { ...fileRef(packed.bytes), entries: packed.entries },
    warmUpMillis: longestWarmUp(warmUps).nanos / 1e6,
  };
  return { formulas, archive: packed?.bytes };
}

/** The name of the first file that differs. Only contents count, since machines may keep them in other places. */
export function differingFile(ours: readonly NamedFile[], theirs: readonly NamedFile[]): string | undefined {
  return (ours.find(({ hash }, i) => hash !== theirs[i]?.hash) ?? theirs[ours.length])?.name;
}
