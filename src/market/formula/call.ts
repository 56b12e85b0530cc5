// What the definition of a built-in function is given.
import type { Node } from "../../graph/node.ts";
import type { Ops } from "../../graph/ops.ts";
import type { FeatureGraph, Window } from "./graph.ts";

/** A call such as `zscore(ofi(1s), 30s)`. Each method that reads an argument takes the next one. */
export interface FormulaCall {
  readonly graph: FeatureGraph;
  readonly ops: Ops;
  /** The instrument that it reads. */
  readonly instrument: number;
  hasArgument(): boolean;
  formula(): Node;
  /** A formula whose past is kept, so it may not read the future. */
  series(): Node;
  window(): Window;
  /** In nanoseconds. */
  duration(): number;
  count(): number;
  number(): number;
  text(): string;
  /** Fails, and points at the last argument that was read. */
  refuse(reason: string): never;
}

export type FormulaFunction = (call: FormulaCall) => Node;
export type FormulaFunctions = Readonly<Record<string, FormulaFunction>>;
