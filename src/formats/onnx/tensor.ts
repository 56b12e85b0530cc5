import {
  ARRAY_TYPES,
  bytesPer,
  type DType,
  formatShape,
  type Scalar,
  sizeOf,
  type Tensor,
  type TypedArray,
  tensorOf,
} from "../../base/tensor.ts";
import { at, check, checkedShape } from "../checks.ts";
import { decodeHalf } from "../half-floats.ts";
import { storageType } from "./element-types.ts";
import { decodeFile, TENSOR, type TensorProto } from "./schema.ts";

/** Returns the whole of a file, given its path from the model's folder. */
export type ReadExternal = (location: string) => Uint8Array;

/** Decodes a file that holds one TensorProto, as ONNX's test data does. 16-bit floats become float32. */
export function readTensor(file: Uint8Array): Tensor {
  return tensorFrom(decodeFile(TENSOR, file, "an ONNX tensor"));
}

export function tensorFrom(proto: TensorProto, readExternal?: ReadExternal): Tensor {
  return at(`tensor "${proto.name}"`, () => {
    const { dtype, half, nibble } = storageType(proto.type);
    const dims = checkedShape(proto.dims);
    if (nibble) return { dtype, dims, data: storedNibbles(proto, dtype, readExternal) };
    const stored = storedElements(proto, half ? "uint16" : dtype, readExternal);
    if (half)
      return { dtype, dims, data: new Float32Array(stored as Uint16Array).map((bits) => decodeHalf(bits, half)) };
    return { dtype, dims, data: dtype === "bool" ? (stored as Uint8Array).map(Math.sign) : stored };
  });
}

/** Two to a byte, the low half first. */
function storedNibbles(proto: TensorProto, dtype: DType, readExternal?: ReadExternal): TypedArray {
  const count = sizeOf(proto.dims);
  const pairs = storedElements({ ...proto, dims: [Math.ceil(count / 2)] }, "uint8", readExternal) as Uint8Array;
  const sign = dtype === "int8" ? 8 : 0;
  const data = sign ? new Int8Array(count) : new Uint8Array(count);
  for (let i = 0; i < count; i++) data[i] = (((pairs[i >> 1] >> (4 * (i & 1))) & 15) ^ sign) - sign;
  return data;
}

function storedElements(proto: TensorProto, dtype: DType, readExternal?: ReadExternal): TypedArray {
  const raw = proto.isExternal ? externalBytes(proto, readExternal) : proto.raw;
  const { floats, doubles, int64s, uint64s, int32s, dims } = proto;
  const lists: Partial<Record<DType, Scalar[]>> = {
    float32: floats,
    float64: doubles,
    int64: int64s,
    uint32: uint64s,
    uint64: uint64s,
  };
  const listed = lists[dtype] ?? int32s;
  const count = raw ? raw.length / bytesPer(dtype) : listed.length;
  check(
    count === sizeOf(dims),
    `its shape is ${formatShape(dims)}, but it holds ${count} values; export the model again`,
  );
  // The one copy, which also aligns the bytes.
  return raw ? new ARRAY_TYPES[dtype](new Uint8Array(raw).buffer) : tensorOf(dtype, dims, listed).data;
}

export function externalBytes({ external }: TensorProto, readExternal?: ReadExternal): Uint8Array {
  const entry = (name: string): string | undefined => external.find(({ key }) => key === name)?.value;
  const location = entry("location") ?? "";
  const escapes = /^$|^[/\\]|[:\0]/.test(location) || location.split(/[/\\]/).includes("..");
  check(!escapes, `its data is in "${location}", but external data must lie beside the model or in a folder below it`);
  check(
    readExternal,
    `its data is in the separate file "${location}"; give the model by its path, so that the file can be found`,
  );
  const file = readExternal(location);
  const start = Number(entry("offset") ?? 0);
  const end = start + Number(entry("length") ?? file.length - start);
  check(
    Number.isInteger(start) && Number.isInteger(end) && start >= 0 && start <= end && end <= file.length,
    `its data is bytes ${start} to ${end} of "${location}", which has ${file.length}; copy that file again`,
  );
  return file.subarray(start, end);
}
