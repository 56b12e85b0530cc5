// Sequences and optionals. A sequence's length is known while compiling, so it is a plain list of tensors.
import { range } from "../../../base/lists.ts";
import { sameShape } from "../../../base/tensor.ts";
import type { Node } from "../../../graph/node.ts";
import type { Ops } from "../../../graph/ops.ts";
import { check, refuse } from "../../checks.ts";
import { axisIn, type Family, type OperatorCall } from "../call.ts";
import type { OnnxValue } from "../element-types.ts";
import { provided, refuseLength } from "../selection.ts";
import { type AnyValue, asOptional, describeValue, isPlain, isTensor, type SequenceValue } from "../values.ts";
import { take } from "./indexing.ts";
import { splitInto } from "./layout.ts";

/** The most tensors in a sequence. */
const MAX_ITEMS = 2 ** 16;

function sequenceOf(items: readonly OnnxValue[]): SequenceValue {
  check(items.length <= MAX_ITEMS, `a sequence of ${items.length} tensors is past the limit of ${MAX_ITEMS}`);
  return { items };
}

function itemsOf(call: OperatorCall): readonly OnnxValue[] {
  const value = call.operand(0);
  return "items" in value ? value.items : refuse(`input 0 is ${describeValue(value)}, but must be a sequence`);
}

const nodeOf = ({ node, selection }: OnnxValue): Node =>
  selection ? refuseLength("it cannot take a tensor whose length depends on data") : node;

/** The position in input `index`, which may be as great as `last`. */
function positionIn(call: OperatorCall, index: number, length: number, last: number): number {
  const position = call.optional(index) ? call.integer(index, "position") : last;
  check(
    last >= 0 && position >= -length && position <= last,
    `position ${position} is outside a sequence of ${length} tensors; compile for the shapes that the model was exported with`,
  );
  return position < 0 ? position + length : position;
}

function sequenceAt(ops: Ops, call: OperatorCall): OnnxValue {
  const items = itemsOf(call);
  const position = ops.reshape(call.input(1), []);
  const stacks = (item: OnnxValue): boolean => isPlain(item) && sameShape(item.node.shape, items[0].node.shape);
  if (position.known || items.length === 0 || !items.every(stacks))
    return items[positionIn(call, 1, items.length, items.length - 1)];
  return { ...items[0], node: take(ops, ops.stack(items.map(nodeOf), 0), 0, position) };
}

function splitToSequence(ops: Ops, call: OperatorCall): SequenceValue {
  const { half } = call.value(0);
  const x = nodeOf(call.value(0));
  const axis = call.axis(x, 0);
  const extent = x.shape[axis];
  const split = call.optional(1, 0, 1);
  const evenly = (size: number): number[] => {
    check(size > 0 && extent / size <= MAX_ITEMS, `it must split into 1 to ${MAX_ITEMS} parts`);
    return range(Math.ceil(extent / size)).map((i) => Math.min(size, extent - i * size));
  };
  const sizes = split?.shape.length ? call.integers(1, "split") : evenly(split ? call.integer(1, "split") : 1);
  // The standard ignores keepdims where `split` is given. PyTorch's unbind and ONNX Runtime heed it with a scalar.
  const drops = !call.flag("keepdims", true) && !split?.shape.length && sizes.every((size) => size === 1);
  return sequenceOf(
    splitInto(ops, x, axis, sizes).map((part) => ({ node: drops ? ops.at(part, axis, 0) : part, half })),
  );
}

function concatFromSequence(ops: Ops, call: OperatorCall): OnnxValue {
  const items = itemsOf(call);
  check(items.length > 0, "its sequence is empty, so its result has no shape");
  const parts = items.map(nodeOf);
  const rank = parts[0].shape.length;
  check(
    parts.every(({ shape }) => shape.length === rank),
    "the tensors of its sequence differ in rank",
  );
  const stacks = call.flag("new_axis");
  const axis = axisIn(rank + Number(stacks), call.int("axis"));
  return { node: stacks ? ops.stack(parts, axis) : ops.concat(parts, axis), half: items[0].half };
}

function sequenceMap(_: Ops, call: OperatorCall): SequenceValue[] {
  const { length } = itemsOf(call);
  const body = call.get("graph", "body");
  const operands = call.operands.map((_, i) => call.operand(i));
  check(
    operands.every((value) => !("items" in value) || value.items.length === length),
    "its sequences differ in length",
  );
  const results = range(length).map((i) => {
    const args = operands.map((value) => ("items" in value ? value.items[i] : value));
    const outputs = call.surroundings.lowerSubgraph(body, args);
    return outputs.every(isTensor) ? outputs : refuse("its body must return tensors");
  });
  return body.outputs.map((_, output) => sequenceOf(results.map((outputs) => outputs[output])));
}

function optionalElement(ops: Ops, call: OperatorCall): AnyValue {
  const { present, element } = asOptional(ops, call.operand(0));
  check(element, "its optional is empty");
  if (present.known) return element;
  const checked = (tensor: OnnxValue): OnnxValue => ({ ...tensor, node: provided(ops, present, tensor.node) });
  if ("items" in element) return { items: element.items.map(checked) };
  return isTensor(element) ? checked(element) : element;
}

export const containers: Family = {
  title: "Sequences and optionals",
  operators: {
    SequenceEmpty: (_, call) => {
      call.ignore("dtype");
      return sequenceOf([]);
    },
    SequenceConstruct: (_, call) => sequenceOf(call.operands.map((_, i) => call.value(i))),
    SequenceInsert: (_, call) => {
      const items = itemsOf(call);
      return sequenceOf(items.toSpliced(positionIn(call, 2, items.length, items.length), 0, call.value(1)));
    },
    SequenceErase: (_, call) => {
      const items = itemsOf(call);
      return sequenceOf(items.toSpliced(positionIn(call, 1, items.length, items.length - 1), 1));
    },
    SequenceAt: sequenceAt,
    SequenceLength: (ops, call) => ops.full("int64", [], itemsOf(call).length),
    SequenceMap: sequenceMap,
    SplitToSequence: splitToSequence,
    ConcatFromSequence: concatFromSequence,
    Optional: (ops, call) => {
      call.ignore("type");
      const [element] = call.operands;
      return { present: ops.full("bool", [], element ? 1 : 0), element };
    },
    OptionalHasElement: (ops, { operands: [value] }) =>
      value ? asOptional(ops, value).present : ops.full("bool", [], 0),
    OptionalGetElement: optionalElement,
  },
  notes: {
    OptionalGetElement: "A run fails if the optional turns out to be empty.",
    SequenceAt: "The position may come at run time if all the tensors have one shape.",
    SequenceInsert: `A sequence's length must be known when compiling, and is at most ${MAX_ITEMS}. A loop that carries one is unrolled.`,
  },
};
