// Finds what is missing from a recording, in constant memory.
import type { Instant } from "../../data/time.ts";

const LISTED = 5;

export interface RecordingGap {
  readonly from: Instant;
  /** Undefined if it lasts to the end of the file. */
  readonly nanos: number | undefined;
}

const lengthOf = ({ nanos = Infinity }: RecordingGap): number => nanos;

/** Counts gaps of one kind, and keeps the longest few. */
export class Gaps {
  count = 0;
  readonly longest: RecordingGap[] = [];
  #open: Instant | undefined;

  add(gap: RecordingGap): void {
    this.count++;
    const at = this.longest.findLastIndex((kept) => lengthOf(kept) >= lengthOf(gap)) + 1;
    this.longest.splice(at, 0, gap);
    this.longest.splice(LISTED);
  }

  open({ seconds, nanos }: Instant): void {
    this.#open ??= { seconds, nanos };
  }

  /** Without a time, the file has ended. */
  close(at?: Instant): void {
    const from = this.#open;
    if (from) this.add({ from, nanos: at && (at.seconds - from.seconds) * 1e9 + at.nanos - from.nanos });
    this.#open = undefined;
  }
}
