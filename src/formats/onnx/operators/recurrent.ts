import { range } from "../../../base/lists.ts";
import { formatShape, type Shape, sameShape } from "../../../base/tensor.ts";
import type { Node } from "../../../graph/node.ts";
import type { Ops } from "../../../graph/ops.ts";
import { check, choose, refuse } from "../../checks.ts";
import type { Family, Lowering, OperatorCall } from "../call.ts";
import { numbersOf, peek } from "../static-values.ts";
import { ACTIVATIONS, type ActivationRule } from "./activations.ts";
import { alongAxis, clamp, positions, withBias } from "./common.ts";

type Transform = (x: Node) => Node;

/** One direction of a layer. The gates lie side by side along the last axis. */
interface Layer {
  readonly hidden: number;
  readonly fromInput: Transform;
  /** Gives all the gates, or only the columns that `part` picks. */
  readonly fromState: (h: Node, part?: Transform) => Node;
  readonly biases?: { readonly input: Node; readonly state: Node };
  readonly peepholes?: Node;
  /** Applied to a gate before its activation. */
  readonly clip: Transform;
  readonly activations: readonly Transform[];
}

export interface Cell {
  readonly gates: number;
  readonly states: number;
  readonly activations: readonly string[];
  /** The next states, the hidden one first. */
  step(ops: Ops, call: OperatorCall, layer: Layer, x: Node, states: readonly Node[]): Node[];
}

export interface Operands {
  readonly sequence: Node;
  /** [directions, features, gates · hidden]. */
  readonly inputWeights: Node;
  /** [directions, hidden, gates · hidden]. */
  readonly stateWeights: Node;
  /** Applied to the hidden state before it meets its weights. */
  readonly roundState?: Transform;
}

function gatesOf(ops: Ops, { hidden }: Layer, x: Node, first: number, count = 1): Node {
  return ops.slice(x, x.shape.length - 1, first * hidden, count * hidden);
}

function allGates(ops: Ops, { fromInput, fromState, biases }: Layer, x: Node, h: Node): Node {
  return ops.add(withBias(ops, fromInput(x), biases && ops.add(biases.input, biases.state)), fromState(h));
}

const RNN: Cell = {
  gates: 1,
  states: 1,
  activations: ["Tanh"],
  step: (ops, _, layer, x, [h]) => [layer.activations[0](layer.clip(allGates(ops, layer, x, h)))],
};

const GRU: Cell = {
  gates: 3,
  states: 1,
  activations: ["Sigmoid", "Tanh"],
  step(ops, call, layer, x, [h]) {
    const {
      biases,
      clip,
      activations: [squash, activate],
    } = layer;
    const part =
      (first: number, count?: number): Transform =>
      (gates) =>
        gatesOf(ops, layer, gates, first, count);
    const fromState = (state: Node, columns: Transform): Node =>
      withBias(ops, layer.fromState(state, columns), biases && columns(biases.state));
    const fromInput = withBias(ops, layer.fromInput(x), biases?.input);
    const resetsLast = call.flag("linear_before_reset");
    const recurrent = fromState(h, part(0, resetsLast ? 3 : 2));
    const [update, reset] = [part(0), part(1)].map((gate) => squash(clip(ops.add(gate(fromInput), gate(recurrent)))));
    const remembered = resetsLast ? ops.mul(reset, part(2)(recurrent)) : fromState(ops.mul(reset, h), part(2));
    const candidate = activate(clip(ops.add(part(2)(fromInput), remembered)));
    return [ops.add(ops.mul(ops.sub(1, update), candidate), ops.mul(update, h))];
  },
};

export const LSTM: Cell = {
  gates: 4,
  states: 2,
  activations: ["Sigmoid", "Tanh", "Tanh"],
  step(ops, call, layer, x, [h, c]) {
    const {
      peepholes,
      clip,
      activations: [squash, activate, emit],
    } = layer;
    const gates = allGates(ops, layer, x, h);
    const gate = (index: number, cell: Node): Node => {
      const sum = gatesOf(ops, layer, gates, index);
      return squash(clip(peepholes ? ops.add(sum, ops.mul(gatesOf(ops, layer, peepholes, index), cell)) : sum));
    };
    // ONNX orders the gates input, output, forget, candidate.
    const input = gate(0, c);
    const forget = call.flag("input_forget") ? ops.sub(1, input) : gate(2, c);
    const next = ops.add(ops.mul(forget, c), ops.mul(input, activate(clip(gatesOf(ops, layer, gates, 3)))));
    return [ops.mul(gate(1, next), emit(next)), next];
  },
};

const GATE_ACTIVATIONS: Readonly<Record<string, ActivationRule>> = {
  ...ACTIVATIONS,
  Affine: { defaults: [1, 0], apply: (ops, x, alpha, beta) => ops.add(ops.mul(x, alpha), beta) },
  ScaledTanh: { defaults: [1, 1], apply: (ops, x, alpha, beta) => ops.mul(ops.apply("tanh", ops.mul(x, beta)), alpha) },
};

