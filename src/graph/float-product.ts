// The interpreter's product of floats. Folding a large model's layers spends nearly all its time here.
import { range } from "../base/lists.ts";
import { rowMajorStrides, type Shape, sizeOf, type TypedArray } from "../base/tensor.ts";
import { type Affine, offsetsOf } from "./index-map.ts";

interface Operand extends Affine {
  readonly data: TypedArray;
}

/** Rows of each factor in a tile. Its sums and their operands fill the engine's registers. */
const TILE = 3;
const STRETCH = 16;

/** Sums `a · b` over the `folded` axes, which follow those of `shape`, in order and in double precision. */
export function multiplyFloats(shape: Shape, folded: Shape, a: Operand, b: Operand, result: TypedArray): void {
  const axes = range(shape.length);
  const rows = axes.filter((axis) => b.steps[axis] === 0);
  const columns = axes.filter((axis) => a.steps[axis] === 0 && b.steps[axis] !== 0);
  const batches = axes.filter((axis) => a.steps[axis] !== 0 && b.steps[axis] !== 0);
  const over = (own: readonly number[], steps: readonly number[]): Int32Array =>
    offsetsOf(
      own.map((axis) => shape[axis]),
      own.map((axis) => steps[axis]),
    );
  const [x, y] = [a, b].map(({ data, offset, steps }, side) => {
    const [starts, terms] = [over([rows, columns][side], steps), offsetsOf(folded, steps.slice(shape.length))];
    const dense = new Float64Array(Math.ceil(starts.length / TILE) * TILE * terms.length);
    const batchStarts = over(batches, steps);
    return { dense, load: (batch: number) => gather(data, offset + batchStarts[batch], starts, terms, dense) };
  });
  const strides = rowMajorStrides(shape);
  const [batchAt, rowAt, columnAt] = [batches, rows, columns].map((own) => over(own, strides));
  const [depth, sums] = [sizeOf(folded), new Float64Array(TILE * TILE)];
  for (let batch = 0; batch < batchAt.length; batch++) {
    x.load(batch);
    y.load(batch);
    for (let row = 0; row < rowAt.length; row += TILE)
      for (let column = 0; column < columnAt.length; column += TILE) {
        sumTile(x.dense, row * depth, y.dense, column * depth, depth, sums);
        for (let i = 0; i < TILE && row + i < rowAt.length; i++)
          for (let j = 0; j < TILE && column + j < columnAt.length; j++)
            result[batchAt[batch] + rowAt[row + i] + columnAt[column + j]] = sums[i * TILE + j];
      }
  }
}

/** Lays the rows out a tile at a time, with the tile's values for each term side by side. */
function gather(data: TypedArray, offset: number, starts: Int32Array, terms: Int32Array, dense: Float64Array): void {
  // A stretch of terms at a time, so that a transposed matrix is read from few cache lines.
  for (let first = 0; first < terms.length; first += STRETCH)
    for (let row = 0, end = Math.min(terms.length, first + STRETCH); row < starts.length; row++) {
      const from = offset + starts[row];
      const to = (row - (row % TILE)) * terms.length + (row % TILE);
      for (let k = first; k < end; k++) dense[to + k * TILE] = data[from + terms[k]] as number;
    }
}

function sumTile(a: Float64Array, aAt: number, b: Float64Array, bAt: number, depth: number, sums: Float64Array): void {
  // biome-ignore format: a row of the tile on each line
  let s00 = 0, s01 = 0, s02 = 0,
    s10 = 0, s11 = 0, s12 = 0,
    s20 = 0, s21 = 0, s22 = 0;
  const end = (aAt + TILE * depth) | 0;
  for (let i = aAt | 0, j = bAt | 0; i < end; i = (i + TILE) | 0, j = (j + TILE) | 0) {
    const b0 = b[j];
    const b1 = b[(j + 1) | 0];
    const b2 = b[(j + 2) | 0];
    const a0 = a[i];
    s00 += a0 * b0;
    s01 += a0 * b1;
    s02 += a0 * b2;
    const a1 = a[(i + 1) | 0];
    s10 += a1 * b0;
    s11 += a1 * b1;
    s12 += a1 * b2;
    const a2 = a[(i + 2) | 0];
    s20 += a2 * b0;
    s21 += a2 * b1;
    s22 += a2 * b2;
  }
  sums.set([s00, s01, s02, s10, s11, s12, s20, s21, s22]);
}
