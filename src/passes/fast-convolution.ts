// Karatsuba's trick along a convolution's axis: two neighbouring results from three half-length sums, instead of four.
// Winograd's larger tiles would save more, but they mix rows into results that do not read them, and so leak a later
// row's NaN or rounding into an earlier answer. Here each result reads just what it read before.
import { range } from "../base/lists.ts";
import { isGpu, type Machine } from "../base/machine.ts";
import { sizeOf } from "../base/tensor.ts";
import { boxMap, boxShape, image, within } from "../graph/index-map.ts";
import { baseOf, type Graph, mapOf, type Node, variesAlong } from "../graph/node.ts";
import type { Ops } from "../graph/ops.ts";
import { rewrite } from "./rewrite.ts";

/** The multiply-adds that must be saved for each element that is written and read once more. */
const SAVED_PER_ELEMENT = 10;
/** The weights grow by half, so each must still be used often enough to hide its load. */
const LEAST_USES = 96;

/** A product in which the source axis `own` of `x` is the sum of the result's axis `place` and the folded axis `tap`. */
interface Convolution {
  readonly x: Node;
  readonly weights: Node;
  readonly rank: number;
  readonly own: number;
  readonly place: number;
  readonly tap: number;
}

function convolutionOf(operands: readonly Node[], rank: number): Convolution | undefined {
  const [x, weights] = [false, true].map((known) => operands.find((operand) => operand.known === known));
  if (!x || !weights) return undefined;
  const { coordinates } = mapOf(x);
  const axes = range(x.shape.length);
  const movesOne = (axis: number): boolean => coordinates.filter(({ steps }) => steps[axis] !== 0).length === 1;
  return coordinates
    .flatMap(({ steps }, own) => {
      const [place, tap, ...others] = axes.filter((axis) => steps[axis] !== 0);
      const slides = others.length === 0 && place < rank && tap >= rank && steps[place] === 1 && steps[tap] === 1;
      return slides && movesOne(place) && movesOne(tap) && !variesAlong(weights, place)
        ? [{ x, weights, rank, own, place, tap }]
        : [];
    })
    .find(pays);
}

function pays({ x, weights, rank, tap }: Convolution): boolean {
  const results = x.shape.slice(0, rank);
  const saved = (sizeOf(x.shape) / x.shape[tap]) * Math.floor(x.shape[tap] / 2) * 0.5;
  const moved = sizeOf(boxShape(image(mapOf(x)))) + 1.5 * sizeOf(results);
  const uses = sizeOf(results.filter((_, axis) => !variesAlong(weights, axis)));
  return saved >= SAVED_PER_ELEMENT * moved && uses >= LEAST_USES;
}

/** The sum of `a · b` over the axes from `rank` on, by the trick for as long as it pays. */
function product(a: Node, b: Node, rank: number, ops: Ops): Node {
  const convolution = convolutionOf([a, b], rank);
  if (!convolution) return ops.contract(a, b, a.shape.length - rank);
  const { x, weights, place, tap } = convolution;
  const odd = [place, tap].find((axis) => x.shape[axis] % 2 === 1);
  if (odd === undefined) return inPairs(convolution, ops);
  const part = (start: number, count: number): Node =>
    product(ops.slice(x, odd, start, count), ops.slice(weights, odd, start, count), rank, ops);
  const [most, last] = [part(0, x.shape[odd] - 1), part(x.shape[odd] - 1, 1)];
  return odd === place ? ops.concat([most, last], place) : ops.add(most, last);
}

/** With d[i] = x[i] − x[i + 1] and m = x[1] · (w[0] + w[1]): y[0] = m + d[0] · w[0], and y[1] = m − d[1] · w[1]. */
function inPairs({ x, weights, rank, own, place, tap }: Convolution, ops: Ops): Node {
  const box = image(mapOf(x));
  const source = ops.view(baseOf(x), boxMap(box));
  const length = source.shape[own] - 1;
  const differences = ops.sub(ops.slice(source, own, 0, length), ops.slice(source, own, 1, length));
  const [pairs, taps] = [x.shape[place] / 2, x.shape[tap] / 2];
  const shape = x.shape.with(place, pairs).with(tap, taps);
  const [even, odd] = [0, 1].map((first) => ops.slice(ops.withoutBroadcast(weights), tap, first, taps, 2));
  const { coordinates } = within(mapOf(x), box);
  const half = (of: Node, first: number, factors: Node): Node => {
    const count = pairs + taps - 1;
    const rows = ops.slice(of, own, first, count, 2);
    return product(ops.view(rows, { shape, coordinates }), ops.broadcast(factors, shape), rank, ops);
  };
  const shared = half(source, 1, ops.add(even, odd));
  const both = [ops.add(shared, half(differences, 0, even)), ops.sub(shared, half(differences, 1, odd))];
  return ops.reshape(ops.stack(both, place + 1), x.shape.slice(0, rank));
}

/** A weight of zero hides a row, which may be huge, and that row's rounding would not cancel. */
function isDenseFloat32(weights: Node): boolean {
  const base = baseOf(weights);
  if (base.op !== "constant" || base.dtype !== "float32" || base.value.packedFormat) return false;
  return (base.value.data as Float32Array).every((weight) => weight !== 0 && Number.isFinite(weight));
}

export function speedUpConvolutions(graph: Graph, machine: Machine): Graph {
  // A GPU waits for its barriers, of which this would add two, and not for its products.
  if (isGpu(machine)) return graph;
  return rewrite(graph, (ops) => ({
    node(node, inputs) {
      const rank = node.shape.length;
      const convolution = node.op === "contract" ? convolutionOf(inputs, rank) : undefined;
      return convolution && isDenseFloat32(convolution.weights) ? product(inputs[0], inputs[1], rank, ops) : undefined;
    },
  }));
}