/** The activations of every direction in turn. Each takes as many of the listed coefficients as it needs. */
function activationsOf(ops: Ops, call: OperatorCall, usual: string[]): Transform[] {
  const names = call.get("strings", "activations", usual);
  check(names.length >= usual.length, `it needs ${usual.length} activations, not ${names.length}`);
  const listed = ["activation_alpha", "activation_beta"].map((name) => call.get("floats", name, []).values());
  return names.map((name) => {
    const spelling = Object.keys(GATE_ACTIVATIONS).find((known) => known.toLowerCase() === name.toLowerCase());
    const { defaults, apply } = choose("an activation", spelling ?? name, GATE_ACTIVATIONS);
    const coefficients = defaults.map((fallback, i) => listed[i].next().value ?? fallback);
    return (x) => apply(ops, x, ...coefficients);
  });
}

function shaped<T extends Node | undefined>(x: T, name: string, shape: Shape): T {
  if (x && !sameShape(x.shape, shape))
    refuse(`${name} has shape ${formatShape(x.shape)}, but the layer needs ${formatShape(shape)}`);
  return x;
}

/** Which steps of which rows lie inside their sequence, as [time, batch, 1]. Nothing, if all are known to. */
function activeSteps(ops: Ops, lengths: Node | undefined, time: number): Node | undefined {
  const known = lengths && peek(ops, lengths);
  if (!lengths || (known && numbersOf(known).every((length) => length === time))) return undefined;
  return ops.apply("lt", positions(ops, [time, 1, 1], 0), alongAxis(ops, ops.cast(lengths, "int32"), 3, 1));
}

export function recur(ops: Ops, call: OperatorCall, cell: Cell, operands: Operands): Node[] {
  const { inputWeights, stateWeights, roundState = (h) => h } = operands;
  const batchFirst = call.flag("layout");
  const relaid = (x: Node): Node => (batchFirst ? ops.moveAxis(x, 0, 1) : x);
  const backwards = call.choice("direction", { forward: [false], reverse: [true], bidirectional: [false, true] });
  const sequence = relaid(operands.sequence);
  const [[time, batch, features], directions] = [sequence.shape, backwards.length];
  const hidden = call.count("hidden_size", stateWeights.shape[1]);
  const width = cell.gates * hidden;
  shaped(inputWeights, "W, transposed,", [directions, features, width]);
  shaped(stateWeights, "R, transposed,", [directions, hidden, width]);
  const biases = shaped(call.optional(3), "B", [directions, 2 * width]);
  const peepholes = shaped(call.optional(7), "P", [directions, 3 * hidden]);
  const active = activeSteps(ops, shaped(call.optional(4), "sequence_lens", [batch]), time);
  const initial = range(cell.states).map((i) => {
    const given = call.optional(5 + i, 3, 3);
    const shape = [directions, batch, hidden];
    return given ? shaped(relaid(given), "an initial state", shape) : ops.full(sequence.dtype, shape, 0);
  });
  const activations = activationsOf(
    ops,
    call,
    backwards.flatMap(() => cell.activations),
  );
  const limit = call.find("float", "clip");

  const runs = backwards.map((reversed, direction) => {
    const own = (x: Node): Node => ops.at(x, 0, direction);
    const inOrder = (x: Node): Node => (reversed ? ops.reverse(x, 0) : x);
    const layer: Layer = {
      hidden,
      fromInput: (x) => ops.matmul(x, own(inputWeights)),
      fromState: (h, part = (all) => all) => ops.matmul(roundState(h), part(own(stateWeights))),
      biases: biases && { input: ops.slice(own(biases), 0, 0, width), state: ops.slice(own(biases), 0, width, width) },
      peepholes: peepholes && own(peepholes),
      clip: (x) => (limit === undefined ? x : clamp(ops, x, -limit, limit)),
      activations: activations.slice(direction * cell.activations.length),
    };
    const sequences = (active ? [sequence, active] : [sequence]).map(inOrder);
    const { states, rows } = ops.scan(time, initial.map(own), sequences, ({ states, rows: [x, isActive] }) => {
      const next = cell.step(ops, call, layer, x, states);
      if (!active) return { states: next, rows: [next[0]] };
      return {
        states: next.map((value, i) => ops.where(isActive, value, states[i])),
        rows: [ops.where(isActive, next[0], 0)],
      };
    });
    return { states, outputs: inOrder(rows[0]) };
  });
  const outputs = ops.stack(
    runs.map((run) => run.outputs),
    1,
  );
  const finals = range(cell.states).map((i) =>
    relaid(
      ops.stack(
        runs.map((run) => run.states[i]),
        0,
      ),
    ),
  );
  return [batchFirst ? ops.moveAxis(outputs, 2, 0) : outputs, ...finals];
}

function plain(cell: Cell): Lowering {
  return (ops, call) => {
    const [inputWeights, stateWeights] = [1, 2].map((index) => ops.moveAxis(call.input(index, 3, 3), 1, 2));
    return recur(ops, call, cell, { sequence: call.input(0, 3, 3), inputWeights, stateWeights });
  };
}

export const recurrent: Family = {
  title: "Recurrent layers",
  operators: { RNN: plain(RNN), GRU: plain(GRU), LSTM: plain(LSTM) },
};
