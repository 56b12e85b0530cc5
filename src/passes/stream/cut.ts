// Cuts a graph into what can be computed sooner and what must wait.
import { unique } from "../../base/lists.ts";
import { baseOf, type Node, type NodeOf, topological } from "../../graph/node.ts";
import type { Ops } from "../../graph/ops.ts";
import { sliceToDemand } from "../slice.ts";
import { graphFor, type Taint } from "./taint.ts";

/** A value that one routine computes, and the input by which a later one reads it. */
export interface Handover {
  readonly input: NodeOf<"input">;
  readonly value: Node;
}

export interface Cut {
  readonly sooner: readonly Handover[];
  /** The outputs, in terms of those inputs. */
  readonly later: readonly Node[];
}

/** Makes inputs of the nodes that are not late, but that late ones read. */
export function cutBefore(outputs: readonly Node[], late: Taint, ops: Ops): Cut {
  const operands = topological(outputs, (node) => !late.has(node)).flatMap(({ inputs }) => inputs);
  const early = unique([...operands, ...outputs].map(baseOf)).filter(
    (node) => !late.has(node) && !node.known && node.op !== "input",
  );
  const sooner = early.map((value) => ({ input: ops.input("prepared", value.dtype, value.shape), value }));
  return { sooner, later: ops.substitute(outputs, new Map(sooner.map(({ input, value }) => [value, input]))) };
}

/** The same for a graph that has just been split, which leaves rows that nothing reads. */
export const cutSplit = (outputs: readonly Node[], late: Taint, ops: Ops): Cut =>
  cutBefore(sliceToDemand(graphFor(outputs)).outputs, late, ops);

/** The reverse: `outputs` with those values in place of their inputs. */
export const joined = (outputs: readonly Node[], handovers: readonly Handover[], ops: Ops): Node[] =>
  ops.substitute(outputs, new Map(handovers.map(({ input, value }) => [input, value])));
