import { leastBy, range } from "../../base/lists.ts";
import { sizeOf } from "../../base/tensor.ts";
import { along } from "../../graph/index-map.ts";
import { baseOf, type Graph, mapOf, type Node, trailingAxes, variesAlong } from "../../graph/node.ts";
import type { Ops } from "../../graph/ops.ts";
import { allNodes } from "../../graph/work.ts";
import { rewrite } from "../rewrite.ts";

/** A product with fewer weights than this takes negligible time. */
const MIN_WEIGHTS = 256;
const MIN_CHANNELS = 8;

/** A product with weights: the unit for which a precision is chosen. */
export interface Layer {
  readonly node: Node;
  /** The product's two operands, over its result's axes and then its folded ones. */
  readonly x: Node;
  readonly weights: Node;
  /** The folded axis that runs over the input's features, and the axis of `baseOf(x)` that it follows. Integer formats need one. */
  readonly channels?: { readonly axis: number; readonly own: number; readonly count: number };
}

export const countWeights = ({ weights }: Layer): number =>
  sizeOf(weights.shape.filter((_, axis) => variesAlong(weights, axis)));

export function channelsOf(node: Node, x: Node, weights: Node): Layer["channels"] {
  const { coordinates } = mapOf(x);
  const candidates = range(trailingAxes(node).length).flatMap((i) => {
    const axis = node.shape.length + i;
    const moved = range(coordinates.length).filter((own) => coordinates[own].steps[axis] !== 0);
    const alone = moved.length === 1 && `${coordinates[moved[0]].steps}` === `${along(x.shape.length, axis).steps}`;
    return alone && variesAlong(weights, axis) && x.shape[axis] >= MIN_CHANNELS
      ? [{ axis, own: moved[0], count: x.shape[axis] }]
      : [];
  });
  return candidates.length > 0 ? leastBy(candidates, ({ count }) => -count) : undefined;
}

export function layerOf(node: Node, operands: readonly Node[] = node.inputs): Layer | undefined {
  const [x, weights] = [false, true].map((known) => operands.find((operand) => operand.known === known));
  if (node.op !== "contract" || node.dtype !== "float32" || !x || !weights) return undefined;
  const layer = { node, x, weights, channels: channelsOf(node, x, weights) };
  return baseOf(weights).op === "constant" && countWeights(layer) >= MIN_WEIGHTS ? layer : undefined;
}

/** Those in scan bodies too. A layer is known by its place in this list. */
export const layersOf = (graph: Graph): Layer[] => [...allNodes(graph)].flatMap((node) => layerOf(node) ?? []);

/** Replaces each layer that has a choice, by its place in `layersOf`. It stays as it is where `replace` gives nothing. */
export function rewriteLayers<Choice>(
  graph: Graph,
  choices: readonly (Choice | undefined)[],
  replace: (layer: Layer, choice: Choice, ops: Ops) => Node | undefined,
): Graph {
  const chosen = new Map(layersOf(graph).map(({ node }, i) => [node, choices[i]]));
  return rewrite(graph, (ops) => ({
    node(node, inputs) {
      const choice = chosen.get(node);
      const layer = choice && layerOf(node, inputs);
      return layer ? replace(layer, choice, ops) : undefined;
    },
  }));
}
