import { range } from "../../src/base/lists.ts";
import { sizeOf, type Tensor, tensorOf } from "../../src/base/tensor.ts";
import { takeAlong } from "../../src/formats/onnx/operators/indexing.ts";
import { along } from "../../src/graph/index-map.ts";
import type { ModelGraph, Node } from "../../src/graph/node.ts";
import { Ops } from "../../src/graph/ops.ts";
import type { Random } from "./random.ts";

/** Around the vector widths, where tails and remainders go wrong. */
const EXTENTS = [1, 2, 3, 4, 5, 7, 8, 9, 12, 15, 16, 17, 24, 31, 33, 48, 67];
const MAX_ELEMENTS = 6000;

/** Builds well-conditioned graphs out of the layers that models are made of, with every value of order 1. */
export class GraphMaker {
  readonly ops = new Ops();
  readonly pool: Node[] = [];
  readonly random: Random;

  constructor(random: Random) {
    this.random = random;
  }

  /** A scalar that some layers add in: tests make it an input. */
  context = this.ops.full("float32", [], 0.25);

  extent = () => this.random.pick(EXTENTS);
  axis = (x: Node) => this.random.int(0, x.shape.length - 1);
  weights = (dims: number[], scale = 1) => this.ops.parameter("w", this.random.floats(dims, scale));

  linear(x: Node, width = this.extent()) {
    const depth = x.shape.at(-1) as number;
    const product = this.ops.matmul(x, this.weights([depth, width], 1.7 / Math.sqrt(depth)));
    return this.random.chance(0.7) ? this.ops.add(product, this.weights([width])) : product;
  }

  /** Something that broadcasts to `x`: an earlier value if one fits. */
  partner(x: Node) {
    const fits = (y: Node) =>
      y !== x &&
      y.shape.length <= x.shape.length &&
      y.shape.every((n, i) => n === 1 || n === x.shape.at(i - y.shape.length));
    const known = this.pool.filter(fits);
    return known.length > 0
      ? this.random.pick(known)
      : this.weights(x.shape.map((n) => (this.random.chance() ? n : 1)));
  }

  /** Windows of `size` along `axis`, as a new last axis. */
  windows(x: Node, axis: number, size: number) {
    const { ops, random } = this;
    const [stride, dilation] = [random.pick([1, 1, 1, 2]), random.pick([1, 1, 2])];
    const span = (size - 1) * dilation;
    const before = x.shape[axis] > span ? random.pick([0, span, span >> 1]) : span;
    const padded = ops.pad(x, axis, before, random.pick([0, 0, span >> 1]), 0);
    const rank = x.shape.length;
    const shape = [...padded.shape.with(axis, Math.floor((padded.shape[axis] - span - 1) / stride) + 1), size];
    const coordinates = range(rank).map((own) => along(rank + 1, own));
    return ops.view(padded, {
      shape,
      coordinates: coordinates.with(axis, {
        offset: 0,
        steps: along(rank + 1, axis, stride).steps.with(rank, dilation),
      }),
    });
  }

  /** A gated cell over the first axis: as a scan, or unrolled as some exporters write it. */
  recurrence(sequence: Node, unrolled: boolean, everyRow = false) {
    const { ops, random } = this;
    const [length, ...row] = sequence.shape;
    const width = random.pick([1, 3, 8, 17]);
    const depth = row.at(-1) as number;
    const [fromInput, fromState] = [
      this.weights([depth, 2 * width], depth ** -0.5),
      this.weights([width, 2 * width], width ** -0.5),
    ];
    const cell = ([h, c]: readonly Node[], x: Node) => {
      const gates = ops.add(ops.matmul(x, fromInput), ops.matmul(h, fromState));
      const [keep, fresh] = [0, width].map((start) => ops.slice(gates, row.length - 1, start, width));
      const next = ops.add(ops.mul(ops.apply("sigmoid", keep), ops.mul(c, 0.9)), ops.apply("tanh", fresh));
      return [ops.apply("tanh", next), next];
    };
    const shape = row.with(-1, width);
    const initial = [
      random.chance() ? ops.full("float32", shape, 0) : this.linear(ops.at(sequence, 0, 0), width),
      this.weights(shape),
    ];
    let [states, rows] = [initial as readonly Node[], [] as Node[]];
    if (unrolled) {
      for (const step of range(length)) {
        states = cell(states, ops.at(sequence, 0, step));
        rows.push(states[0]);
      }
      rows = [ops.stack(rows, 0)];
    } else {
      const results = ops.scan(length, initial, [sequence], (now) => {
        const next = cell(now.states, now.rows[0]);
        return { states: next, rows: [next[0]] };
      });
      [states, rows] = [results.states, [...results.rows]];
    }
    return everyRow ? rows[0] : random.pick([rows[0], rows[0], states[1]]);
  }

