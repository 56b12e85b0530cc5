import { getOrAdd, range } from "../base/lists.ts";
import {
  ARRAY_TYPES,
  type DType,
  rowMajorStrides,
  type Shape,
  sameShape,
  sizeOf,
  type Tensor,
  type TypedArray,
} from "../base/tensor.ts";
import { type Affine, forEachIndex } from "../graph/index-map.ts";
import { type Packing, pack, packedSize } from "./packing.ts";
import type { Buffer, Placement } from "./storage.ts";

/** The elements of a strided view, in row-major order. */
function unroll(data: TypedArray, dtype: DType, shape: Shape, { offset, steps }: Affine): TypedArray {
  if (sameShape(steps, rowMajorStrides(shape))) return data.subarray(offset, offset + sizeOf(shape));
  const dense = new ARRAY_TYPES[dtype](sizeOf(shape));
  const length = shape.at(-1) ?? 1;
  const step = steps.at(-1) ?? 0;
  forEachIndex(shape.slice(0, -1), [{ offset, steps }], ([from], row) => {
    for (let i = 0; i < length; i++) dense[row * length + i] = data[from + i * step];
  });
  return dense;
}

/** The model's constants: as the graph has them, and as kernels want them. Each form is stored once. */
export class Weights {
  private readonly plain = new Map<Tensor, Placement>();
  private readonly packed = new Map<Buffer, Map<string, Buffer>>();

  /** Bools are widened, so that they load as masks. */
  placementOf(value: Tensor): Placement {
    return getOrAdd(this.plain, value, () => {
      const constant: Tensor =
        value.dtype === "bool" ? { ...value, dtype: "int32", data: Int32Array.from(value.data as Uint8Array) } : value;
      const buffer = { dtype: constant.dtype, size: constant.data.length, constant, depth: 0 };
      return { buffer, offset: 0, steps: rowMajorStrides(value.dims), repeats: [] };
    });
  }

  /** Packs what `source` reads over `shape`, once for each step of the scans that it follows. */
  pack(source: Placement, shape: Shape, packing: Packing): Placement {
    const { buffer, offset, steps, repeats } = source;
    const { data: plain } = buffer.constant as Tensor;
    const [dtype, elements] = packing.packedFormat
      ? (["int32", new Int32Array(plain.buffer, plain.byteOffset, plain.length)] as const)
      : [buffer.dtype, plain];
    const counts = repeats.map(([{ count }]) => count);
    const size = packedSize(packing);
    const starts = { offset, steps: repeats.map(([, step]) => step) };
    const forms = getOrAdd(this.packed, buffer, () => new Map());
    const packed = getOrAdd(forms, JSON.stringify([counts, starts, shape, steps, packing]), () => {
      const data = new ARRAY_TYPES[dtype](sizeOf(counts) * size);
      forEachIndex(counts, [starts], ([start], i) => {
        const dense = unroll(elements, dtype, shape, { offset: start, steps });
        pack(dense, packing, data.subarray(i * size));
      });
      return { dtype, size: data.length, constant: { dtype, dims: [data.length], data }, depth: 0 };
    });
    const strides = rowMajorStrides(counts);
    return {
      buffer: packed,
      offset: 0,
      steps: [],
      repeats: range(counts.length).map((i) => [repeats[i][0], strides[i] * size]),
    };
  }
}
