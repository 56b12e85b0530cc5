// What an operator's lowering is given: the node's inputs and attributes, checked as they are read.
import { range } from "../../base/lists.ts";
import { formatShape, sizeOf } from "../../base/tensor.ts";
import type { Node } from "../../graph/node.ts";
import type { Ops } from "../../graph/ops.ts";
import { check, choose, refuse } from "../checks.ts";
import type { Constants } from "./constants.ts";
import type { OnnxValue } from "./element-types.ts";
import { ATTRIBUTE_KINDS, type AttributeProto, type GraphProto } from "./schema.ts";
import { type AnyValue, asTensor, describeValue } from "./values.ts";

/** A bare node has the float format of the operator's first float input. */
export type Result = Node | AnyValue;

/** Expresses one ONNX operator in the primitives. */
export type Lowering = (ops: Ops, call: OperatorCall) => Result | readonly Result[];

export interface Family {
  readonly title: string;
  readonly operators: Readonly<Record<string, Lowering>>;
  /** What a user should know about an operator, for the generated documentation. */
  readonly notes?: Readonly<Record<string, string>>;
}

/** What a node can reach beyond its own inputs and attributes. */
export interface OperatorContext {
  /** The version of the standard operator set. */
  readonly opset: number;
  readonly constants: Constants;
  /** The elements of a node that decides a shape. `what` names it in the refusal. */
  requireKnown(node: Node, what: string): number[];
  lowerSubgraph(graph: GraphProto, args: readonly AnyValue[]): AnyValue[];
}

type Kind = keyof typeof ATTRIBUTE_KINDS;
type Stored<K extends Kind> = NonNullable<AttributeProto[K]>;
type Attribute<K extends Kind> = NonNullable<
  (Omit<AttributeProto, "int" | "ints"> & { int: number; ints: number[] })[K]
>;

/** An axis counted from the front, given one that may count from the back. */
export function axisIn(rank: number, axis: number): number {
  if (!(Number.isInteger(axis) && axis >= -rank && axis < rank))
    refuse(`axis ${axis} is out of range for a tensor of rank ${rank}`);
  return axis < 0 ? axis + rank : axis;
}

export function axesIn(rank: number, axes: readonly number[]): number[] {
  const resolved = axes.map((axis) => axisIn(rank, axis));
  check(new Set(resolved).size === axes.length, "an axis is listed twice");
  return resolved;
}

/** One node of the model, as its lowering sees it. Every accessor refuses what is missing or malformed. */
export class OperatorCall {
  readonly surroundings: OperatorContext;
  /** An optional input that the node leaves out is undefined. */
  readonly operands: readonly (AnyValue | undefined)[];
  /** The operands that are tensors, in their places. */
  readonly values: readonly (OnnxValue | undefined)[];
  readonly outputs: readonly string[];
  /** Attributes that the lowering has not asked for. Ignoring one could change the answer. */
  readonly unread: Set<string>;
  /** Inputs that are given, and that the lowering has not asked for. */
  readonly unreadInputs: Set<number>;
  private readonly attributes: ReadonlyMap<string, AttributeProto>;

  constructor(
    surroundings: OperatorContext,
    operands: readonly (AnyValue | undefined)[],
    outputs: readonly string[],
    attributes: ReadonlyMap<string, AttributeProto>,
    unread = new Set(attributes.keys()),
  ) {
    this.surroundings = surroundings;
    this.operands = operands;
    this.values = operands.map(asTensor);
    this.outputs = outputs;
    this.attributes = attributes;
    this.unread = unread;
    this.unreadInputs = new Set(range(operands.length).filter((index) => operands[index]));
  }

  /** The same attributes with other inputs, so that one lowering can build on another. */
  withInputs(...inputs: (Node | undefined)[]): OperatorCall {
    const values = inputs.map((node) => node && { node });
    return new OperatorCall(this.surroundings, values, this.outputs, this.attributes, this.unread);
  }

  get opset(): number {
    return this.surroundings.opset;
  }

  operand(index: number): AnyValue {
    return this.operands[index] ?? refuse(`input ${index} is missing`);
  }

