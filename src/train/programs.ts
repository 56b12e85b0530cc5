// The two graphs that a trainer compiles. Parameters are inputs of both, so the code serves any values.
import { roundUp, total } from "../base/lists.ts";
import { ALIGNMENT } from "../base/machine.ts";
import { sizeOf } from "../base/tensor.ts";
import { check } from "../formats/checks.ts";
import type { Graph, ModelGraph, Node, NodeOf } from "../graph/node.ts";
import { Ops } from "../graph/ops.ts";
import { differentiate } from "../passes/gradient/differentiate.ts";
import type { OptimizerSettings } from "./options.ts";

const BETA1 = 0.9;
const BETA2 = 0.999;
const EPSILON = 1e-8;
/** The rows and the targets come before the parameters. */
const DATA_INPUTS = 2;

/** In session memory each tensor starts on a cache line. */
export const paddedSize = (size: number): number => roundUp(size, ALIGNMENT / Float32Array.BYTES_PER_ELEMENT);

/** The objective's arguments, with its parameters cut from one flat input. */
function argumentsFor(ops: Ops, { inputs }: Graph): { inputs: NodeOf<"input">[]; args: Node[] } {
  const [data, tensors] = [inputs.slice(0, DATA_INPUTS), inputs.slice(DATA_INPUTS)];
  const flat = ops.input("parameters", "float32", [total(tensors.map(({ shape }) => paddedSize(sizeOf(shape))))]);
  let end = 0;
  const parts = tensors.map(({ shape }) => {
    const part = ops.reshape(ops.slice(flat, 0, end, sizeOf(shape)), shape);
    end += paddedSize(sizeOf(shape));
    return part;
  });
  return { inputs: [...data, flat], args: [...data, ...parts] };
}

export function evaluationGraph(objective: Graph): ModelGraph {
  const ops = new Ops();
  const { inputs, args } = argumentsFor(ops, objective);
  return { inputs, outputs: ops.inline(objective, args), outputNames: ["losses", "predictions"] };
}

const SCALARS = 5;

/** Fills the step's input `scalars`. Steps count from 1. */
export function setScalars(scalars: Float32Array, settings: OptimizerSettings, step: number): void {
  const { learningRate, weightDecay, clip, proximal } = settings;
  scalars[0] = learningRate / (1 - BETA1 ** step);
  scalars[1] = 1 / Math.sqrt(1 - BETA2 ** step);
  scalars[2] = learningRate * weightDecay;
  scalars[3] = clip || Infinity;
  scalars[4] = proximal;
}

/** One step of AdamW, as PyTorch defines it. `reached` tells for each tensor whether it has a gradient; if not, it stays. */
export function stepGraph(objective: Graph): { graph: ModelGraph; reached: boolean[] } {
  const ops = new Ops();
  const { inputs, args } = argumentsFor(ops, objective);
  const parameters = inputs[DATA_INPUTS];
  const tensors = objective.inputs.slice(DATA_INPUTS);
  const mean = { ...objective, outputs: [ops.mean(objective.outputs[0], [0])] };
  const { outputs, gradients } = differentiate(ops, mean, args, tensors);
  const reached = gradients.map((gradient) => gradient !== undefined);
  check(
    reached.includes(true),
    "the output has no gradient with respect to the chosen weights: it ignores them, or rounds",
  );

  ops.origin = "optimizer";
  const flatten = (values: readonly (Node | undefined)[]): Node =>
    ops.concat(
      tensors.map(({ shape }, i) => {
        const size = sizeOf(shape);
        return ops.pad(
          ops.reshape(values[i] ?? ops.full("float32", shape, 0), [size]),
          0,
          0,
          paddedSize(size) - size,
          0,
        );
      }),
      0,
    );
  const gradient = flatten(gradients);
  const decays = reached.includes(false) ? flatten(gradients.map((g) => g && ops.full("float32", g.shape, 1))) : 1;
  const [first, second, anchor] = ["first", "second", "anchor"].map((name) =>
    ops.input(name, "float32", parameters.shape),
  );
  const scalars = ops.input("scalars", "float32", [SCALARS]);
  const [rate, unbias, decay, clip, proximal] = [0, 1, 2, 3, 4].map((i) => ops.at(scalars, 0, i));

  const pulled = ops.add(gradient, ops.mul(proximal, ops.sub(parameters, anchor)));
  const norm = ops.apply("sqrt", ops.contract(pulled, pulled, 1));
  const clipped = ops.mul(pulled, ops.apply("min", ops.div(clip, ops.add(norm, 1e-6)), 1));
  const blend = (old: Node, beta: number, fresh: Node): Node => ops.add(ops.mul(old, beta), ops.mul(fresh, 1 - beta));
  const [nextFirst, nextSecond] = [blend(first, BETA1, clipped), blend(second, BETA2, ops.mul(clipped, clipped))];
  const move = ops.div(ops.mul(nextFirst, rate), ops.add(ops.mul(ops.apply("sqrt", nextSecond), unbias), EPSILON));
  const next = ops.sub(parameters, ops.add(ops.mul(ops.mul(parameters, decay), decays), move));
  const results = { loss: outputs[0], norm, gradient, parameters: next, first: nextFirst, second: nextSecond };
  return {
    graph: {
      inputs: [...inputs, first, second, anchor, scalars],
      outputs: Object.values(results),
      outputNames: Object.keys(results),
    },
    reached,
  };
}
