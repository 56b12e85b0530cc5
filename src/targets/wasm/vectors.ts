import { range } from "../../base/lists.ts";
import { INSTRUCTION_SETS } from "../../base/machine.ts";
import type { DType, Scalar } from "../../base/tensor.ts";
import type { Instruction } from "../../kernels/ir.ts";
import type { Code } from "./encoding.ts";
import { access, i32 } from "./function.ts";
import { op } from "./opcodes.ts";
import { bytesOfElements } from "./scalars.ts";

const LANES = range(INSTRUCTION_SETS.wasm.lanes);

/** A mask has lanes of all ones or all zeros. */
const shapeOf = (dtype: DType): string => (dtype === "float32" ? "f32x4" : "i32x4");
const laneOf = (dtype: DType, vector: Code, lane: number): Code => [op(`${shapeOf(dtype)}.extract_lane`, vector), lane];

export function vectorLiteral(dtype: DType, value: Scalar): Code {
  const lanes = LANES.map(() => (dtype === "bool" ? -value : value));
  return [op("v128.const"), bytesOfElements(dtype === "float32" ? dtype : "int32", lanes)];
}

export function shuffle(a: Code, b: Code, picks: readonly number[]): Code {
  return [op("i8x16.shuffle", a, b), picks.map((lane) => range(4).map((byte) => 4 * lane + byte))];
}

export function storeVector(address: Code, offset: number, value: Code, lanes: number): Code {
  if (lanes === LANES.length) return access("v128.store", offset, address, value);
  const pair = [access("v128.store64_lane", offset, address, value), 0];
  const last = [access("v128.store32_lane", offset + 4 * (lanes - 1), address, value), lanes - 1];
  return [lanes >= 2 ? pair : [], lanes % 2 === 1 ? last : []];
}

/** Shifts every lane by the same scalar, which is the only shift that WebAssembly has. */
export const shiftAll = (instruction: "shl" | "shr", a: Code, count: Code): Code =>
  op(instruction === "shl" ? "i32x4.shl" : "i32x4.shr_s", a, count);

function shiftEach(instruction: "shl" | "shr", a: Code, counts: Code): Code {
  const shifted = (lane: number): Code =>
    laneOf("int32", shiftAll(instruction, a, laneOf("int32", counts, lane)), lane);
  return LANES.reduce((result, lane) => [op("i32x4.replace_lane", result, shifted(lane)), lane], a);
}

/** A swizzle picks bytes, and gives 0 for an index past its 16. */
function lookup(a: Code, b: Code, index: Code): Code {
  const first = op("v128.and", shiftAll("shl", index, i32(2)), vectorLiteral("int32", 0x1c));
  const spread = [op("i8x16.shuffle", first, first), range(16).map((byte) => byte & ~3)];
  const pick = (table: Code, bytes: number): Code =>
    op("i8x16.swizzle", table, op("v128.xor", spread, vectorLiteral("int32", bytes)));
  return op("v128.or", pick(a, 0x03020100), pick(b, 0x13121110));
}

/** Through 16 bits: the even bytes, then the odd ones. The engine shares each widening among its uses. */
function byteDot(widenA: string, a: Code, b: Code, sum: Code): Code {
  const products = (x: Code, y: Code): Code =>
    op("i32x4.dot_i16x8_s", op(widenA, x, i32(8)), op("i16x8.shr_s", y, i32(8)));
  const even = products(op("i16x8.shl", a, i32(8)), op("i16x8.shl", b, i32(8)));
  return op("i32x4.add", sum, op("i32x4.add", even, products(a, b)));
}

/** An instruction on vectors of type `from` with a result of type `to`. It may evaluate `args` more than once. */
export function vectorOperation(
  instruction: Instruction,
  from: DType,
  to: DType,
  args: readonly Code[],
  relaxed: boolean,
): Code {
  const [a, b, c] = args;
  switch (instruction) {
    case "splat":
      return op(`${shapeOf(to)}.splat`, to === "bool" ? op("i32.sub", i32(0), a) : a);
    case "firstLane":
      return laneOf(to, a, 0);
    case "cast":
      return op(to === "float32" ? "f32x4.convert_i32x4_s" : "i32x4.trunc_sat_f32x4_s", a);
    case "bitcast":
      return a;
    case "select":
      return op(relaxed ? "i32x4.relaxed_laneselect" : "v128.bitselect", b, c, a);
    case "fma":
      return relaxed ? op("f32x4.relaxed_madd", a, b, c) : op("f32x4.add", op("f32x4.mul", a, b), c);
    // These two give their first operand unless the second beats it.
    case "greater":
      return op("f32x4.pmax", b, a);
    case "lesser":
      return op("f32x4.pmin", b, a);
    // Floats use `greater` and `lesser` instead.
    case "max":
    case "min":
      return op(`i32x4.${instruction}_s`, a, b);
    case "and":
    case "or":
    case "xor":
      return op(`v128.${instruction}`, a, b);
    case "shl":
    case "shr":
      return shiftEach(instruction, a, b);
    case "lookup":
      return lookup(a, b, c);
    case "byteLookup":
      return op("i8x16.swizzle", a, op("v128.and", b, vectorLiteral("int32", 0x8f8f8f8f | 0)));
    case "byteLess":
      return op("i8x16.lt_s", a, b);
    case "pairedDot":
      return op("i32x4.add", c, op("i32x4.dot_i16x8_s", a, b));
    case "signedDot":
    case "symmetricDot":
      return byteDot("i16x8.shr_s", a, b, c);
    case "unsignedDot":
      return byteDot("i16x8.shr_u", a, b, c);
    default:
      return op(`${shapeOf(from)}.${instruction}`, ...args);
  }
}
