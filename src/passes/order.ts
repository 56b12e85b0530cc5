// The list of passes, and the order in which they run.
import { PretickError } from "../base/errors.ts";
import type { Machine } from "../base/machine.ts";
import type { Graph } from "../graph/node.ts";
import { fuseAttention } from "./attention.ts";
import { speedUpConvolutions } from "./fast-convolution.ts";
import { foldConstants } from "./fold-constants.ts";
import { foldLinearMaps } from "./fold-linear.ts";
import { hoistInputProducts } from "./hoist.ts";
import { interleaveSums } from "./interleave.ts";
import { vectorizeIntegers } from "./precision/integers.ts";
import { rollRecurrences } from "./roll.ts";
import { simplify } from "./simplify.ts";
import { sliceToDemand } from "./slice.ts";
import { STREAM_PASSES } from "./stream/plan.ts";
import { cutForThreads } from "./wavefront.ts";

const GRAPH_PASSES = {
  constants: { run: foldConstants, about: "computes what depends on constants alone" },
  simplify: { run: simplify, about: "drops operations that change nothing, and finds sums of products" },
  roll: { run: rollRecurrences, about: "turns unrolled recurrences back into scans" },
  hoist: { run: hoistInputProducts, about: "takes input products out of recurrences" },
  slice: { run: sliceToDemand, about: "computes only the rows that the outputs need" },
  linear: { run: foldLinearMaps, about: "folds consecutive linear maps and rank-one embeddings" },
  integers: { run: vectorizeIntegers, about: "runs the integer steps of quantized files on vectors" },
  convolution: { run: speedUpConvolutions, about: "shares a quarter of the products of neighbouring results" },
  interleave: {
    run: interleaveSums,
    about: "deals long sums out to partial sums, so that they run fast in a fixed order",
  },
  attention: { run: fuseAttention, about: "computes attention block by block, never storing the score matrix" },
  pipeline: {
    run: (graph, _, threads) => cutForThreads(graph, threads),
    about: "with threads, cuts recurrences into stretches that overlap in time",
  },
} satisfies Record<string, { run: (graph: Graph, machine: Machine, threads: number) => Graph; about: string }>;

type PassName = keyof typeof GRAPH_PASSES;

const STAGES = {
  /** Folding comes after slicing, which makes it see single rows, and before it, since it leaves columns unused. */
  optimize: ["constants", "simplify", "roll", "hoist", "slice", "linear", "integers", "slice", "constants"],
  afterQuantizing: ["slice", "constants", "simplify"],
  /** For a session. A stream computes each row once, and has no neighbours to share with. */
  wholeInputs: ["convolution"],
  /** Settles how each sum is rounded. A stream is planned before it, since it cuts sums at the tick. */
  settleSums: ["constants", "simplify", "slice", "interleave"],
  /** No pass here changes a bit, so a graph and its batch still agree. A stream must have seen the score matrices first. */
  finish: ["constants", "slice", "attention", "pipeline"],
} satisfies Record<string, readonly PassName[]>;

/** Done while kernels are made, but switched off in the same way. */
export const FUSION = "fusion";

export const PASSES: readonly { readonly name: string; readonly about: string }[] = [
  ...Object.entries(GRAPH_PASSES).map(([name, { about }]) => ({ name, about })),
  ...Object.entries(STREAM_PASSES).map(([name, about]) => ({ name, about: `in a stream, ${about}` })),
  { name: FUSION, about: "computes pointwise steps, norms and activations inside the kernels next to them" },
];

export interface PassOptions {
  readonly machine: Machine;
  readonly threads?: number;
  readonly disable?: readonly string[];
  readonly onPass?: (name: string, graph: Graph) => void;
}

export function runPasses(
  stage: keyof typeof STAGES,
  graph: Graph,
  { machine, threads = 1, disable = [], onPass }: PassOptions,
): Graph {
  const names = PASSES.map(({ name }) => name);
  const unknown = disable.find((name) => !names.includes(name));
  if (unknown !== undefined)
    throw new PretickError(`there is no pass "${unknown}" to disable; the passes are ${names.join(", ")}`);
  const order: readonly PassName[] = STAGES[stage];
  return order
    .filter((name) => !disable.includes(name))
    .reduce((before, name) => {
      const after = GRAPH_PASSES[name].run(before, machine, threads);
      onPass?.(name, after);
      return after;
    }, graph);
}

/** All the passes that a session's graph goes through. */
export const optimize = (graph: Graph, options: PassOptions): Graph =>
  (["optimize", "wholeInputs", "settleSums", "finish"] as const).reduce(
    (before, stage) => runPasses(stage, before, options),
    graph,
  );
