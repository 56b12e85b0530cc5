import { ALIGNMENT } from "../../base/machine.ts";

// A module imports its memory and the functions of `REALS`. It exports the entries of the manifest, each with the type
// `(memory: i32) -> i32`: the weights always lie at one address, so that the code holds theirs as constants.
export const MEMORY_IMPORT = { module: "pretick", name: "memory" } as const;
export const REALS_IMPORT = "reals";
/**
 * Only a program with an `external` step imports this. It is `(first: i32, second: i32, third: i32) -> i32`, and gets
 * the low halves of the step's three words.
 */
export const EXTERNAL_IMPORT = { module: "pretick", name: "external" } as const;

/** Past 0, so that no address is null. */
export const WEIGHTS_ADDRESS = ALIGNMENT;

/** An export that takes nothing and touches no memory. It makes the engine optimize every function. */
export const HEAT = "pretick_heat";
