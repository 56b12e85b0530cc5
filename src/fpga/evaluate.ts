// Runs a fixed-point graph in the interpreter, and compares it with the model.
import { range } from "../base/lists.ts";
import { sizeOf, tensorOf } from "../base/tensor.ts";
import { batchGraph } from "../graph/batch.ts";
import { interpret } from "../graph/interpreter.ts";
import type { Graph, ModelGraph } from "../graph/node.ts";
import type { FixedPoint, FixedRow } from "../passes/fixed-point/lower.ts";
import { decode, encode } from "../passes/fixed-point/ports.ts";
import { compareAnswers, type Fidelity } from "../quantize/fidelity.ts";

/** A fixed-point graph has thousands of scalar nodes, which the interpreter gets through faster for many rows at once. */
const BATCH = 128;
const ROUNDING = 1e-3;

export function interpretRows(graph: Graph, rows: readonly FixedRow[]): FixedRow[] {
  const size = Math.min(BATCH, rows.length);
  if (size === 0) return [];
  const batched = batchGraph({ ...graph, outputNames: [] }, size);
  return range(Math.ceil(rows.length / size)).flatMap((batch) => {
    const some = rows.slice(batch * size, (batch + 1) * size);
    const inputs = batched.inputs.map(({ dtype, shape }, i) =>
      tensorOf(
        dtype,
        shape,
        range(size).flatMap((row) => (some[row] ?? some[0])[i]),
      ),
    );
    const outputs = interpret(batched, inputs).map(({ data }) => Array.from<number | bigint, number>(data, Number));
    const widths = graph.outputs.map(({ shape }) => sizeOf(shape));
    return some.map((_, row) => outputs.map((values, i) => values.slice(row * widths[i], (row + 1) * widths[i])));
  });
}

export const encodeRow = ({ inputs }: FixedPoint, row: FixedRow): FixedRow =>
  inputs.map((port, i) => encode(port, row[i]));
export const decodeRow = ({ outputs }: FixedPoint, row: FixedRow): FixedRow =>
  outputs.map((port, i) => decode(port, row[i]));
/** Whether a row of the fixed-point graph's outputs has its overflow flag set. */
export const overflowed = ({ outputs }: FixedPoint, row: FixedRow): boolean => row[outputs.length][0] !== 0;

/** How far `answers` are from those of the model itself. */
export function fidelityOf(model: ModelGraph, rows: readonly FixedRow[], answers: readonly FixedRow[]): Fidelity {
  const tensors = model.outputs.map(({ dtype, shape }, i) => ({ name: model.outputNames[i], dtype, dims: shape }));
  const byOutput = (all: readonly FixedRow[]) => tensors.map((_, i) => Float64Array.from(all.flatMap((row) => row[i])));
  const expected = interpretRows(model, rows);
  const given = byOutput(answers);
  // An error is a share of how much an output varies. One that never does need only be near its value.
  const exact = byOutput(expected).map((values, i) => {
    const isSteady = values.every((value, k) => value === values[k % expected[0][i].length]);
    const isNear = values.every((value, k) => Math.abs(given[i][k] - value) <= ROUNDING * Math.abs(value));
    return isSteady && isNear ? given[i] : values;
  });
  return compareAnswers(tensors, exact, given);
}