  attention(x: Node) {
    const { ops, random } = this;
    const [length, heads, size] = [x.shape.at(-2) as number, random.int(1, 3), random.pick([2, 4, 5])];
    const split = () =>
      ops.moveAxis(
        ops.reshape(this.linear(x, heads * size), [...x.shape.slice(0, -1), heads, size]),
        x.shape.length - 1,
        x.shape.length - 2,
      );
    const [queries, keys, values] = [split(), split(), split()];
    const last = queries.shape.length - 1;
    const scores = ops.div(ops.matmul(queries, ops.moveAxis(keys, last, last - 1)), Math.sqrt(size));
    const future = ops.apply("lt", ops.iota("int32", [length, length], 0), ops.iota("int32", [length, length], 1));
    const weights = ops.softmax(
      random.pick([
        scores,
        ops.where(future, -Infinity, scores),
        ops.where(future, -1e9, scores),
        ops.add(scores, ops.where(future, -3e38, 0)),
      ]),
      [last],
    );
    return ops.reshape(ops.moveAxis(ops.matmul(weights, values), last - 1, last - 2), x.shape.with(-1, heads * size));
  }

  /** Each takes a tensor with at least one axis. */
  readonly layers: Record<string, (x: Node) => Node> = {
    activation: (x) =>
      this.ops.apply(this.random.pick(["tanh", "sigmoid", "erf", "softplus", "abs", "neg", "sin"] as const), x),
    arithmetic: (x) =>
      this.ops.apply(this.random.pick(["add", "sub", "mul", "max", "min"] as const), x, this.partner(x)),
    ratio: (x) => this.ops.div(this.partner(x), this.ops.add(this.ops.apply("abs", x), 1)),
    leaky: (x) => this.ops.where(this.ops.apply("lt", x, 0), this.ops.mul(x, 0.1), x),
    mask: (x) => {
      const bits = tensorOf(
        "bool",
        x.shape.slice(-1),
        range(x.shape.at(-1) as number).map(() => this.random.int(0, 1)),
      );
      return this.ops.where(this.ops.literal(bits), x, this.partner(x));
    },
    linear: (x) => this.linear(x),
    twoLinears: (x) => this.linear(this.linear(x)),
    embedEach: (x) => {
      const last = x.shape.length - 1;
      const embedded = range(Math.min(4, x.shape[last])).map((i) => this.linear(this.ops.slice(x, last, i, 1), 9));
      return this.linear(this.ops.concat(embedded, last));
    },
    gram: (x) =>
      x.shape.length < 2
        ? x
        : this.ops.div(
            this.ops.matmul(
              x,
              this.ops.moveAxis(this.linear(x, x.shape.at(-1)), x.shape.length - 1, x.shape.length - 2),
            ),
            x.shape.at(-1) as number,
          ),
    transpose: (x) => this.ops.transpose(x, this.random.shuffled(range(x.shape.length))),
    slice: (x) => {
      const [axis, step] = [this.axis(x), this.random.pick([1, 1, 1, 2, 3, -1])];
      const start = this.random.int(0, x.shape[axis] - 1);
      const most = step < 0 ? start + 1 : Math.ceil((x.shape[axis] - start) / step);
      return this.ops.slice(x, axis, start, this.random.pick([most, this.random.int(1, most)]), step);
    },
    lastRow: (x) => this.ops.slice(x, 0, x.shape[0] - 1, 1),
    reshape: (x) => {
      const size = sizeOf(x.shape);
      const first = this.random.pick(range(size).filter((n) => size % (n + 1) === 0)) + 1;
      return this.ops.reshape(x, [first, size / first]);
    },
    concat: (x) =>
      this.ops.concat(
        this.random
          .shuffled([x, this.ops.apply("tanh", x), this.ops.broadcast(this.partner(x), x.shape)])
          .slice(this.random.int(0, 1)),
        this.axis(x),
      ),
    stack: (x) => this.ops.stack([this.ops.mul(x, x), x], this.random.int(0, x.shape.length)),
    extreme: (x) =>
      this.ops.reduceAxes(this.random.pick(["max", "min"] as const), x, [this.axis(x)], this.random.chance()),
    mean: (x) =>
      this.ops.mean(
        this.random.chance() ? x : this.ops.mul(x, this.partner(x)),
        [...new Set([this.axis(x), this.axis(x)])],
        this.random.chance(),
      ),
    softmax: (x) => this.ops.softmax(x, [this.axis(x)]),
    norm: (x) => {
      const { ops } = this;
      const axes = [this.axis(x)];
      const centred = ops.sub(x, ops.mean(x, axes, true));
      return ops.mul(
        centred,
        ops.div(1, ops.apply("sqrt", ops.add(ops.mean(ops.mul(centred, centred), axes, true), 0.1))),
      );
    },
    convolution: (x) => {
      const [size, depth, rank] = [this.random.int(2, 4), x.shape.at(-1) as number, x.shape.length];
      if (rank < 2) return x;
      const kernel = this.weights([this.extent(), depth, size], (size * depth) ** -0.5);
      return this.ops.einsum(
        this.windows(x, this.random.int(0, rank - 2), size),
        range(rank + 1),
        kernel,
        [-1, rank - 1, rank],
        [...range(rank - 1), -1],
      );
    },
    pool: (x) =>
      this.ops.reduce(
        this.random.pick(["max", "add"] as const),
        this.windows(x, this.axis(x), this.random.int(2, 3)),
        1,
      ),
    causalConvolution: (x) => {
      const [size, depth, rank] = [this.random.int(2, 4), x.shape.at(-1) as number, x.shape.length];
      if (rank < 2) return x;
      const kernel = this.weights([this.extent(), depth, size], (size * depth) ** -0.5);
      const product = this.ops.einsum(
        this.windows(x, 0, size),
        range(rank + 1),
        kernel,
        [-1, rank - 1, rank],
        [...range(rank - 1), -1],
      );
      return this.ops.apply("tanh", product);
    },
    rowwise: (x) => this.ops.apply("tanh", this.ops.add(this.linear(x), this.context)),
    runningSum: (x) => this.ops.mul(this.ops.cumulative("add", x, this.axis(x)), 0.2),
    scan: (x) => (x.shape.length < 2 ? x : this.recurrence(x, false)),
    unrolled: (x) => (x.shape.length < 2 || x.shape[0] > 17 ? x : this.recurrence(x, true)),
    attention: (x) =>
      x.shape.length < 2 || sizeOf(x.shape.slice(0, -1)) * (x.shape.at(-2) as number) > 20000 ? x : this.attention(x),
    gather: (x) => {
      const data = this.ops.moveAxis(x, this.axis(x), x.shape.length - 1);
      const [count, extent] = [this.random.int(1, 5), data.shape.at(-1) as number];
      const index = this.ops.reshape(this.indices([count], extent), [count, ...data.shape.slice(1).map(() => 1)]);
      return this.ops.gather(
        this.ops.broadcast(data, [count, ...data.shape]),
        this.ops.broadcast(index, [count, ...data.shape.slice(0, -1)]),
      );
    },
    sort: (x) => {
      const { ops, random } = this;
      const axis = this.axis(x);
      const count = random.int(1, x.shape[axis]);
      const start = random.pick([0, random.int(0, x.shape[axis] - count)]);
      return takeAlong(ops, x, axis, ops.argsort(x, axis, { descending: random.chance(), start, count }));
    },
    scatter: (x) => {
      const updates = this.linear(x, 3);
      return this.ops.scatter(
        this.random.pick(["replace", "add", "max"] as const),
        x,
        this.indices(updates.shape, x.shape.at(-1) as number),
        updates,
      );
    },
  };

