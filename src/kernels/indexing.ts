// Emits range-checked indices and scatters.
import { range } from "../base/lists.ts";
import type { DType, Shape } from "../base/tensor.ts";
import type { Reducer } from "../graph/elementwise.ts";
import { Emitter } from "./emitter.ts";
import type { Address, Kernel, Pointer, Value } from "./ir.ts";
import { cast, compute } from "./math.ts";

export const STATUS_POINTER: Pointer = { dtype: "int32", written: true };

/** An index that is safe to use. One that was out of range becomes 0, and leaves `failure` in the status. */
export function checkedIndex(
  code: Emitter,
  given: Value,
  extent: number,
  statusPointer: number,
  failure: number,
): Value {
  const signed = cast(code, given.dtype === "uint64" ? code.apply("min", given, extent) : given, "int64");
  const valid = code.apply("and", code.apply("le", -extent, signed), code.apply("lt", signed, extent));
  const status = { pointer: statusPointer, offset: 0, terms: [] };
  // Only a failure is stored, so that threads which share the status cannot undo each other's.
  const fail = (): Value[] => {
    code.store(status, code.literal("int32", failure));
    return [];
  };
  code.branch(valid, () => [], fail);
  const fromStart = code.apply("select", code.apply("lt", signed, 0), code.apply("add", signed, extent), signed);
  return code.apply("select", valid, fromStart, 0);
}

export interface Scatter {
  readonly fn: Reducer | "replace";
  /** Of the indices and the updates. */
  readonly shape: Shape;
  /** Of the result's last axis. */
  readonly extent: number;
  /** The result, which already holds the data; the indices; the updates. */
  readonly operands: readonly { readonly dtype: DType; readonly steps: readonly number[] }[];
  readonly failure: number;
}

/** Applies the updates one by one, since two may land on the same element. The last pointer is the status. */
export function emitScatter({ fn, shape, extent, operands, failure }: Scatter, lanes: number): Kernel {
  const code = new Emitter(lanes, [...operands.map(({ dtype }, i) => ({ dtype, written: i === 0 })), STATUS_POINTER]);
  const at = (pointer: number, index: readonly (Value | undefined)[]): Address => ({
    pointer,
    offset: 0,
    terms: range(index.length).flatMap((axis) =>
      index[axis] ? [[index[axis], operands[pointer].steps[axis]] as const] : [],
    ),
  });
  // Any order of the loops keeps the order within a row, so the one that suits the result's memory is taken.
  const order = range(shape.length).sort((a, b) => Math.abs(operands[0].steps[b]) - Math.abs(operands[0].steps[a]));
  // An index that a whole slice shares is checked once.
  const indexDepth = order.findLastIndex((axis) => operands[1].steps[axis] !== 0) + 1;
  const visit = (depth: number, index: readonly (Value | undefined)[], outer?: Value): readonly Value[] => {
    const place =
      depth === indexDepth
        ? checkedIndex(code, code.load(at(1, index), false), extent, operands.length, failure)
        : outer;
    const axis = order[depth];
    if (depth < order.length)
      return code.loop(shape[axis], [], (counter) => visit(depth + 1, index.with(axis, counter), place));
    const target = at(0, index.with(-1, place));
    const { dtype } = operands[0];
    const update = cast(code, code.load(at(2, index), false), dtype);
    code.store(target, fn === "replace" ? update : compute(code, fn, [code.load(target, false), update], dtype));
    return [];
  };
  const outside = shape.map(() => undefined);
  if (!shape.includes(0)) visit(0, outside);
  return code.finish();
}
