import { formatShape, sizeOf } from "../base/tensor.ts";
import type { Affine } from "./index-map.ts";
import { applyRule, type Graph, type Node, type Rules, topological } from "./node.ts";

function formatAffine({ offset, steps }: Affine): string {
  const terms = steps.flatMap((step, axis) => (step === 0 ? [] : [`${step === 1 ? "" : `${step}·`}i${axis}`]));
  return (offset !== 0 || terms.length === 0 ? [...terms, offset] : terms).join("+");
}

const HEADS: Rules<[], string> = {
  input: ({ name }) => `input ${JSON.stringify(name)}`,
  constant: ({ parameter, value }) => {
    if (parameter !== undefined) return `parameter ${JSON.stringify(parameter)}`;
    return sizeOf(value.dims) <= 4 ? `literal ${value.data.join(" ")}` : "literal";
  },
  view: ({ map }) => `view[${map.coordinates.map(formatAffine).join(", ")}]`,
  merge: ({ groups }) => `merge ${groups.join("+")}`,
  concat: ({ axis }) => `concat along ${axis}`,
  map: ({ fn }) => fn,
  reduce: ({ fn }) => `reduce ${fn}`,
  contract: ({ bytes }) => (bytes ? `contract ${bytes} bytes` : "contract"),
  gather: () => "gather",
  forest: ({ trees }) => `forest of ${trees.length}`,
  sort: ({ descending, start, count }) => `sort ${descending ? "down" : "up"}, ${count} ranks from ${start}`,
  scatter: ({ fn }) => `scatter ${fn}`,
  scan: ({ length, states, sequences }) => `scan of ${length} steps, ${states} states, ${sequences} sequences`,
  result: ({ index }) => `result ${index}`,
};

function formatLines(graph: Graph): string[] {
  const order = topological([...graph.inputs, ...graph.outputs]);
  const numbers = new Map(order.map((node, i) => [node, `%${i}`]));
  const list = (nodes: readonly Node[]): string => nodes.map((node) => numbers.get(node)).join(", ");
  const lines = order.flatMap((node) => {
    const type = node.op === "scan" ? "" : `: ${node.dtype}${formatShape(node.shape)}`;
    const origin =
      node.origin && node.op !== "view" && node.inputs.length > 0 ? `  # ${JSON.stringify(node.origin)}` : "";
    const line = `${numbers.get(node)}${type} = ${applyRule(HEADS, node)} ${list(node.inputs)}`.trimEnd() + origin;
    return node.op === "scan" ? [line, ...formatLines(node.body).map((inner) => `    ${inner}`)] : [line];
  });
  return [...lines, `return ${list(graph.outputs)}`];
}

/** One line per node, for people to read. */
export const formatGraph = (graph: Graph): string => formatLines(graph).join("\n");