  private indices(dims: readonly number[], extent: number) {
    return this.ops.literal(
      tensorOf(
        "int64",
        dims,
        range(sizeOf(dims)).map(() => this.random.int(-extent, extent - 1)),
      ),
    );
  }

  /** Adds `count` layers, mostly each on top of the last. */
  grow(count: number, names = Object.keys(this.layers)) {
    const { random, pool } = this;
    for (const _ of range(count)) {
      const x = random.chance(0.75) ? (pool.at(-1) as Node) : random.pick(pool);
      const name = random.pick(names);
      this.ops.origin = name;
      const y = this.layers[name](x.shape.length > 0 ? x : this.ops.reshape(x, [1]));
      if (sizeOf(y.shape) <= MAX_ELEMENTS && y.shape.length <= 4) pool.push(y);
    }
  }

  shape(rank = this.random.pick([1, 2, 2, 2, 3, 3])): number[] {
    const shape = range(rank).map(this.extent);
    return sizeOf(shape) <= MAX_ELEMENTS / 3 ? shape : this.shape(rank);
  }
}

/** Several unrelated random graphs side by side, so that one run of the C compiler tests them all. */
export function randomGraph(random: Random, strands: number): { graph: ModelGraph; inputs: Tensor[] } {
  const makers = range(strands).map(() => new GraphMaker(random));
  const inputs = makers.map((maker, i) => maker.ops.input(`x${i}`, "float32", maker.shape()));
  const outputs = makers.flatMap((maker, i) => {
    maker.pool.push(inputs[i]);
    maker.grow(random.int(2, 8));
    return [maker.pool.at(-1) as Node, ...(random.chance(0.3) ? [random.pick(maker.pool)] : [])];
  });
  return {
    graph: { inputs, outputs, outputNames: outputs.map((_, i) => `y${i}`) },
    inputs: inputs.map(({ shape }) => random.floats(shape)),
  };
}

