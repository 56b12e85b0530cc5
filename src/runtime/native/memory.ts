import { markAsUntransferable } from "node:worker_threads";
import koffi from "koffi";
import { roundUp } from "../../base/lists.ts";
import { ALIGNMENT } from "../../base/machine.ts";
import type { Block } from "../executable.ts";

/** Zeroed memory that stays at `address` for as long as `bytes` is reachable. */
export interface NativeBlock extends Block {
  readonly address: bigint;
}

const HUGE_PAGE = 2 << 20;
const MADV_HUGEPAGE = 14;

/** From about this size, small pages land unevenly on the sets of the L2 cache, and weights that fit evict each other. */
const HUGE_PAGES_FROM = 256 << 10;

const madvise =
  process.platform === "linux" ? koffi.load(null).func("int madvise(void *start, size_t length, int advice)") : null;

/** From this size, a session's tensors outrun the table of small pages. Smaller ones would waste most of a huge page. */
const HUGE_SESSIONS_FROM = 2 * HUGE_PAGE;

function allocate(Kind: new (bytes: number) => ArrayBufferLike, byteLength: number, hugeFrom: number): NativeBlock {
  const huge = madvise !== null && byteLength >= hugeFrom;
  const alignment = huge ? HUGE_PAGE : ALIGNMENT;
  const reserved = roundUp(byteLength, alignment);
  const buffer = new Kind(reserved + alignment);
  const start = koffi.address(new Uint8Array(buffer));
  const padding = (alignment - Number(start % BigInt(alignment))) % alignment;
  const address = start + BigInt(padding);
  // Only advice, and only heeded for pages that nothing has touched yet.
  if (huge) madvise(address, reserved, MADV_HUGEPAGE);
  return { bytes: new Uint8Array(buffer, padding, byteLength), address };
}

/** Users hold views of this memory, so it is shared: a shared buffer cannot be transferred away from under C. */
export const allocateSession = (byteLength: number): NativeBlock =>
  allocate(SharedArrayBuffer, byteLength, HUGE_SESSIONS_FROM);

/**
 * Up to about this size, the C library hands out memory that it has used before, and small pages come from those that the
 * kernel has at hand. A virtual machine must fetch a huge page from its host, at five times the cost.
 */
const HUGE_TABLES_FROM = 32 << 20;

/** For what is written once. */
export const allocateTable = (byteLength: number): Uint8Array =>
  allocate(ArrayBuffer, byteLength, HUGE_TABLES_FROM).bytes;

const PAGE = 4096;
/** An odd number of cache lines, and about what a pipeline's state takes. */
const STAGGER = 19 * 64;
let stagger = 0;

/** For a pipeline. It copies much in and out, which is slow with a shared buffer, and touches few of its pages. */
export function allocateSparse(byteLength: number): NativeBlock {
  // Large blocks all start alike within a page, so the states of many pipelines would meet in the same cache sets.
  const skipped = stagger;
  stagger = (stagger + STAGGER) % PAGE;
  const { bytes, address } = allocate(ArrayBuffer, skipped + byteLength, Infinity);
  markAsUntransferable(bytes.buffer);
  return { bytes: bytes.subarray(skipped), address: address + BigInt(skipped) };
}

const MADV_DONTNEED = 4;
/** Of the small pages that Linux uses on any processor. */
const LARGEST_PAGE = 1 << 16;

/** Gives the pages of a sparse block back at once, since a collection may be far off. They read as zeros afterwards. */
export function discardSparse(address: number, byteLength: number): void {
  const [start, end] = [roundUp(address, LARGEST_PAGE), address + byteLength];
  if (end - start >= LARGEST_PAGE) madvise?.(BigInt(start), end - start - (end % LARGEST_PAGE), MADV_DONTNEED);
}

const [M_TRIM_THRESHOLD, M_MMAP_THRESHOLD] = [-1, -3];

/**
 * For a process that makes and drops many sparse blocks. Once glibc has freed one, it takes the next ones from its heap
 * and writes their zeros, which makes all their pages resident. Fixed thresholds have it map each block afresh.
 */
export function keepSparseBlocksMapped(): void {
  let mallopt: (parameter: number, value: number) => number;
  try {
    mallopt = koffi.load(null).func("int mallopt(int parameter, int value)");
  } catch {
    // The C libraries that lack it always map large blocks.
    return;
  }
  mallopt(M_MMAP_THRESHOLD, 512 << 10);
  mallopt(M_TRIM_THRESHOLD, 16 << 20);
}

/** Nobody else sees the copy, so an ordinary buffer is safe, and the garbage collector knows what it weighs. */
export function placeWeights(weights: Uint8Array, byteLength = weights.length): NativeBlock {
  const block = allocate(ArrayBuffer, byteLength, HUGE_PAGES_FROM);
  block.bytes.set(weights);
  return block;
}
