import { crc32 } from "../base/checksum.ts";
import { PretickError } from "../base/errors.ts";
import { roundUp } from "../base/lists.ts";
import { ALIGNMENT, INSTRUCTION_SETS, isGpu } from "../base/machine.ts";
import type { Manifest } from "./manifest.ts";
import type { PipelineManifest } from "./pipeline-manifest.ts";

/** A model or a pipeline, built for one target. */
export interface Artifact<Description = Manifest> {
  /** The system and the architecture as Node names them, such as "linux-x64", or "any" for WebAssembly. */
  readonly platform: string;
  /** The CPU features that the code uses, as Linux names them. */
  readonly needs: readonly string[];
  readonly manifest: Description;
  /** A shared library, or a WebAssembly module. */
  readonly code: Uint8Array;
  readonly weights: Uint8Array;
  /** The C that a quantized model's code was built from, packed. */
  readonly source?: string;
}

export const withoutSource = ({ source: _, ...built }: Artifact): Artifact => built;

/** What any artifact's manifest says. */
export type Targeted = Pick<Manifest, "machine">;

/** Which of a model's inputs takes a pipeline's row, and which elements of which output make its score. */
export interface PipelineScore {
  readonly input: string;
  readonly output: string;
  readonly index: number;
  readonly minus?: number;
  readonly threshold: number;
}

export interface BundledPipeline<Target = Artifact<PipelineManifest>> {
  readonly name: string;
  /** The pipeline's file, as it was written and checked. */
  readonly file: unknown;
  /** The context files that are compiled into it, with the second at which each ends. */
  readonly contexts: readonly { readonly file: string; readonly asOf: number }[];
  readonly score?: PipelineScore;
  readonly targets: readonly Target[];
}

export interface BundleContents {
  /** Builds of the model. A pipeline may have none. */
  readonly targets: readonly Artifact[];
  readonly pipeline?: BundledPipeline;
}

/** Stands in for the portable CRC-32, which is slow, where the system has a fast one. */
type Checksum = (bytes: Uint8Array) => number;

type Span = readonly [offset: number, length: number];

type Stored<Description> = Omit<Artifact<Description>, "code" | "weights"> & {
  readonly code: Span;
  readonly weights: Span;
};

/** Targets are best first: a loader takes the first that it can run. */
interface Index {
  readonly targets: readonly Stored<Manifest>[];
  readonly pipeline?: BundledPipeline<Stored<PipelineManifest>>;
}

/**
 * Format 1, little-endian: "PTKB", the format, a CRC-32 of all that follows, the index's length (all uint32), the index
 * as JSON, then code and weights. Spans count from the first multiple of 64 after the index. Format 2 is the same
 * with a pipeline in its index, and format 3 with code for a GPU. Any other bundle stays in format 1, which every release reads.
 *
 * The format covers the manifest and the entry points too. Readers ignore fields that they do not know, so a change
 * that an older reader must not ignore needs a new number.
 */
const FORMATS = { model: 1, pipeline: 2, gpu: 3 };
const MAGIC = 0x424b5450;
const FIELDS = { magic: 0, format: 4, checksum: 8, indexLength: 12, index: 16 };

const formatOf = ({ targets, pipeline }: Index): number =>
  pipeline ? FORMATS.pipeline : targets.some(({ manifest }) => isGpu(manifest.machine)) ? FORMATS.gpu : FORMATS.model;

const viewOf = (bytes: Uint8Array): DataView => new DataView(bytes.buffer, bytes.byteOffset, bytes.length);
const rankOf = ({ manifest }: Artifact<Targeted>): number =>
  Object.keys(INSTRUCTION_SETS).indexOf(manifest.machine.instructionSet);

function sameBytes(a: Uint8Array, b: Uint8Array): boolean {
  if (a.length !== b.length) return false;
  for (let i = 0; i < a.length; i++) if (a[i] !== b[i]) return false;
  return true;
}

export const isBundle = (bytes: Uint8Array): boolean =>
  bytes.length >= FIELDS.format && viewOf(bytes).getUint32(FIELDS.magic, true) === MAGIC;