/** Layers that leave time on the first axis, where a stream has most to reuse and so most to get wrong. */
const IN_TIME =
  "rowwise rowwise causalConvolution causalConvolution scan scan unrolled attention activation linear arithmetic runningSum lastRow".split(
    " ",
  );

/** What sequence models are made of. Each takes and gives a row for each step of time. */
function sequenceFamilies(maker: GraphMaker): Record<string, (x: Node) => Node> {
  const { ops, layers, random } = maker;
  const recurrent = (x: Node) => maker.recurrence(x, x.shape[0] <= 9 && random.chance(0.3), true);
  const positioned = (x: Node) => ops.add(x, maker.weights([...x.shape]));
  return {
    recurrent,
    stacked: (x) => recurrent(recurrent(x)),
    stackedWithSkip: (x) => recurrent(ops.concat([layers.rowwise(recurrent(x)), x], 1)),
    convolvedFirst: (x) => recurrent(layers.causalConvolution(x)),
    convolvedAfter: (x) => layers.causalConvolution(recurrent(x)),
    positionedRecurrent: (x) => recurrent(positioned(layers.rowwise(x))),
    positionedAttention: (x) => maker.attention(positioned(layers.rowwise(x))),
    attendedRecurrent: (x) => maker.attention(recurrent(layers.rowwise(x))),
  };
}

/** A graph over one or two windows, with an early input and one that comes whole with each tick. */
export function randomStreamModel(random: Random) {
  const maker = new GraphMaker(random);
  const { ops } = maker;
  const [early, whole] = ["early", "whole"].map((name) => ops.input(name, "float32", [3]));
  const windows = range(random.int(1, 2)).map((i) => {
    const [length, width, axis] = [
      random.pick([2, 5, 9, 13, 16, 23, 40]),
      random.pick([1, 3, 8, 17]),
      random.int(0, 1),
    ];
    return {
      input: ops.input(`window${i}`, "float32", axis === 0 ? [length, width] : [width, length]),
      length,
      width,
      axis,
    };
  });
  const outputs = range(3).map((output) => {
    const { input, axis } = random.pick(windows);
    maker.context = random.pick([
      ops.full("float32", [], 0.25),
      ops.mean(early, [0]),
      ops.mean(random.pick([early, whole]), [0]),
    ]);
    const sequence = ops.moveAxis(input, axis, 0);
    if (output === 0) {
      const [name, family] = random.pick(Object.entries(sequenceFamilies(maker)));
      ops.origin = name;
      const rows = family(sequence);
      const last = maker.layers.lastRow(rows);
      return random.pick([last, last, rows, ops.mean(rows, [0])]);
    }
    maker.pool.splice(0, Infinity, sequence);
    maker.grow(random.int(1, 4), random.chance(0.8) ? IN_TIME : undefined);
    maker.grow(random.int(0, 2));
    return maker.pool.at(-1) as Node;
  });
  const graph = { inputs: [early, whole, ...windows.map(({ input }) => input)], outputs, outputNames: ["a", "b", "c"] };
  return {
    graph,
    windows,
    options: { window: Object.fromEntries(windows.map(({ input, axis }) => [input.name, axis])), early: ["early"] },
  };
}
