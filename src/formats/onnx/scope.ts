// Lowers the nodes of an ONNX graph, subgraph or function, and resolves the names in it.
import { quoted } from "../../base/errors.ts";
import type { Node } from "../../graph/node.ts";
import type { Ops } from "../../graph/ops.ts";
import { at, check, checkedShape, refuse } from "../checks.ts";
import { OperatorCall, type OperatorContext, type Result } from "./call.ts";
import type { Constants } from "./constants.ts";
import type { OnnxValue } from "./element-types.ts";
import { describeNode, layerNamer } from "./names.ts";
import { containers } from "./operators/containers.ts";
import type { LowerWhole } from "./operators/selected/rule.ts";
import { lowerSelected, meetsSelection } from "./operators/selected/table.ts";
import { OPERATORS } from "./operators/table.ts";
import { executionOrder } from "./order.ts";
import {
  type AttributeProto,
  type FunctionProto,
  type GraphProto,
  isStandardDomain,
  type ModelProto,
  type NodeProto,
  type OpsetProto,
  qualifiedName,
  subgraphsOf,
  type TensorProto,
} from "./schema.ts";
import { requireKnown } from "./static-values.ts";
import { unsupportedOperators } from "./unsupported.ts";
import { type AnyValue, asTensor, isTensor } from "./values.ts";
import { withSharedWords, wordsThrough } from "./words.ts";

/** How many nodes inlined functions and unrolled loops may add to those in the file. */
export const MAX_EXPANSION = 200_000;
/** How deep functions and subgraphs may nest. */
export const MAX_DEPTH = 32;

const READS_NIBBLES = /^(QuantizeLinear|DequantizeLinear|GatherBlockQuantized)$/;
/** The operators that pass values on, and so see to a selection themselves. */
const TAKES_ANY_VALUE: ReadonlySet<string> = new Set(["Identity", "If", "Loop", ...Object.keys(containers.operators)]);

const signature = (target: NodeProto | FunctionProto): string => `${qualifiedName(target)}:${target.overload}`;
const standardOpset = (opsets: readonly OpsetProto[]): number | undefined =>
  opsets.find(({ domain }) => isStandardDomain(domain))?.version;

const withSubgraphs = (nodes: readonly NodeProto[]): NodeProto[] =>
  nodes.flatMap((node) => [node, ...subgraphsOf(node).flatMap((graph) => withSubgraphs(graph.nodes))]);

/** What all the scopes of one model share. */
interface Shared {
  readonly ops: Ops;
  readonly constants: Constants;
  readonly modelInputs: ReadonlySet<Node>;
  readonly functions: ReadonlyMap<string, FunctionProto>;
  readonly allNodes: readonly NodeProto[];
  nodesLeft: number;
}

/** Where a scope stands among the others. */
interface Frame {
  readonly opset: number;
  readonly depth: number;
  /** The graph around a subgraph, whose names it can see. A function sees none. */
  readonly outer?: Scope;
  /** The attributes that the enclosing function was called with. */
  readonly arguments?: ReadonlyMap<string, AttributeProto>;
}

/** Lowers the main graph, given a value for each of its inputs. */
export function lowerModel(
  ops: Ops,
  constants: Constants,
  model: ModelProto,
  graph: GraphProto,
  inputs: ReadonlyMap<string, OnnxValue>,
): AnyValue[] {
  const allNodes = [graph, ...model.functions].flatMap(({ nodes }) => withSubgraphs(nodes));
  const shared: Shared = {
    ops,
    constants,
    modelInputs: new Set([...inputs.values()].map(({ node }) => node)),
    functions: new Map(model.functions.map((fn) => [signature(fn), fn])),
    allNodes,
    nodesLeft: allNodes.length + MAX_EXPANSION,
  };
  // Files that use only other domains need not import the standard one.
  return new Scope(shared, { opset: standardOpset(model.opsets) ?? 0, depth: 0 }, inputs).lowerGraph(graph);
}

/** The names of one graph, subgraph or function call, and the walk over its nodes. */
class Scope implements OperatorContext {
  readonly opset: number;
  readonly constants: Constants;
  private readonly shared: Shared;
  private readonly frame: Frame;
  /** Undefined stands for an optional input that a function's caller left out. */
  private readonly values: Map<string, AnyValue | undefined>;
  private readonly stored = new Map<string, TensorProto>();

  constructor(shared: Shared, frame: Frame, inputs: Iterable<readonly [string, AnyValue | undefined]>) {
    check(
      frame.depth <= MAX_DEPTH,
      `functions and subgraphs nest more than ${MAX_DEPTH} deep; a function may not call itself`,
    );
    this.shared = shared;
    this.frame = frame;
    this.opset = frame.opset;
    this.constants = shared.constants;
    this.values = new Map(inputs);
  }

  lowerGraph({ nodes, initializers, outputs }: GraphProto): AnyValue[] {
    for (const tensor of initializers) this.stored.set(tensor.name, tensor);
    return this.lowerNodes(
      nodes,
      outputs.map(({ name }) => name),
    );
  }

  requireKnown(node: Node, what: string): number[] {
    return requireKnown(this.shared.ops, node, what, this.shared.modelInputs);
  }

