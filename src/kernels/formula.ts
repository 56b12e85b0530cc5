// Expands fused nodes into one expression over stored tensors.
import { getOrAdd, range, unique } from "../base/lists.ts";
import type { Shape } from "../base/tensor.ts";
import { along, compose, type IndexMap, identityMap, mapKey, withTrailingAxes } from "../graph/index-map.ts";
import { baseOf, mapOf, type Node, trailingAxes, uniformValue } from "../graph/node.ts";
import type { Axis, NestTerm } from "./nest.ts";
import { type Placement, viewed } from "./storage.ts";

/** A value to compute, with every read tied to a place. It becomes a nest once its own place is chosen. */
export interface Formula {
  /** The value's own axes, then those of its folds. */
  readonly axes: readonly Axis[];
  /** Here a term's operand is an index into `sources`. */
  readonly terms: readonly NestTerm[];
  readonly sources: readonly Placement[];
  readonly layers: readonly string[];
}

export interface FormulaContext {
  /** Where a node is stored; undefined for one that is to be computed in place. */
  placementOf(node: Node): Placement | undefined;
  /** The status that a failed index check in `node` leaves. */
  failureFor(node: Node, extent: number): number;
}

const outerAxes = (shape: Shape): Axis[] => shape.map((extent) => ({ extent, scope: 0 }));

export function copyFormula(
  shape: Shape,
  source: Placement,
  dtype: NestTerm["dtype"],
  layers: readonly string[],
): Formula {
  return {
    axes: outerAxes(shape),
    terms: [{ kind: "read", dtype, scope: 0, operand: 0, offset: 0 }],
    sources: [source],
    layers,
  };
}

/** Expands `root` down to the nodes that are stored. If it is `ordered`, no rounding depends on which those are. */
export function formulaOf(root: Node, { placementOf, failureFor }: FormulaContext, ordered = false): Formula {
  const axes = outerAxes(root.shape);
  const terms: NestTerm[] = [];
  const sources: Placement[] = [];
  const layers: string[] = [];
  const numbers = new Map<string, number>();
  /** For each scope, the one that it is in. */
  const parents = [0];

  // Inside a fold, maps start from the root's axes followed by those of each fold that is open.
  const source = (placement: Placement, map: IndexMap, scope: number): number => {
    const { steps, ...rest } = viewed(placement, map);
    const own = range(axes.length).filter((axis) => [0, parents[scope], scope].includes(axes[axis].scope));
    return sources.push({ ...rest, steps: axes.map((_, axis) => steps[own.indexOf(axis)] ?? 0) }) - 1;
  };

  const describe = (node: Node, map: IndexMap, scope: number): NestTerm => {
    const common = { dtype: node.dtype, scope };
    const value = uniformValue(node);
    if (value !== undefined) return { kind: "literal", ...common, value };
    const placement = placementOf(node);
    if (placement) return { kind: "read", ...common, operand: source(placement, map, scope), offset: 0 };
    layers.push(node.origin);
    if (node.op === "map")
      return { kind: "apply", ...common, fn: node.fn, args: node.inputs.map((x) => expand(x, map, scope)) };
    const extents = trailingAxes(node);
    if (node.op === "gather") {
      const [data, index] = node.inputs;
      const table = viewed(placementOf(baseOf(data)) as Placement, mapOf(data));
      const firstColumn = { shape: map.shape, coordinates: [...map.coordinates, along(map.shape.length, -1)] };
      const extent = extents[0];
      const step = table.steps[node.shape.length];
      const operand = source(table, firstColumn, scope);
      return {
        kind: "pick",
        ...common,
        operand,
        index: expand(index, map, scope),
        extent,
        step,
        failure: failureFor(node, extent),
      };
    }
    const inner = parents.push(scope) - 1;
    axes.push(...extents.map((extent) => ({ extent, scope: inner })));
    const rectified = node.inputs.find(isRectified);
    const weights = rectified && node.inputs.find(hasFiniteWeights);
    const operands = weights ? [rectified, weights] : node.inputs;
    const factors = operands.map((x) => expand(x, withTrailingAxes(map, extents), inner));
    return {
      kind: "fold",
      ...common,
      fn: node.op === "reduce" ? node.fn : "add",
      inner,
      factors,
      bytes: node.op === "contract" ? node.bytes : undefined,
      sparse: weights !== undefined,
    };
  };

  const expand = (operand: Node, outer: IndexMap, scope: number): number => {
    const node = baseOf(operand);
    const map = compose(mapOf(operand), outer);
    return getOrAdd(numbers, `${node.id} ${scope} ${mapKey(map)}`, () => terms.push(describe(node, map, scope)) - 1);
  };

  expand(root, identityMap(root.shape), 0);
  return {
    axes,
    terms: ordered ? terms : withFusedMultiplyAdds(terms),
    sources: sources.map((placement) => ({ ...placement, steps: axes.map((_, axis) => placement.steps[axis] ?? 0) })),
    layers: unique(layers.length > 0 ? layers.toReversed() : [root.origin]),
  };
}

function isRectified(operand: Node): boolean {
  const node = baseOf(operand);
  return node.op === "map" && node.fn === "max" && node.inputs.some((x) => uniformValue(x) === 0);
}

function hasFiniteWeights(operand: Node): boolean {
  const node = baseOf(operand);
  return node.op === "constant" && node.dtype === "float32" && (node.value.data as Float32Array).every(Number.isFinite);
}

function referencesOf(term: NestTerm): readonly number[] {
  return term.kind === "apply"
    ? term.args
    : term.kind === "fold"
      ? term.factors
      : term.kind === "pick"
        ? [term.index]
        : [];
}

/** Merges each float32 product that only a sum reads into that sum. */
function withFusedMultiplyAdds(terms: readonly NestTerm[]): NestTerm[] {
  const readers = terms.map(() => 0);
  for (const reference of terms.flatMap(referencesOf)) readers[reference]++;
  const result = [...terms];
  for (const [i, term] of terms.entries()) {
    if (term.kind !== "apply" || term.fn !== "add" || term.dtype !== "float32") continue;
    for (const [product, addend] of [term.args.toReversed(), term.args]) {
      const factor = terms[product];
      if (factor.kind !== "apply" || factor.fn !== "mul" || readers[product] > 1) continue;
      result[i] = { ...term, fn: "fma", args: [...factor.args, addend] };
      // A literal that nothing reads keeps the other terms' numbers as they are.
      result[product] = { kind: "literal", dtype: factor.dtype, scope: factor.scope, value: 0 };
      break;
    }
  }
  return result;
}