  value(index: number): OnnxValue {
    this.unreadInputs.delete(index);
    return (
      this.values[index] ?? refuse(`input ${index} is ${describeValue(this.operand(index))}, but must be a tensor`)
    );
  }

  input(index: number, minRank = 0, maxRank = Infinity): Node {
    const { node } = this.value(index);
    if (node.shape.length < minRank || node.shape.length > maxRank)
      refuse(
        `input ${index} has shape ${formatShape(node.shape)}, but its rank must be at ${node.shape.length < minRank ? `least ${minRank}` : `most ${maxRank}`}`,
      );
    return node;
  }

  optional(index: number, minRank?: number, maxRank?: number): Node | undefined {
    return this.operands[index] && this.input(index, minRank, maxRank);
  }

  /** All the inputs of an operator that takes one or more. */
  variadic(rank?: number): Node[] {
    return range(Math.max(this.values.length, 1)).map((index) => this.input(index, rank, rank));
  }

  /** The elements of an input that must be known when compiling. */
  numbers(index: number, name: string): number[] {
    check(!this.value(index).selection, `its input "${name}" has a length that depends on data, but must be fixed`);
    return this.surroundings.requireKnown(this.input(index), `its input "${name}"`);
  }

  integers(index: number, name: string): number[] {
    const values = this.numbers(index, name);
    check(values.every(Number.isInteger), `its input "${name}" must hold integers`);
    return values;
  }

  integer(index: number, name: string): number {
    check(sizeOf(this.input(index).shape) === 1, `its input "${name}" must hold one value`);
    return this.integers(index, name)[0];
  }

  /** A list that was an attribute in early opsets and is an input in later ones. */
  list(index: number, name: string): number[] | undefined {
    return this.values[index] ? this.integers(index, name) : this.find("ints", name);
  }

  requiredList(index: number, name: string): number[] {
    return this.list(index, name) ?? refuse(`"${name}" is missing`);
  }

  /** An attribute as the file has it, with all 64 bits of its integers. */
  exact<K extends Kind>(kind: K, name: string): Stored<K> | undefined {
    const attribute = this.attributes.get(name);
    this.unread.delete(name);
    if (attribute && attribute.kind !== ATTRIBUTE_KINDS[kind]) refuse(`attribute "${name}" must be of type ${kind}`);
    return attribute?.[kind] as Stored<K> | undefined;
  }

  /** Integers become numbers, rounded past 2^53. */
  find<K extends Kind>(kind: K, name: string): Attribute<K> | undefined {
    const value = kind === "ints" ? this.exact("ints", name)?.map(Number) : this.exact(kind, name);
    return (typeof value === "bigint" ? Number(value) : value) as Attribute<K> | undefined;
  }

  /** An attribute, which is required unless it has a default. */
  get<K extends Kind>(kind: K, name: string, fallback?: Attribute<K>): Attribute<K> {
    return this.find(kind, name) ?? fallback ?? refuse(`attribute "${name}" is missing`);
  }

  int(name: string, fallback?: number): number {
    return this.get("int", name, fallback);
  }

  /** An integer attribute that is at least 1. */
  count(name: string, fallback?: number): number {
    const count = this.int(name, fallback);
    return count > 0 ? count : refuse(`attribute "${name}" must be positive, not ${count}`);
  }

  float(name: string, fallback?: number): number {
    return this.get("float", name, fallback);
  }

  flag(name: string, fallback = false): boolean {
    return this.int(name, Number(fallback)) !== 0;
  }

  /** What a string attribute stands for. The first choice is the default. */
  choice<T>(name: string, choices: Readonly<Record<string, T>>): T {
    return choose(`attribute "${name}"`, this.get("string", name, Object.keys(choices)[0]), choices);
  }

  /** The attribute "axis", as an axis of `x`. */
  axis(x: Node, fallback?: number): number {
    return axisIn(x.shape.length, this.int("axis", fallback));
  }

  /** Accepts attributes that do not change the result. */
  ignore(...names: string[]): void {
    for (const name of names) this.unread.delete(name);
  }
}