export const isPipelineBundle = (bytes: Uint8Array): boolean =>
  isBundle(bytes) && bytes.length >= FIELDS.index && viewOf(bytes).getUint32(FIELDS.format, true) === FORMATS.pipeline;

/** The artifacts are builds of one model, in any order. Equal code and equal weights are stored once. */
export function encodeBundle(
  artifacts: readonly Artifact[],
  checksum: Checksum = crc32,
  pipeline?: BundledPipeline,
): Uint8Array {
  const stored: { readonly blob: Uint8Array; readonly offset: number }[] = [];
  let end = 0;
  const store = (blob: Uint8Array): Span => {
    const equal = stored.find((other) => sameBytes(other.blob, blob));
    if (equal) return [equal.offset, blob.length];
    const offset = roundUp(end, ALIGNMENT);
    stored.push({ blob, offset });
    end = offset + blob.length;
    return [offset, blob.length];
  };
  const storeAll = <Description extends Targeted>(all: readonly Artifact<Description>[]): Stored<Description>[] =>
    all
      .toSorted((a, b) => rankOf(a) - rankOf(b))
      .map((artifact) => ({ ...artifact, code: store(artifact.code), weights: store(artifact.weights) }));
  const listed: Index = {
    targets: storeAll(artifacts),
    pipeline: pipeline && { ...pipeline, targets: storeAll(pipeline.targets) },
  };
  const index = new TextEncoder().encode(JSON.stringify(listed));

  const start = roundUp(FIELDS.index + index.length, ALIGNMENT);
  const bytes = new Uint8Array(start + end);
  bytes.set(index, FIELDS.index);
  for (const { blob, offset } of stored) bytes.set(blob, start + offset);
  const view = viewOf(bytes);
  view.setUint32(FIELDS.magic, MAGIC, true);
  view.setUint32(FIELDS.format, formatOf(listed), true);
  view.setUint32(FIELDS.indexLength, index.length, true);
  view.setUint32(FIELDS.checksum, checksum(bytes.subarray(FIELDS.indexLength)), true);
  return bytes;
}

/** Artifacts come best first. Their code and weights are views of `bytes`. */
export function readBundle(bytes: Uint8Array, checksum: Checksum = crc32): BundleContents {
  if (!isBundle(bytes)) throw new PretickError("this is not a bundle: make one with `pretick build` or model.save()");
  const damaged = (): PretickError => new PretickError("this bundle is damaged or cut short");
  if (bytes.length < FIELDS.index) throw damaged();
  const word = (offset: number): number => viewOf(bytes).getUint32(offset, true);
  const format = word(FIELDS.format);
  if (format > FORMATS.gpu)
    throw new PretickError(
      `this bundle has format ${format}, and this Pretick reads up to format ${FORMATS.gpu}: upgrade it`,
    );
  if (word(FIELDS.checksum) !== checksum(bytes.subarray(FIELDS.indexLength))) throw damaged();

  const indexEnd = FIELDS.index + word(FIELDS.indexLength);
  const blobs = bytes.subarray(roundUp(indexEnd, ALIGNMENT));
  const blobAt = ([offset, length]: Span): Uint8Array => {
    if (offset + length > blobs.length) throw damaged();
    return blobs.subarray(offset, offset + length);
  };
  const fetchAll = <Description>(all: readonly Stored<Description>[]): Artifact<Description>[] =>
    all.map((target) => ({ ...target, code: blobAt(target.code), weights: blobAt(target.weights) }));
  try {
    const { targets, pipeline }: Index = JSON.parse(new TextDecoder().decode(bytes.subarray(FIELDS.index, indexEnd)));
    if (format !== formatOf({ targets, pipeline })) throw damaged();
    return { targets: fetchAll(targets), pipeline: pipeline && { ...pipeline, targets: fetchAll(pipeline.targets) } };
  } catch {
    throw damaged();
  }
}

/** The builds in a model's bundle. */
export function decodeBundle(bytes: Uint8Array, checksum: Checksum = crc32): readonly Artifact[] {
  const { targets, pipeline } = readBundle(bytes, checksum);
  if (pipeline)
    throw new PretickError(
      'this bundle holds a pipeline, not a model: open it with loadPipeline() of "pretick/market"',
    );
  return targets;
}
