import { z } from "zod";
import type { Instant } from "../../market/market.ts";
import { STATUSES, type Status } from "../../runtime/pipeline-manifest.ts";

export interface DigestedAnswer extends Instant {
  readonly sequence: number;
  readonly status: Status;
  readonly score: number;
  readonly side: number;
}

/** An entry of the node's record. Each stretch is a symbol's place, its first tick, the tick after its last, and its digest. */
export const DIGESTS = z.object({
  stretches: z.array(z.tuple([z.int().nonnegative(), z.int().nonnegative(), z.int().positive(), z.string()])),
});
export type DigestedStretch = z.infer<typeof DIGESTS>["stretches"][number];

const FLOAT = new Float64Array(1);
const HALVES = new Int32Array(FLOAT.buffer);
const hex = (word: number): string => (word >>> 0).toString(16).padStart(8, "0");

/**
 * 64 bits of consecutive answers of one release. Each step is one to one, so a single changed number always shows. It
 * guards against accidents, and not against someone who rewrites the record.
 */
export class AnswerDigest {
  readonly from: number;
  readonly release: string | undefined;
  until: number;
  #low = 0x243f6a88;
  #high = 0x13198a2e;

  constructor(from: number, release: string | undefined) {
    this.from = from;
    this.until = from;
    this.release = release;
    for (const byte of Buffer.from(release ?? "")) this.#mix(byte);
  }

  get text(): string {
    return hex(this.#high) + hex(this.#low);
  }

  add({ sequence, seconds, nanos, status, score, side }: DigestedAnswer): void {
    this.#mix(sequence | 0);
    this.#mix(seconds | 0);
    this.#mix(nanos | 0);
    this.#mix(4 * STATUSES.indexOf(status) + side + 1);
    // JavaScript does not keep the bits of a NaN.
    FLOAT[0] = Number.isNaN(score) ? Infinity : score;
    this.#mix(HALVES[0]);
    this.#mix(HALVES[1]);
    this.until = sequence + 1;
  }

  #mix(word: number): void {
    const low = Math.imul(this.#low ^ word, 0x9e3779b1);
    const high = Math.imul(this.#high + (low ^ (low >>> 15)), 0x85ebca6b);
    this.#low = high ^ (high >>> 13);
    this.#high = low;
  }
}
