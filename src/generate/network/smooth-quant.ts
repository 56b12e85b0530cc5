// SmoothQuant: prepares a matrix for rounding, from the statistics of its weights and of its inputs.
import type { Matrix } from "../model/checkpoint.ts";

/** The power of an input's spread that moves into its weights. A half would even them out, but weights have fewer bits. */
const INPUT_SHARE = 0.4;

/** The running mean and spread of each channel of some vectors. */
export class Moments {
  readonly #sums: Float64Array;
  readonly #squares: Float64Array;
  #count = 0;

  constructor(channels: number) {
    this.#sums = new Float64Array(channels);
    this.#squares = new Float64Array(channels);
  }

  add(vector: Float32Array): void {
    const [sums, squares] = [this.#sums, this.#squares];
    for (let i = 0; i < vector.length; i++) {
      sums[i] += vector[i];
      squares[i] += vector[i] * vector[i];
    }
    this.#count++;
  }

  means(): Float32Array {
    return Float32Array.from(this.#sums, (sum) => sum / Math.max(1, this.#count));
  }

  /** None is far below the average, since a channel that was quiet in the sample may not stay so. */
  spreads(): Float32Array {
    const spreads = this.means().map((mean, i) =>
      Math.sqrt(Math.max(0, this.#squares[i] / this.#count - mean * mean) || 0),
    );
    const floor = (0.1 * spreads.reduce((sum, spread) => sum + spread, 0)) / spreads.length || 1;
    return spreads.map((spread) => spread + floor);
  }
}

/** An integer product takes `(x - centre) · smoothQuantScale`, and has `(weights - shift) / smoothQuantScale` to round. */
export interface Balance {
  readonly centre: Float32Array;
  readonly smoothQuantScale: Float32Array;
  readonly shift: Float32Array;
}

/**
 * An input's mean goes into the bias, where it is exact. A channel that is large in the inputs or in the weights is made
 * about as large in both. With `shifts`, columns lose their mean, which moves all results alike: logits do not mind.
 */
export function balance(matrix: Matrix, inputs: Moments | undefined, shifts: boolean): Balance {
  const zeros = new Float32Array(matrix.depth);
  if (!inputs) return { centre: zeros, smoothQuantScale: zeros.map(() => 1), shift: zeros };
  const weights = new Moments(matrix.depth);
  matrix.forEach((column) => {
    weights.add(column);
  });
  const spreads = inputs.spreads();
  const smoothQuantScale = weights.spreads().map((spread, i) => Math.sqrt(spread) / spreads[i] ** INPUT_SHARE);
  return { centre: inputs.means(), smoothQuantScale, shift: shifts ? weights.means() : zeros };
}

/** Changes a column as `Balance` says. Returns what its bias gains. */
export function applyBalance(column: Float32Array, { centre, smoothQuantScale, shift }: Balance): number {
  let gained = 0;
  for (let i = 0; i < column.length; i++) {
    const weight = column[i] - shift[i];
    gained += weight * centre[i];
    column[i] = weight / smoothQuantScale[i];
  }
  return gained;
}
