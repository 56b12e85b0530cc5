import { range } from "../../src/base/lists.ts";
import { sizeOf } from "../../src/base/tensor.ts";
import type { TensorInfo } from "../../src/runtime/manifest.ts";
import { type NodeSpec, node, type TensorSpec, writeModel } from "../support/onnx-writer.ts";
import { Random } from "../support/random.ts";

/** Gathers the nodes and weights of a network on the input `x`. */
export class Network {
  readonly nodes: NodeSpec[] = [];
  readonly initializers: Record<string, TensorSpec> = {};
  private readonly random: Random;
  readonly features: number;

  constructor(features: number, random = new Random(1)) {
    this.features = features;
    this.random = random;
  }

  add(operator: string, inputs: string, attributes?: NodeSpec["attributes"]) {
    const name = `${operator}${this.nodes.length}`;
    this.nodes.push({ ...node(name, operator, inputs, attributes), name });
    return name;
  }

  constant(tensor: TensorSpec) {
    const name = `c${Object.keys(this.initializers).length}`;
    this.initializers[name] = tensor;
    return name;
  }

  weights(dims: number[], scale: number) {
    return this.constant({ dims, data: this.random.floats(dims, scale).data });
  }

  /** Scaled so that the outputs vary as much as the inputs. */
  dense(x: string, from: number, to: number) {
    return this.add("Gemm", `${x} ${this.weights([from, to], Math.sqrt(6 / from))} ${this.weights([to], 0.3)}`);
  }

  write(outputs: string[]) {
    return writeModel({
      inputs: { x: [1, this.features] },
      nodes: this.nodes,
      initializers: this.initializers,
      outputs,
    });
  }
}

export function mlp([features, ...widths]: number[], activation = "Relu") {
  const network = new Network(features);
  const last = widths.reduce(
    (x, width, i) => network.dense(i > 0 ? network.add(activation, x) : x, widths[i - 1] ?? features, width),
    "x",
  );
  return network.write([last]);
}

export const normalData = (count: number) => (inputs: readonly Pick<TensorInfo, "name" | "dims">[]) => {
  const random = new Random(2);
  const normal = () => Math.sqrt(-2 * Math.log(1 - random.uniform())) * Math.cos(2 * Math.PI * random.uniform());
  return range(count).map(() =>
    Object.fromEntries(inputs.map(({ name, dims }) => [name, Float32Array.from(range(sizeOf(dims)), normal)])),
  );
};

export const ACTIVATIONS =
  "Relu LeakyRelu Tanh Sigmoid Gelu Elu Softplus Softsign HardSigmoid HardSwish Mish Abs Softmax LogSoftmax".split(" ");

/** Separate small networks on one input, of every kind of layer. */
export function randomNetwork(
  random: Random,
  branches: number,
  network = new Network(6, random),
  outputs: string[] = [],
) {
  for (const _ of range(branches)) {
    const width = random.int(2, 7);
    const [a, b] = range(2).map(() =>
      network.add(random.pick(ACTIVATIONS), network.dense("x", network.features, width)),
    );
    const joined = network.add(random.pick(["Add", "Sub", "Mul", "Max", "Min"]), `${a} ${b}`);
    outputs.push(network.dense(joined, width, random.int(1, 3)));
  }
  return network.write(outputs);
}
