import type { Node } from "../../../graph/node.ts";
import type { Operand, Ops } from "../../../graph/ops.ts";
import { check } from "../../checks.ts";
import type { Family, OperatorCall } from "../call.ts";
import { clamp, power, scaled } from "./common.ts";

export interface ActivationRule {
  /** The defaults of alpha and beta, for as many of them as the function takes. */
  readonly defaults: readonly number[];
  /** What the coefficients are called, if not alpha and beta. */
  readonly names?: readonly string[];
  readonly apply: (ops: Ops, x: Node, ...coefficients: number[]) => Node;
}

const leaky = (ops: Ops, x: Node, slope: Operand): Node => ops.where(ops.apply("lt", x, 0), ops.mul(x, slope), x);
const hardSigmoid = (ops: Ops, x: Node, alpha: number, beta: number): Node =>
  clamp(ops, ops.add(ops.mul(x, alpha), beta), 0, 1);

function elu(ops: Ops, x: Node, alpha: number, exponent = x): Node {
  return ops.where(ops.apply("lt", x, 0), scaled(ops, ops.sub(ops.apply("exp", exponent), 1), alpha), x);
}

/** Those that a recurrent layer can also name for its gates. */
export const ACTIVATIONS: Readonly<Record<string, ActivationRule>> = {
  Relu: { defaults: [], apply: (ops, x) => ops.apply("max", x, 0) },
  Tanh: { defaults: [], apply: (ops, x) => ops.apply("tanh", x) },
  Sigmoid: { defaults: [], apply: (ops, x) => ops.apply("sigmoid", x) },
  Softplus: { defaults: [], apply: (ops, x) => ops.apply("softplus", x) },
  Softsign: { defaults: [], apply: (ops, x) => ops.div(x, ops.add(ops.apply("abs", x), 1)) },
  LeakyRelu: { defaults: [0.01], apply: leaky },
  ThresholdedRelu: { defaults: [1], apply: (ops, x, alpha) => ops.where(ops.apply("lt", alpha, x), x, 0) },
  Elu: { defaults: [1], apply: (ops, x, alpha) => elu(ops, x, alpha) },
  HardSigmoid: { defaults: [0.2, 0.5], apply: hardSigmoid },
};

export const SELU: ActivationRule = {
  defaults: [1.6732632423543772, 1.0507009873554805],
  names: ["alpha", "gamma"],
  apply: (ops, x, alpha, gamma) => ops.mul(elu(ops, x, alpha), gamma),
};

export const HARD_SWISH: ActivationRule = {
  defaults: [],
  apply: (ops, x) => ops.mul(x, hardSigmoid(ops, x, 1 / 6, 0.5)),
};

export const swish = (ops: Ops, x: Node, alpha: number): Node =>
  ops.mul(x, ops.apply("sigmoid", scaled(ops, x, alpha)));

const gated = (ops: Ops, x: Node, curve: Node): Node => ops.mul(ops.mul(x, 0.5), ops.add(curve, 1));

export const gelu = (ops: Ops, x: Node): Node => gated(ops, x, ops.apply("erf", ops.mul(x, Math.SQRT1_2)));

export const tanhGelu = (ops: Ops, x: Node): Node =>
  gated(ops, x, ops.apply("tanh", ops.mul(ops.add(x, ops.mul(power(ops, x, 3), 0.044715)), Math.sqrt(2 / Math.PI))));

/** An activation of input 0, with its coefficients in the attributes whose names start with `prefix`. */
export function standalone(
  { defaults, names = ["alpha", "beta"], apply }: ActivationRule,
  prefix = "",
): (ops: Ops, call: OperatorCall) => Node {
  return (ops, call) => apply(ops, call.input(0), ...defaults.map((value, i) => call.float(prefix + names[i], value)));
}

export const activations: Family = {
  title: "Activations",
  operators: {
    ...Object.fromEntries(Object.entries(ACTIVATIONS).map(([name, activation]) => [name, standalone(activation)])),
    PRelu: (ops, call) => leaky(ops, call.input(0), call.input(1)),
    Selu: standalone(SELU),
    Celu: (ops, call) => {
      const x = call.input(0);
      const alpha = call.float("alpha", 1);
      return elu(ops, x, alpha, scaled(ops, x, 1 / alpha));
    },
    HardSwish: standalone(HARD_SWISH),
    Swish: (ops, call) => swish(ops, call.input(0), call.float("alpha", 1)),
    Mish: (ops, call) => ops.mul(call.input(0), ops.apply("tanh", ops.apply("softplus", call.input(0)))),
    Gelu: (ops, call) => call.choice("approximate", { none: gelu, tanh: tanhGelu })(ops, call.input(0)),
    Shrink: (ops, call) => {
      const x = ops.cast(call.input(0), call.input(0).dtype === "float32" ? "float32" : "float64");
      const [bias, threshold] = [call.float("bias", 0), call.float("lambd", 0.5)];
      const above = ops.where(ops.apply("lt", threshold, x), ops.sub(x, bias), 0);
      return ops.cast(ops.where(ops.apply("lt", x, -threshold), ops.add(x, bias), above), call.input(0).dtype);
    },
    Dropout: (ops, call) => {
      call.ignore("ratio", "seed");
      check(
        !call.optional(2) || !call.integer(2, "training_mode"),
        "it is in training mode; export the model in evaluation mode",
      );
      return [call.input(0), ops.full("bool", call.input(0).shape, 1)];
    },
  },
  notes: { Dropout: "Evaluation mode only." },
};
