import { range } from "../../base/lists.ts";
import { boxMap, image } from "../../graph/index-map.ts";
import { baseOf, type Graph, mapOf, type Node, topological } from "../../graph/node.ts";
import { Ops } from "../../graph/ops.ts";
import { layerOf, layersOf } from "./layers.ts";

/** Each layer's input, with its channels last. What a scan's layers read is stacked over its steps. */
function inputsOfLayers(graph: Graph, ops: Ops): Map<Node, Node> {
  const inputs = new Map<Node, Node>();
  for (const node of topological(graph.outputs)) {
    const { x, channels } = layerOf(node) ?? {};
    if (x && channels)
      inputs.set(
        node,
        ops.moveAxis(ops.view(baseOf(x), boxMap(image(mapOf(x)))), channels.own, baseOf(x).shape.length - 1),
      );
    if (node.op !== "scan") continue;
    const inner = inputsOfLayers(node.body, ops);
    const body = { inputs: node.body.inputs, outputs: [...node.body.outputs.slice(0, node.states), ...inner.values()] };
    const stacks = ops.rescan({ ...node, body }, node.inputs).slice(node.states);
    for (const [i, layer] of [...inner.keys()].entries()) inputs.set(layer, stacks[i]);
  }
  return inputs;
}

/** One output per layer: for each channel of its input, the least value, the greatest, the mean, the variance and the last. */
export function statisticsGraph(graph: Graph): Graph {
  const ops = new Ops();
  const inputs = inputsOfLayers(graph, ops);
  const outputs = layersOf(graph).map(({ node }) => {
    const x = inputs.get(node) ?? ops.full("float32", [1], 0);
    const rows = range(x.shape.length - 1);
    const mean = ops.mean(x, rows);
    const centred = ops.sub(x, mean);
    const last = rows.reduce((rest) => ops.at(rest, 0, rest.shape[0] - 1), x);
    const variance = ops.mean(ops.mul(centred, centred), rows);
    return ops.stack([ops.reduceAxes("min", x, rows), ops.reduceAxes("max", x, rows), mean, variance, last], 0);
  });
  return { inputs: graph.inputs, outputs };
}
