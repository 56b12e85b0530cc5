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

function aligned(buffer: ArrayBufferLike, byteLength: number, alignment: number): NativeBlock {
  const start = koffi.address(new Uint8Array(buffer));
  const padding = (alignment - Number(start % BigInt(alignment))) % alignment;
  return { bytes: new Uint8Array(buffer, padding, byteLength), address: start + BigInt(padding) };
}

/** Users hold views of this memory, so it is shared: a shared buffer cannot be transferred away from under C. */
export function allocateSession(byteLength: number): NativeBlock {
  return aligned(new SharedArrayBuffer(byteLength + ALIGNMENT), byteLength, ALIGNMENT);
}

/** Nobody else sees the copy, so an ordinary buffer is safe, and the garbage collector knows what it weighs. */
export function placeWeights(weights: Uint8Array, byteLength = weights.length): NativeBlock {
  const huge = madvise !== null && byteLength >= HUGE_PAGES_FROM;
  const alignment = huge ? HUGE_PAGE : ALIGNMENT;
  const reserved = roundUp(byteLength, alignment);
  const block = aligned(new ArrayBuffer(reserved + alignment), byteLength, alignment);
  // Only advice, and only heeded for pages that nothing has touched yet.
  if (huge) madvise(block.address, reserved, MADV_HUGEPAGE);
  block.bytes.set(weights);
  return block;
}
