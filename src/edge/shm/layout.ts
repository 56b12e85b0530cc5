// The format of a ring's file: a header, names, and a lane of records for each writing thread. include/pretick_ring.h and
// python/pretick/_ring_file.py follow it. Offsets are in bytes, and numbers are little-endian.

export const MAGIC = "PTKRING\0";
export const RING_VERSION = 1;
export const RING_KINDS = { signals: 1, events: 2 } as const;
export type RingKind = keyof typeof RING_KINDS;

/** After the magic, each is a uint32. The names follow, each ending in a 0, in `namesBytes`: a multiple of `HEADER_BYTES`. */
export const HEADER = {
  version: 8,
  kind: 12,
  lanes: 16,
  capacity: 20,
  names: 24,
  namesBytes: 28,
  stopped: 32,
  /** A node adds 1 to ask the sender of events for snapshots. */
  requests: 64,
} as const;
export const HEADER_BYTES = 128;

/** A lane starts with the uint64 number of its last record, which only says where to begin reading. */
export const LANE_HEAD_BYTES = 128;
export const RECORD_BYTES = 64;
export const CAPACITY = { least: 16, most: 1 << 22 } as const;

/**
 * Records are numbered from 1, and record n lies at (n - 1) % capacity. Its uint32 `stamp` is 2n - 1 while it is
 * written, and then 2n. A reader's copy is whole if the stamp was 2n both before and after it.
 */
export const RECORD = { stamp: 0, symbol: 4, number: 8 } as const;
export const SIGNAL = { sequence: 16, time: 24, score: 32, pipeline: 40, side: 44, status: 45, release: 48 } as const;
export const RELEASE_BYTES = 16;
/** `begins` is 1 for the first event of a message. */
export const SENT_EVENT = { begins: 16, event: 32 } as const;
/** As an int32. */
export const EVERY_SYMBOL = -1;

export const laneBytes = (capacity: number): number => LANE_HEAD_BYTES + RECORD_BYTES * capacity;
