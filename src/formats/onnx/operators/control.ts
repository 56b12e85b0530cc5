import { PretickError } from "../../../base/errors.ts";
import { range } from "../../../base/lists.ts";
import { sameShape } from "../../../base/tensor.ts";
import type { Node } from "../../../graph/node.ts";
import type { Ops } from "../../../graph/ops.ts";
import { at, check, refuse } from "../../checks.ts";
import { MAX_TABLE } from "../budget.ts";
import { axisIn, type Family, type OperatorCall, type Result } from "../call.ts";
import { guardedBy } from "../guard.ts";
import { peekScalar } from "../static-values.ts";
import { type AnyValue, describeValue, eitherOfEach, isPlain } from "../values.ts";
import { positions } from "./common.ts";

/** A loop that cannot be a scan is written out, for at most this many iterations. */
const MAX_UNROLLED = 4096;

function conditional(ops: Ops, call: OperatorCall): AnyValue[] {
  const branches = ["else_branch", "then_branch"].map((name) => call.get("graph", name));
  const lower = (taken: number): AnyValue[] => call.surroundings.lowerSubgraph(branches[Number(taken !== 0)], []);
  const condition = ops.reshape(plainNode(call.value(0)), []);
  if (condition.known) return lower(call.integer(0, "cond"));
  const [otherwise, then] = [ops.not(condition), condition].map((guard, i) => guardedBy(ops, guard, () => lower(i)));
  return (
    eitherOfEach(ops, condition, then, otherwise) ??
    at("its branches give different shapes or lengths", () => lower(call.integer(0, "cond")))
  );
}

function plainNode(value: AnyValue): Node {
  return isPlain(value) ? value.node : refuse(`it needs a tensor of fixed shape, not ${describeValue(value)}`);
}

function lowerBody(call: OperatorCall, args: readonly AnyValue[], leastOutputs: number): AnyValue[] {
  const outputs = call.surroundings.lowerSubgraph(call.get("graph", "body"), args);
  check(outputs.length >= leastOutputs, "its body does not return every carried value");
  return outputs;
}

/** Gives `nodes` the float formats of the inputs that they stand for, from `firstInput` on. */
const standingFor = (call: OperatorCall, nodes: readonly Node[], firstInput: number): AnyValue[] =>
  nodes.map((node, i) => ({ node, half: call.values[firstInput + i]?.half }));

/** A scan over `operands`, which stand for the node's inputs from `firstInput` on. */
function scanOver(ops: Ops, call: OperatorCall, operands: readonly Node[], firstInput: number): Node[] {
  const stateCount = operands.length - call.count("num_scan_inputs");
  check(stateCount >= 0, "it has fewer inputs than it scans");
  const setting = (name: string): ((i: number) => number) => {
    const listed = call.get("ints", name, []);
    return (i) => listed[i] ?? 0;
  };
  const [inputAxis, outputAxis] = [setting("scan_input_axes"), setting("scan_output_axes")];
  const inputDirection = setting(call.opset < 9 ? "directions" : "scan_input_directions");
  const outputDirection = setting("scan_output_directions");
  const oriented = (x: Node, direction: number): Node => (direction ? ops.reverse(x, 0) : x);

  const sequences = operands
    .slice(stateCount)
    .map((x, i) => oriented(ops.moveAxis(x, axisIn(x.shape.length, inputAxis(i)), 0), inputDirection(i)));
  const { states, rows } = ops.scan(sequences[0].shape[0], operands.slice(0, stateCount), sequences, (now) => {
    const outputs = lowerBody(call, standingFor(call, [...now.states, ...now.rows], firstInput), stateCount).map(
      plainNode,
    );
    return { states: outputs.slice(0, stateCount), rows: outputs.slice(stateCount) };
  });
  return [
    ...states,
    ...rows.map((x, i) => ops.moveAxis(oriented(x, outputDirection(i)), 0, axisIn(x.shape.length, outputAxis(i)))),
  ];
}

function scan(ops: Ops, call: OperatorCall): Node[] {
  if (call.opset >= 9) return scanOver(ops, call, call.variadic(), 0);
  // In opset 8 every operand has a leading batch axis.
  check(!call.optional(0), "sequence lengths are not supported; export the model with opset 9 or later");
  const operands = range(call.values.length)
    .slice(1)
    .map((i) => call.input(i, 1));
  const batch = call.input(1).shape[0];
  check(batch > 0 && batch <= MAX_UNROLLED, `its batch must be from 1 to ${MAX_UNROLLED}`);
  return stackEach(
    ops,
    range(batch).map((i) =>
      scanOver(
        ops,
        call,
        operands.map((x) => ops.at(x, 0, i)),
        1,
      ),
    ),
  );
}

