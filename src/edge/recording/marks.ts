// What a node did between a symbol's events, as far as its answers depend on it.
import { z } from "zod";
import type { RecordingStart } from "../../market/feeds/node-recording/format.ts";

const BYTES = z.string().transform((text): Uint8Array => Buffer.from(text, "base64"));
/** How many of the symbol's events had been taken whole, and how many rows the serving features had made. */
const PLACE = z.object({ events: z.int().nonnegative(), rows: z.int().nonnegative() });

/** Features go by the numbers that the run gave them, as do swaps. */
export const MARK = z.discriminatedUnion("kind", [
  /** From here on the symbol runs these features. Those that are new come with their state. */
  PLACE.extend({
    kind: z.literal("keep"),
    features: z.array(z.object({ number: z.int(), identity: z.string().optional(), state: BYTES.optional() })),
  }),
  /** From here on these answer, with that swap's model. One that remembers rows comes with its snapshot. */
  PLACE.extend({
    kind: z.literal("serve"),
    features: z.int(),
    swap: z.int(),
    coalesces: z.boolean(),
    snapshot: BYTES.optional(),
  }),
  /** Under coalescing, the last row is answered. */
  PLACE.extend({ kind: z.literal("answer") }),
]);
export type RecordingMark = z.infer<typeof MARK>;

export interface PostedStart {
  readonly time: bigint;
  readonly start: RecordingStart;
  /** Events that bring empty books to where the symbol's are. */
  readonly books: Uint8Array;
}