  lowerSubgraph(graph: GraphProto, args: readonly AnyValue[]): AnyValue[] {
    check(
      graph.inputs.length === args.length,
      `its subgraph takes ${graph.inputs.length} inputs, but is given ${args.length}`,
    );
    const frame = { ...this.frame, depth: this.frame.depth + 1, outer: this };
    const results = new Scope(
      this.shared,
      frame,
      graph.inputs.map(({ name }, i) => [name, args[i]]),
    ).lowerGraph(graph);
    check(
      !results.some((value) => isTensor(value) && value.words),
      "its subgraph gives strings; export the model with integers in their place",
    );
    return results;
  }

  private lowerNodes(nodes: readonly NodeProto[], outputs: readonly string[]): AnyValue[] {
    const { shared } = this;
    shared.nodesLeft -= nodes.length + (this.frame.depth > 0 ? 1 : 0);
    check(shared.nodesLeft >= 0, `functions and unrolled loops add more than ${MAX_EXPANSION} nodes to the model`);
    const enclosing = shared.ops.origin;
    const layerOf = layerNamer(nodes, (name) => this.stored.has(name));
    for (const node of executionOrder(nodes, outputs)) {
      // A function's own nodes have the same names at every call, so the caller says more.
      shared.ops.origin = this.frame.arguments ? enclosing : layerOf(node);
      at(describeNode(node), () => this.lowerNode(node));
    }
    shared.ops.origin = enclosing;
    return outputs.map((name) => this.lookUp(name) ?? refuse(`output "${name}" has no value`));
  }

  private lowerNode(node: NodeProto): void {
    const inputs = node.inputs.map((name) => this.lookUp(name));
    const fn = this.shared.functions.get(signature(node));
    const results = fn ? this.callFunction(fn, node, inputs) : this.callOperator(node, inputs);
    for (const [i, name] of node.outputs.entries()) {
      if (!name) continue;
      const value = results[i] ?? refuse(`its output ${i} ("${name}") is not supported; export the model without it`);
      if (isTensor(value)) checkedShape(value.node.shape);
      this.values.set(name, value);
    }
  }

  private callOperator(node: NodeProto, inputs: readonly (AnyValue | undefined)[]): readonly AnyValue[] {
    const lowering = OPERATORS.get(qualifiedName(node)) ?? refuseOperator(this.shared, node);
    check(this.opset > 0 || !isStandardDomain(node.domain), "the model does not state its opset; export it again");
    check(
      READS_NIBBLES.test(node.operator) || !inputs.some((input) => asTensor(input)?.nibble),
      "it cannot read integers of 4 bits; dequantize them first",
    );
    const { ops } = this.shared;
    const operator = qualifiedName(node);
    const tensors = withSharedWords(ops, inputs.map(asTensor));
    const words = wordsThrough(operator, tensors);
    const operands = inputs.map((input, i) => tensors[i] ?? input);
    const attributes = this.attributesOf(node);
    const call = new OperatorCall(this, operands, node.outputs, attributes);
    const half = call.values.find((input) => input?.node.dtype === "float32")?.half;
    const toValue = (result: Result): AnyValue =>
      "op" in result ? { node: result, half: result.dtype === "float32" ? half : undefined } : result;
    const lower = (given: OperatorCall): AnyValue[] => [lowering(ops, given)].flat().map(toValue);
    const whole: LowerWhole = (replaced = {}) => {
      const plain = call.values.map(
        (value, i) => value && { ...value, node: replaced[i] ?? value.node, selection: undefined },
      );
      return lower(new OperatorCall(this, plain, node.outputs, attributes, call.unread)).filter(isTensor);
    };
    const masked = !TAKES_ANY_VALUE.has(operator) && meetsSelection(ops, operator, call);
    const results = masked ? lowerSelected(ops, operator, call, whole) : lower(call);
    const unread = [...call.unread].filter((name) => !name.startsWith("_"));
    if (unread.length > 0)
      refuse(`attribute ${quoted(unread)} is not supported here; export the model with another opset, 7 or later`);
    return words ? results.map((result) => ({ ...result, words })) : results;
  }

  private callFunction(fn: FunctionProto, node: NodeProto, inputs: readonly (AnyValue | undefined)[]): AnyValue[] {
    const frame: Frame = {
      opset: standardOpset(fn.opsets) ?? this.opset,
      depth: this.frame.depth + 1,
      arguments: new Map([
        ...fn.defaults.map((attribute) => [attribute.name, attribute] as const),
        ...this.attributesOf(node),
      ]),
    };
    return new Scope(
      this.shared,
      frame,
      fn.inputs.map((name, i) => [name, inputs[i]]),
    ).lowerNodes(fn.nodes, fn.outputs);
  }

  private attributesOf(node: NodeProto): Map<string, AttributeProto> {
    const attributes = new Map<string, AttributeProto>();
    for (const attribute of node.attributes) {
      const resolved = attribute.reference ? this.frame.arguments?.get(attribute.reference) : attribute;
      if (resolved) attributes.set(attribute.name, resolved);
    }
    return attributes;
  }

  private lookUp(name: string): AnyValue | undefined {
    if (name === "" || this.values.has(name)) return this.values.get(name);
    const tensor = this.stored.get(name);
    if (tensor) return this.constants.initializer(tensor);
    return this.frame.outer
      ? this.frame.outer.lookUp(name)
      : refuse(`nothing in the model defines "${name}"; export it again`);
  }
}

function refuseOperator({ allNodes, functions }: Shared, first: NodeProto): never {
  const missing = new Set(allNodes.filter((node) => !functions.has(signature(node))).map(qualifiedName));
  const others = [...missing].filter((name) => !OPERATORS.has(name) && name !== qualifiedName(first));
  return refuse(unsupportedOperators(qualifiedName(first), others));
}
