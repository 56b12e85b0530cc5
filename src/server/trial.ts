// Learning about a model by running it on made-up inputs.
import { range } from "../base/lists.ts";
import { isFloat, sizeOf, type TypedArray, tensorOf } from "../base/tensor.ts";
import type { TensorInfo } from "../runtime/manifest.ts";
import type { Arrays } from "../runtime/ports.ts";

export const allFinite = (data: TypedArray): boolean => data.every((value) => Number.isFinite(Number(value)));

/** Integers are 0 or 1, which nearly any index or flag can be. */
export function randomInputs(ports: readonly TensorInfo[], uniform: () => number): Arrays {
  return Object.fromEntries(
    ports.map(({ name, dtype, dims }) => {
      const values = range(sizeOf(dims)).map(() => (isFloat(dtype) ? uniform() : Math.round(uniform())));
      return [name, tensorOf(dtype, dims, values).data];
    }),
  );
}
