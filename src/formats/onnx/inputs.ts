import { quoted } from "../../base/errors.ts";
import {
  type DType,
  formatShape,
  isFloat,
  limitsOf,
  type Scalar,
  type Shape,
  sizeOf,
  type Tensor,
  tensorOf,
} from "../../base/tensor.ts";
import type { Ops } from "../../graph/ops.ts";
import { at, check, checkedShape, refuse } from "../checks.ts";
import { elementType, type OnnxValue } from "./element-types.ts";
import type { DimensionProto, GraphProto, ValueInfoProto } from "./schema.ts";
import { STRING } from "./words.ts";

const NO_TEXT =
  "element type string is not supported as an input; give each word a number, and train the model on those";

export interface ConstantInput {
  readonly data: ArrayLike<Scalar>;
  readonly dims: Shape;
}

export interface InputOptions {
  /** Shapes of inputs with symbolic dimensions. A symbol given once applies to every input. */
  readonly shapes?: Readonly<Record<string, Shape>>;
  /** Inputs to freeze. They are not inputs of the graph. */
  readonly constants?: Readonly<Record<string, ConstantInput>>;
  /** The extent of symbolic leading dimensions that `shapes` leaves open. 1 by default. */
  readonly batch?: number;
}

const dimsOf = (input: ValueInfoProto): DimensionProto[] | undefined => input.type?.tensor?.shape?.dims;

/** Some exporters write an open dimension as -1. */
export const fixedExtent = ({ extent }: DimensionProto): number | undefined =>
  extent !== undefined && extent >= 0 ? extent : undefined;

const formatDims = (dims: readonly DimensionProto[]): string =>
  `[${dims.map((dim) => fixedExtent(dim) ?? (dim.symbol || "?")).join(", ")}]`;

function describeType({ type }: ValueInfoProto): string {
  if (type?.sequence) return "a sequence";
  if (type?.map) return "a map";
  if (type?.sparse) return "a sparse tensor";
  return type?.optional ? "an optional" : "not a tensor";
}

/** Gives each input of the model its node: an input of fixed shape, or a literal where the user froze it. */
export function bindInputs(ops: Ops, graph: GraphProto, options: InputOptions): Map<string, OnnxValue> {
  const shapes = new Map(Object.entries(options.shapes ?? {}));
  const constants = new Map(Object.entries(options.constants ?? {}));
  // Older files list their weights as inputs too.
  const stored = new Set(graph.initializers.map(({ name }) => name));
  const inputs = graph.inputs.filter(({ name }) => constants.has(name) || !stored.has(name));
  const names = new Set(inputs.map(({ name }) => name));
  check(names.size === inputs.length, "two inputs of the model have the same name; export it again");
  for (const [option, given] of Object.entries({ shapes, constants }))
    for (const name of given.keys())
      if (!names.has(name)) refuse(`\`${option}\` names "${name}", but the model's inputs are ${quoted([...names])}`);
  for (const [name, { dims }] of constants) shapes.set(name, dims);

  const shapeOf = shapeResolver(inputs, shapes, options.batch ?? 1);
  const bind = (input: ValueInfoProto): OnnxValue => {
    check(input.type?.tensor, `it is ${describeType(input)}; export the model with plain tensors as inputs`);
    check(input.type.tensor.element !== STRING, NO_TEXT);
    const { dtype, half } = elementType(input.type.tensor.element);
    const shape = checkedShape(shapeOf(input));
    const constant = constants.get(input.name);
    return { node: constant ? ops.literal(frozen(dtype, constant)) : ops.input(input.name, dtype, shape), half };
  };
  return new Map(inputs.map((input) => [input.name, at(`input "${input.name}"`, () => bind(input))]));
}

function shapeResolver(
  inputs: readonly ValueInfoProto[],
  given: ReadonlyMap<string, Shape>,
  batch: number,
): (input: ValueInfoProto) => Shape {
  const symbols = new Map<string, number>();
  const settle = ({ symbol }: DimensionProto, extent: number): void => {
    if (symbol && !symbols.has(symbol)) symbols.set(symbol, extent);
  };
  for (const input of inputs) {
    const shape = given.get(input.name);
    const dims = dimsOf(input);
    if (!shape || !dims) continue;
    if (dims.length !== shape.length || dims.some((dim, axis) => (fixedExtent(dim) ?? shape[axis]) !== shape[axis]))
      refuse(`input "${input.name}" has shape ${formatDims(dims)} in the model, so it cannot be ${formatShape(shape)}`);
    for (const [axis, dim] of dims.entries()) settle(dim, shape[axis]);
  }

  const leading = inputs.flatMap((input) => dimsOf(input)?.[0] ?? []).filter((dim) => fixedExtent(dim) === undefined);
  check(Number.isInteger(batch) && batch > 0, `\`batch\` must be a positive whole number, not ${batch}`);
  check(
    batch === 1 || leading.length > 0,
    `a batch of ${batch} needs an input whose first dimension is symbolic; export the model with a dynamic batch axis`,
  );
  for (const dim of leading) settle(dim, batch);

  return (input) => {
    const shape = given.get(input.name);
    const dims = dimsOf(input);
    if (shape) return shape;
    check(dims, "the model does not state its shape; give it with --shape, or in `shapes`");
    const extents = dims.map(
      (dim, axis) => fixedExtent(dim) ?? symbols.get(dim.symbol) ?? (axis === 0 ? batch : undefined),
    );
    if (extents.every((extent) => extent !== undefined)) return extents;
    const example = `{ ${quoted([input.name])}: [${extents.map((extent) => extent ?? "N").join(", ")}] }`;
    return refuse(`its shape ${formatDims(dims)} is not fixed; give it with --shape, or in \`shapes\` as ${example}`);
  };
}

function frozen(dtype: DType, { data, dims }: ConstantInput): Tensor {
  check(
    data.length === sizeOf(dims),
    `its constant has ${data.length} values, but shape ${formatShape(dims)} takes ${sizeOf(dims)}`,
  );
  const [least, greatest] = limitsOf(dtype);
  const fits = (value: Scalar): boolean => Number.isInteger(Number(value)) && value >= least && value <= greatest;
  check(isFloat(dtype) || Array.from(data).every(fits), `its constant has a value that ${dtype} cannot hold`);
  return tensorOf(dtype, dims, data);
}
