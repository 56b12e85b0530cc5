import { PretickError } from "../base/errors.ts";
import { ARRAY_TYPES, sizeOf, type TypedArray } from "../base/tensor.ts";
import type { Block } from "./executable.ts";
import type { Manifest, Port, TensorInfo } from "./manifest.ts";
import { copyInput, isRecord, quoteNames, show } from "./values.ts";

export type Arrays<Data extends TypedArray = TypedArray> = Readonly<Record<string, Data>>;

/** Copies, since native code relies on the originals. */
export const describe = (ports: readonly TensorInfo[]): TensorInfo[] =>
  ports.map(({ name, dtype, dims }) => ({ name, dtype, dims: [...dims] }));

export function viewOf({ bytes }: Block, { dtype, dims, offset }: Omit<Port, "name">): TypedArray {
  return new ARRAY_TYPES[dtype](bytes.buffer as ArrayBuffer, bytes.byteOffset + offset, sizeOf(dims));
}

export function viewsOf<Data extends TypedArray>(memory: Block, ports: readonly Port[]): Arrays<Data> {
  return Object.freeze(Object.fromEntries(ports.map((port) => [port.name, viewOf(memory, port) as Data])));
}

/** In a profiling build, the counters of `count` kernels from the `first`. */
export function kernelTicksOf(
  memory: Block,
  { profileOffset }: Manifest,
  first: number,
  count: number,
): BigUint64Array | undefined {
  return profileOffset === undefined
    ? undefined
    : (viewOf(memory, { dtype: "uint64", dims: [count], offset: profileOffset + 8 * first }) as BigUint64Array);
}

/** Checks that a user gave `method` an object, with no name but these ports', and with each that is required. */
export function checkNames<Wanted extends TensorInfo>(
  method: string,
  values: unknown,
  ports: readonly Wanted[],
  isRequired: (port: Wanted) => boolean,
): asserts values is Record<string, unknown> {
  const refuse = (why: string): PretickError =>
    new PretickError(`${why}; ${method}() takes ${quoteNames(ports) || "no inputs"}`);
  if (!isRecord(values)) throw refuse(`expected an object with values for each input, not ${show(values)}`);
  for (const name of Object.keys(values))
    if (!ports.some((port) => port.name === name)) throw refuse(`there is no input ${JSON.stringify(name)} here`);
  for (const port of ports)
    if (!Object.hasOwn(values, port.name) && isRequired(port))
      throw refuse(`input ${JSON.stringify(port.name)} is missing`);
}

const [always, never] = [(): boolean => true, (): boolean => false];

/** Checks what a user gave to `method` and copies it in. Unless `partial`, every port must be given. */
export function copyAll(
  method: string,
  values: unknown,
  ports: readonly Port[],
  arrays: Arrays,
  partial = false,
): void {
  checkNames(method, values, ports, partial ? never : always);
  for (const port of ports) if (Object.hasOwn(values, port.name)) copyInput(port, values[port.name], arrays[port.name]);
}
