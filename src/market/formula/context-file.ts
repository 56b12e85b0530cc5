// The file that the feature `context` searches: past states of some features, each with the return that followed.
import { z } from "zod";

/** Each row searches them all, so their number bounds its time. */
export const MAX_STATES = 1024;

export const CONTEXT_FILE = z
  .strictObject({
    /** Version 1 has no such field, and no `define`. */
    version: z.literal(2).optional(),
    define: z.array(z.string()).default([]),
    features: z.array(z.string()).min(1),
    /** The second, since 1970, by which every outcome was known. */
    asOf: z.int(),
    /** The features' values, and then the return that followed. */
    states: z.array(z.array(z.number())).min(1).max(MAX_STATES),
  })
  .refine(({ features, states }) => states.every((state) => state.length === features.length + 1), {
    error: "each state must hold a value for each feature, and then its outcome",
  });

export type ContextFile = z.output<typeof CONTEXT_FILE>;
