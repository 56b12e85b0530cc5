import { createHash } from "node:crypto";
import { z } from "zod";
import { PretickError } from "../../base/errors.ts";
import { FEATURE_NAMES, SCORE, STATE_POLICY } from "../../market/pipeline/config.ts";
import { DRIFT_REFERENCE } from "../drift/index.ts";

export const MAX_FILE_BYTES = 1 << 30;

/** Safe as a folder's name and as part of a subject on the broker. */
export const NAME = z.string().regex(/^\w[\w-]{0,63}$/, "expected up to 64 letters, digits, - and _");
export const HASH = z.string().regex(/^[0-9a-f]{64}$/);
export const FILE = z.object({ hash: HASH, size: z.int().min(0).max(MAX_FILE_BYTES) });
export type FileRef = z.infer<typeof FILE>;

export const NAMED_FILE = z.object({ name: z.string(), hash: HASH });
export type NamedFile = z.infer<typeof NAMED_FILE>;

export const hashOf = (content: Uint8Array | string): string => createHash("sha256").update(content).digest("hex");
export const fileRef = (bytes: Uint8Array): FileRef => ({ hash: hashOf(bytes), size: bytes.length });
/** The start of a hash, for display. */
export const shortId = (id: string): string => id.slice(0, 12);

export function requireIntact(file: FileRef, bytes: Uint8Array): Uint8Array {
  if (hashOf(bytes) !== file.hash)
    throw new PretickError(`the file ${shortId(file.hash)} is damaged: its hash is wrong`);
  return bytes;
}

/** How a release computes its features, in place of the node's own file. */
const FORMULAS = z.object({
  /** Keys of the pipeline's file, as they were written. */
  keys: z.record(z.string(), z.unknown()),
  /** Those that they were written for. */
  instruments: z.array(z.string()),
  /** The plugins, their imports and the context snapshots. */
  files: z.array(NAMED_FILE),
  /** A zip file of those, and where it has each that the keys name. */
  archive: FILE.extend({ entries: z.record(z.string(), z.string()) }).optional(),
  /** How long the slowest feature takes to warm up, as far as that is a time. */
  warmUpMillis: z.number().nonnegative(),
});
export type ReleaseFormulas = z.infer<typeof FORMULAS>;

/** Features, a model and a threshold, and all that a node needs to check and run them. Its id is the hash of its JSON. */
export const RELEASE = z.object({
  format: z.literal([1, 2], "this Pretick reads releases of formats 1 and 2: upgrade it"),
  pipeline: NAME,
  /** Grows with each release of a pipeline. 0 for a node's own file. */
  sequence: z.int().nonnegative(),
  note: z.string().max(1000).optional(),
  /** An earlier release, whose files this one brings back. */
  rollbackTo: HASH.optional(),
  features: FEATURE_NAMES,
  /** Format 1 has none, and runs on the node's own features if they have the same names. */
  formulas: FORMULAS.optional(),
  score: SCORE,
  onSwap: STATE_POLICY.optional(),
  bundle: FILE,
  checks: FILE,
  /** Each turns an earlier bundle into this one. */
  deltas: z
    .array(FILE.extend({ base: HASH }))
    .max(8)
    .default([]),
  /** The ONNX file and how it was built, so that a federation can train it. */
  source: FILE.extend({ options: z.record(z.string(), z.unknown()), targets: z.array(z.string()) }).optional(),
});
export type Release = z.infer<typeof RELEASE>;

export const DRIFT_KINDS = ["features", "predictions", "outcomes"] as const;
export type DriftKind = (typeof DRIFT_KINDS)[number];

export const CHECKS = z.object({
  /** Consecutive rows of features, and the score after each; null where there is none. */
  rows: z.array(z.array(z.number())),
  scores: z.array(z.number().nullable()),
  drift: z.partialRecord(z.enum(DRIFT_KINDS), DRIFT_REFERENCE).default({}),
});
export type Checks = z.infer<typeof CHECKS>;

/** A release whose origin has been checked, and who signed it. */
export const VERIFIED = z.object({ id: HASH, by: z.string(), release: RELEASE });
export type Verified = z.infer<typeof VERIFIED>;

/** A node gives its own models the sequence 0, and takes any other only with a signature. */
export const isSigned = ({ release }: Verified): boolean => release.sequence > 0;

export interface ReleaseFiles {
  readonly bundle: Uint8Array;
  readonly checks: Uint8Array;
  readonly archive?: Uint8Array;
}

/** The files that a node needs to run a release. */
export function partsOf({ bundle, checks, formulas }: Release): [name: keyof ReleaseFiles, file: FileRef][] {
  const parts: [keyof ReleaseFiles, FileRef | undefined][] = [
    ["bundle", bundle],
    ["checks", checks],
    ["archive", formulas?.archive],
  ];
  return parts.flatMap(([name, file]) => (file ? [[name, file]] : []));
}
