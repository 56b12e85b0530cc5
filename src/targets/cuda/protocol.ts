// What the host and the GPU agree on. Both are compiled with this text.
import { roundUp } from "../../base/lists.ts";
import { WARPS_PER_BLOCK } from "../../base/machine.ts";
import type { ByteRange, DeviceLayout } from "../../kernels/ir.ts";

/** The GPU copies in pieces of this many bytes. Each tensor starts on such a boundary, and is padded to the next. */
export const PIECE = 16;

export const WAIT_SECONDS = 10;
/** A resident kernel fills the GPU, so it leaves when nothing has come for this long. The next call brings it back. */
const IDLE_SECONDS = 1;

export const SERVE = "serve_requests";

export interface StagedRange extends ByteRange {
  /** Its offset in the pinned memory that both sides can reach. */
  readonly staged: number;
}

/** Lays ranges out one after another, each as far into a piece as it is in memory. */
export function staged(ranges: readonly ByteRange[]): { ranges: StagedRange[]; bytes: number } {
  let end = 0;
  const placed = ranges
    .filter(({ bytes }) => bytes > 0)
    .map((range) => {
      const start = end + (range.offset % PIECE);
      end = roundUp(start + range.bytes, PIECE);
      return { ...range, staged: start };
    });
  return { ranges: placed, bytes: end };
}

/**
 * A request is one word, so that one read across the bus brings all of it: a number that differs from the last one's, the
 * entry, and the address of its memory, which the driver aligns to 256 bytes. The answer has that number and a status.
 */
export const protocolFor = ({ transfers, resident }: DeviceLayout): string => `#define WARPS ${WARPS_PER_BLOCK}
#define THREADS (32 * WARPS)
#define LEAVE ${transfers.length}
#define WAIT_NS ${WAIT_SECONDS * 1e9}ull
#define IDLE_NS ${resident ? IDLE_SECONDS * 1e9 : 0}ull
#define REQUEST(number, entry, memory) ((uint64_t)(memory) << 7 | (entry) << 8 | (number))
#define ANSWER(number, status) ((uint64_t)(uint32_t)(status) << 32 | (number))
#define NUMBER_OF(word) ((uint32_t)(word) & 255)
#define ENTRY_OF(request) ((int)((request) >> 8) & 127)
#define MEMORY_OF(request) ((char *)((request) >> 15 << 8))
#define STATUS_OF(answer) ((int32_t)((answer) >> 32))
// Each side writes cache lines of its own. The staged ranges follow.
struct mailbox { volatile uint64_t request, unused[15], answer, last_to_leave, unused_too[14]; };`;
