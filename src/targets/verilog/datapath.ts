import { invariant } from "../../base/errors.ts";
import { range } from "../../base/lists.ts";
import { sizeOf } from "../../base/tensor.ts";
import type { Node } from "../../graph/node.ts";
import type { Tree } from "../../graph/trees.ts";
import { BOUNDS, boundsOf, hullOf, type IntegerFunction, signedBounds } from "../../passes/fixed-point/bounds.ts";
import type { FixedPoint } from "../../passes/fixed-point/lower.ts";
import { busWidth } from "../../passes/fixed-point/ports.ts";
import { type Algebra, isConstant, unroll } from "../../passes/fixed-point/unroll.ts";
import { DELAY, type RegisterSchedule, signed, type Wire, type WireOperand, widthOf } from "./schedule.ts";
import { multiply, parallelSum, sharedSum } from "./sums.ts";

/** What two levels of six-input look-up tables take in. */
const WIDE_GATE = 36;
const BIT = { low: 0, high: 1 };

const OPERATORS = {
  shr: [">>>", DELAY.none],
  and: ["&", DELAY.gate],
  or: ["|", DELAY.gate],
  xor: ["^", DELAY.gate],
  eq: ["==", DELAY.carry],
  lt: ["<", DELAY.carry],
  le: ["<=", DELAY.carry],
} as const;

function apply(pipeline: RegisterSchedule, fn: IntegerFunction, a: WireOperand, b: WireOperand): WireOperand {
  if (fn === "add" || fn === "sub") return parallelSum(pipeline, [a, b], [1, fn === "add" ? 1 : -1]);
  if (fn === "mul") return isConstant(b) ? parallelSum(pipeline, [a], [b]) : multiply(pipeline, a, b);
  const bounds = BOUNDS[fn](boundsOf(a), boundsOf(b));
  if (fn === "max" || fn === "min") {
    // A clamp to zero, or to an end of what some bits hold, only looks at the high bits.
    const delay =
      isConstant(b) && Number.isInteger(Math.log2(b < 0 ? -b : b + 1)) ? DELAY.gate : DELAY.carry + DELAY.gate;
    const choose = (x: string, y: string): string => `${x} ${fn === "max" ? "<" : ">"} ${y} ? ${y} : ${x}`;
    return pipeline.logic(bounds, delay, [a, b], (x, y) => choose(signed(x), signed(y)));
  }
  const [operator, delay] = OPERATORS[fn];
  return pipeline.logic(bounds, delay, [a, b], (x, y) => `${signed(x)} ${operator} ${signed(y)}`);
}

/** A bit, and whether it must be set. */
type Condition = readonly [Wire, boolean];

function allOf(pipeline: RegisterSchedule, conditions: readonly Condition[]): Wire {
  if (conditions.length > WIDE_GATE) {
    return allOf(pipeline, [...conditions.slice(WIDE_GATE), [allOf(pipeline, conditions.slice(0, WIDE_GATE)), true]]);
  }
  const print = (...bits: Wire[]): string =>
    bits.map(({ name }, i) => (conditions[i][1] ? name : `!${name}`)).join(" && ");
  return pipeline.logic(
    BIT,
    DELAY.carry,
    conditions.map(([bit]) => bit),
    print,
  );
}

/** All the leaves check their paths at once, so depth costs no cycles. The tree's value is the sum of these parts. */
function partsOfTree(pipeline: RegisterSchedule, root: Tree, bits: readonly WireOperand[]): WireOperand[] {
  const leaves: { value: number; reached: Wire }[] = [];
  const visit = (tree: Tree, path: readonly Condition[]): void => {
    if (isConstant(tree)) {
      if (tree !== 0) leaves.push({ value: tree, reached: allOf(pipeline, path) });
      return;
    }
    const bit = bits[tree.test.feature];
    invariant(!isConstant(bit), "a fixed-point tree tests only bits that vary");
    visit(tree.left, [...path, [bit, false]]);
    visit(tree.right, [...path, [bit, true]]);
  };
  visit(root, []);
  return range(Math.ceil(leaves.length / WIDE_GATE)).map((part) => {
    const some = leaves.slice(part * WIDE_GATE, (part + 1) * WIDE_GATE);
    const bounds = hullOf([0, ...some.map(({ value }) => value)]);
    const width = widthOf(bounds);
    const print = (...reached: Wire[]): string =>
      reached.map(({ name }, i) => `{${width}{${name}}} & ${width}'d${some[i].value}`).join(" | ");
    return pipeline.logic(
      bounds,
      DELAY.carry,
      some.map(({ reached }) => reached),
      print,
    );
  });
}

const circuitsOf = (pipeline: RegisterSchedule, reuse: number): Algebra<Wire> => ({
  map({ fn }, operands) {
    const [a, b, c] = operands;
    // No cast in a fixed-point graph changes a value.
    if (fn === "cast") return a;
    if (fn !== "select") {
      invariant(fn in BOUNDS, `${fn} is not a fixed-point function`);
      return apply(pipeline, fn as IntegerFunction, a, b);
    }
    return pipeline.logic(
      hullOf([b, c]),
      DELAY.gate,
      operands,
      (x, y, z) => `|${signed(x)} ? ${signed(y)} : ${signed(z)}`,
    );
  },
  contract: (_, terms, weights) => sharedSum(pipeline, terms, weights, reuse),
  gather: (_, table, index) => pipeline.read([table], index)[0],
  forest({ trees }, bits) {
    const parts = trees.flatMap((tree) => partsOfTree(pipeline, tree, bits));
    return parallelSum(pipeline, parts, Array(parts.length).fill(1));
  },
});

/** Lays out the logic from `s_axis_tdata` to `result`, which is complete in `lastStage`. */
export function buildDatapath(
  pipeline: RegisterSchedule,
  { graph, inputs, outputs }: FixedPoint,
  reuse: number,
): { lastStage: number; assignments: string[] } {
  const given = new Map<Node, Wire[]>();
  for (const [i, { dims, firstBit, bits }] of inputs.entries()) {
    // The sender may have used the whole cycle, so all logic waits for the first register.
    const field = (k: number): Wire =>
      pipeline.net(signedBounds(bits), 0, DELAY.cycle, `s_axis_tdata[${firstBit + k * bits} +: ${bits}]`);
    given.set(graph.inputs[i], range(sizeOf(dims)).map(field));
  }
  const results = unroll(graph.outputs, given, circuitsOf(pipeline, reuse));
  const lastStage = Math.max(1, pipeline.startFor(results.flat(), DELAY.none).stage);
  const overflowFlag = { firstBit: busWidth(outputs), bits: 1 };
  const assignments = [...outputs, overflowFlag].flatMap(({ firstBit, bits }, i) =>
    results[i].map(
      (x, k) => `assign result[${firstBit + k * bits} +: ${bits}] = ${signed(pipeline.at(x, lastStage))};`,
    ),
  );
  return { lastStage, assignments };
}
