// Sorts the nodes of an ONNX graph topologically.
import { getOrAdd, unique } from "../../base/lists.ts";
import { refuse } from "../checks.ts";
import { describeNode } from "./names.ts";
import { type GraphProto, type NodeProto, subgraphsOf } from "./schema.ts";

const captures = new WeakMap<GraphProto, string[]>();

/** The names that a subgraph takes from the graphs around it. */
function capturedBy(graph: GraphProto): string[] {
  return getOrAdd(captures, graph, () => {
    const declared = [...graph.inputs, ...graph.initializers].map(({ name }) => name);
    const own = new Set([...declared, ...graph.nodes.flatMap(({ outputs }) => outputs)]);
    const used = [...graph.nodes.flatMap(namesReadBy), ...graph.outputs.map(({ name }) => name)];
    return unique(used).filter((name) => !own.has(name));
  });
}

const namesReadBy = (node: NodeProto): string[] => [...node.inputs, ...subgraphsOf(node).flatMap(capturedBy)];

/** The nodes that `outputs` need, each after those it reads, whatever their order in the file. */
export function executionOrder(nodes: readonly NodeProto[], outputs: readonly string[]): NodeProto[] {
  const producers = new Map<string, NodeProto>();
  for (const node of nodes)
    for (const name of node.outputs) {
      if (producers.has(name)) refuse(`${describeNode(node)}: "${name}" is computed twice; export the model again`);
      if (name) producers.set(name, node);
    }

  const started = new Set<NodeProto>();
  const finished = new Set<NodeProto>();
  const stack: { node: NodeProto; expanded: boolean }[] = [];
  const demand = (names: readonly string[]): void => {
    for (const node of names.flatMap((name) => producers.get(name) ?? []).reverse())
      stack.push({ node, expanded: false });
  };
  demand(outputs);
  for (let top = stack.pop(); top; top = stack.pop()) {
    const { node, expanded } = top;
    if (expanded) finished.add(node);
    if (finished.has(node)) continue;
    if (started.has(node)) refuse(`${describeNode(node)}: it depends on its own output; export the model again`);
    started.add(node);
    stack.push({ node, expanded: true });
    demand(namesReadBy(node));
  }
  return [...finished];
}