/** Stacks the first result of every iteration, then the second, and so on. */
function stackEach(ops: Ops, iterations: readonly (readonly Node[])[]): Node[] {
  return iterations[0].map((first, i) => {
    const parts = iterations.map((results) => results[i]);
    check(
      parts.every(({ shape }) => sameShape(shape, first.shape)),
      "a stacked output changes shape between iterations",
    );
    return ops.stack(parts, 0);
  });
}

interface Trip {
  readonly proceed: Node;
  readonly states: readonly AnyValue[];
  readonly rows: readonly Node[];
}

function iterate(ops: Ops, call: OperatorCall, iteration: Node, carried: readonly AnyValue[]): Trip {
  const always = ops.full("bool", [], 1);
  const [proceed, ...outputs] = lowerBody(
    call,
    [{ node: iteration }, { node: always }, ...carried],
    1 + carried.length,
  );
  return {
    // A loop that is given no condition ignores its body's.
    proceed: call.optional(1) ? ops.reshape(plainNode(proceed), []) : always,
    states: outputs.slice(0, carried.length),
    rows: outputs.slice(carried.length).map(plainNode),
  };
}

/** Runs every trip. Once the condition fails, the carried values stay as they are. */
function rolledLoop(ops: Ops, call: OperatorCall, trips: number, start: Node, initial: readonly Node[]): Node[] {
  const counter = positions(ops, [trips], 0, "int64");
  const isTrue = (condition: Node): boolean => peekScalar(ops, condition) === 1;
  const { states, rows } = ops.scan(
    trips,
    [start, ...initial],
    [counter],
    ({ states: [running, ...carried], rows: [iteration] }) => {
      const next = guardedBy(ops, running, () => iterate(ops, call, iteration, standingFor(call, carried, 2)));
      const states = next.states.map(plainNode);
      if (trips === 0 || (isTrue(start) && isTrue(next.proceed)))
        return { states: [running, ...states], rows: next.rows };
      check(next.rows.length === 0, "the length of its stacked outputs depends on its condition");
      const kept = states.map((state, i) => ops.select(ops.broadcast(running, state.shape), state, carried[i]));
      return { states: [ops.apply("and", running, next.proceed), ...kept], rows: [] };
    },
  );
  return [...states.slice(1), ...rows];
}

function unrolledLoop(
  ops: Ops,
  call: OperatorCall,
  trips: number,
  start: Node,
  initial: readonly AnyValue[],
): Result[] {
  const holds = (condition: Node): boolean => call.surroundings.requireKnown(condition, "its condition")[0] !== 0;
  const iterations: (readonly Node[])[] = [];
  let [proceed, states] = [start, initial];
  while (iterations.length < trips) {
    const counter = ops.full("int64", [], iterations.length);
    if (!proceed.known && trips <= MAX_UNROLLED) {
      // The trip may not count, which it can hide if it leaves every shape and length as it was.
      const next = guardedBy(ops, proceed, () => iterate(ops, call, counter, states));
      const kept = next.rows.length === 0 && eitherOfEach(ops, proceed, next.states, states);
      if (kept) {
        [proceed, states] = [ops.apply("and", proceed, next.proceed), kept];
        iterations.push([]);
        continue;
      }
    }
    if (!holds(proceed)) break;
    check(
      iterations.length < MAX_UNROLLED,
      `it must be unrolled, but runs past the limit of ${MAX_UNROLLED} iterations`,
    );
    const next = iterate(ops, call, counter, states);
    [proceed, states] = [next.proceed, next.states];
    iterations.push(next.rows);
  }
  return [...states, ...(iterations.length > 0 ? stackEach(ops, iterations) : [])];
}

function loop(ops: Ops, call: OperatorCall): Result[] {
  const start = ops.reshape(call.optional(1) ?? ops.full("bool", [], 1), []);
  const bound = call.optional(0) ? Math.max(call.integer(0, "M"), 0) : Infinity;
  const trips = peekScalar(ops, start) === 0 ? 0 : bound;
  const initial = range(call.values.length)
    .slice(2)
    .map((i) => call.operand(i));
  const { origin } = ops;
  try {
    if (trips <= MAX_TABLE && initial.every(isPlain))
      return rolledLoop(ops, call, trips, start, initial.map(plainNode));
  } catch (error) {
    // A shape or the exit may depend on the iteration. If the fault is another, unrolling meets it again.
    if (!(error instanceof PretickError) || trips === 0) throw error;
    ops.origin = origin;
  }
  return unrolledLoop(ops, call, trips, start, initial);
}

export const control: Family = {
  title: "Control flow",
  operators: { If: conditional, Scan: scan, Loop: loop },
  notes: {
    If: "On a run-time condition both branches run, so they must give the same shapes. A run-time index is checked only in the branch taken.",
    Loop:
      "Needs a known trip count or a known condition. A run-time condition is allowed if nothing is stacked; every trip then runs. " +
      `A loop whose shapes change is unrolled, up to ${MAX_UNROLLED} iterations.`,
  },
};
