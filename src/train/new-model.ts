import { z } from "zod";
import { validate } from "../base/json-file.ts";
import { range, total } from "../base/lists.ts";
import { seededUniform } from "../base/random.ts";
import { type Shape, sizeOf, type Tensor, tensorOf } from "../base/tensor.ts";
import { FEATURES_KEY } from "../compiler/source.ts";
import { check } from "../formats/checks.ts";
import { withMetadata } from "../formats/onnx/edit.ts";
import { OnnxWriter } from "../formats/onnx/write.ts";
import { LOSS } from "./options.ts";
import { countRows, type Rows } from "./rows.ts";

export const ARCHITECTURES = ["mlp", "lstm"] as const;
const USUAL_HIDDEN = { mlp: [32, 16], lstm: [32] };
const MAX_CLASSES = 1024;

const NEW_MODEL = z.strictObject({
  ...LOSS.shape,
  architecture: z.enum(ARCHITECTURES),
  /** The names of the features, which the model carries for a pipeline to check. */
  features: z.array(z.string()).min(1),
  /** Targets per row. */
  targets: z.int().positive().default(1),
  /** The width of each hidden layer. */
  hidden: z.array(z.int().positive().max(1024)).max(8).optional(),
  /** The rows that an LSTM sees. */
  window: z.int().min(2).max(65_536).default(32),
  /** For cross-entropy. By default, up to the greatest target. */
  classes: z.int().min(2).max(MAX_CLASSES).optional(),
  seed: z.int().default(0),
});

export type NewModelOptions = z.input<typeof NEW_MODEL>;
type Settings = z.output<typeof NEW_MODEL>;

const vector = (values: readonly number[]): Tensor => tensorOf("float32", [values.length], values);

function finiteColumn(values: Float32Array, width: number, column: number, what: string): Float32Array {
  const finite = new Float32Array(values.length / width)
    .map((_, row) => values[row * width + column])
    .filter(Number.isFinite);
  check(finite.length > 0, `${what} has no finite value`);
  return finite;
}

/** A column that never changes is only shifted. */
function momentsOf(column: Float32Array): { mean: number; deviation: number } {
  const mean = column.reduce((sum, x) => sum + x, 0) / column.length;
  return { mean, deviation: Math.sqrt(column.reduce((sum, x) => sum + (x - mean) ** 2, 0) / column.length) || 1 };
}

/** The best answer that ignores the features, and the scale of a correction to it. For classes, these are logits. */
function priorOf(columns: readonly Float32Array[], { loss, quantiles, classes }: Settings): [number, number][][] {
  if (loss === "cross-entropy") {
    const greatest = Math.max(...columns.map((column) => column.reduce((most, x) => Math.max(most, x), 1)));
    const count = classes ?? Math.floor(greatest) + 1;
    check(
      count <= MAX_CLASSES,
      `a target is ${greatest}, but cross-entropy needs a class from 0 to ${MAX_CLASSES - 1}`,
    );
    return columns.map((column) =>
      range(count).map((c) => [Math.log((column.filter((x) => x === c).length + 1) / (column.length + count)), 1]),
    );
  }
  return columns.map((column) => {
    const { mean, deviation } = momentsOf(column);
    if (loss === "squared") return [[mean, deviation]];
    const sorted = column.toSorted();
    return quantiles.map((level) => [sorted[Math.floor(level * sorted.length)], deviation]);
  });
}

/**
 * An untrained network as ONNX, from the input "features" to the output "prediction". It standardizes its features and
 * scales its answers by the statistics of `rows`, and until it is trained gives the best constant answer for them.
 */
export function createModel(rows: Rows, options: NewModelOptions): Uint8Array {
  const settings = validate(NEW_MODEL, options, "options");
  const { architecture, features, targets, window, hidden = USUAL_HIDDEN[architecture] } = settings;
  check(architecture === "mlp" || hidden.length > 0, "an LSTM needs a hidden layer");
  countRows(rows, { features: features.length, targets });
  const onnx = new OnnxWriter();
  const uniform = seededUniform(settings.seed);
  const weight = (name: string, dims: Shape, element: (i: number) => number): string =>
    onnx.weight(name, tensorOf("float32", dims, range(sizeOf(dims)).map(element)));
  const within = (bound: number) => (): number => (2 * uniform() - 1) * bound;
  const dense = (name: string, x: string, from: number, to: number, bound: number): string => {
    const operands = [x, weight(`${name}.weight`, [from, to], within(bound)), weight(`${name}.bias`, [to], () => 0)];
    return onnx.node(name, "Gemm", operands);
  };
  const integers = (name: string, dims: Shape, values: number[]): string =>
    onnx.constant(name, tensorOf("int64", dims, values));

  const moments = features.map((name, i) =>
    momentsOf(finiteColumn(rows.features, features.length, i, `feature "${name}"`)),
  );
  const centred = onnx.node("centred", "Sub", [
    "features",
    onnx.constant("mean", vector(moments.map(({ mean }) => mean))),
  ]);
  const deviations = onnx.constant("deviation", vector(moments.map(({ deviation }) => deviation)));
  let x = onnx.node("standardized", "Div", [centred, deviations]);

  const widths = [features.length, ...hidden];
  if (architecture === "lstm") x = onnx.node("time_first", "Transpose", [x], { perm: [1, 0, 2] });
  for (const [i, to] of hidden.entries()) {
    const name = `${architecture}.${i}`;
    const from = widths[i];
    if (architecture === "mlp") {
      x = onnx.node(`${name}.output`, "Tanh", [dense(name, x, from, to, Math.sqrt(6 / (from + to)))]);
      continue;
    }
    const weights = [
      weight(`${name}.input_weight`, [1, 4 * to, from], within(to ** -0.5)),
      weight(`${name}.state_weight`, [1, 4 * to, to], within(to ** -0.5)),
      // ONNX orders the gates input, output, forget, candidate. The forget gate starts open.
      weight(`${name}.bias`, [1, 8 * to], (k) => (Math.floor(k / to) === 2 ? 1 : 0)),
    ];
    const states = onnx.node(name, "LSTM", [x, ...weights], { hidden_size: to });
    x = onnx.node(`${name}.output`, "Squeeze", [states, integers(`${name}.directions`, [1], [1])]);
  }
  if (architecture === "lstm") x = onnx.node("last", "Gather", [x, integers("last_row", [], [window - 1])]);

  const prior = priorOf(
    range(targets).map((i) => finiteColumn(rows.targets, targets, i, `target ${i + 1}`)),
    settings,
  );
  const [usual, scale] = [0, 1].map((part) => vector(prior.flat().map((pair) => pair[part])));
  const size = total(prior.map(({ length }) => length));
  const scaled = onnx.node("scaled", "Mul", [
    dense("head", x, widths[hidden.length], size, 0),
    onnx.constant("scale", scale),
  ]);
  const shape = targets > 1 && size > targets ? [targets, size / targets] : [size];
  const answer = onnx.node("answer", "Add", [scaled, onnx.constant("usual", usual)]);
  const shaped = onnx.node("shaped", "Reshape", [answer, integers("shape", [shape.length + 1], [-1, ...shape])]);
  onnx.node("prediction", settings.loss === "cross-entropy" ? "Softmax" : "Identity", [shaped]);
  const input = architecture === "lstm" ? [window, features.length] : [features.length];
  return withMetadata(onnx.finish("features", input, "prediction", shape), FEATURES_KEY, JSON.stringify(features));
}
