import { REALS } from "../../base/reals.ts";
import {
  bytesPer,
  type DType,
  isBigInt,
  isFloat,
  isSigned,
  limitsOf,
  type Scalar,
  tensorOf,
} from "../../base/tensor.ts";
import type { Instruction } from "../../kernels/ir.ts";
import { REALS_IMPORT } from "../../runtime/wasm/abi.ts";
import { type Code, type ImportedFunction, signed, type ValueType } from "./encoding.ts";
import { access, call, either, i32 } from "./function.ts";
import { op } from "./opcodes.ts";

export const IMPORTS: readonly ImportedFunction[] = Object.entries(REALS).map(([name, { length }]) => ({
  module: REALS_IMPORT,
  name,
  parameters: Array(length).fill("f64"),
  results: ["f64"],
}));

/** An integer of under 32 bits is kept in an i32, extended as its type says. */
export function scalarType(dtype: DType): ValueType {
  return dtype === "float32" ? "f32" : dtype === "float64" ? "f64" : isBigInt(dtype) ? "i64" : "i32";
}

const bitsOf = (dtype: DType): number => 8 * bytesPer(dtype);
const isNarrow = (dtype: DType): boolean => bitsOf(dtype) < 32;
const signOf = (dtype: DType): string => (isSigned(dtype) ? "_s" : "_u");

/** The instruction for this type, of those that have the same name. */
function typed(dtype: DType, name: string, ...operands: readonly Code[]): Code {
  const hasSign = !isFloat(dtype) && ["div", "rem", "shr", "lt", "le", "gt"].includes(name);
  return op(`${scalarType(dtype)}.${name}${hasSign ? signOf(dtype) : ""}`, ...operands);
}

export const bytesOfElements = (dtype: DType, values: readonly Scalar[]): Uint8Array =>
  new Uint8Array(tensorOf(dtype, [values.length], values).data.buffer);

export function scalarLiteral(dtype: DType, value: Scalar): Code {
  if (isFloat(dtype)) return [typed(dtype, "const"), bytesOfElements(dtype, [value])];
  return isBigInt(dtype) ? [op("i64.const"), signed(BigInt.asIntN(64, BigInt(value)))] : i32(Number(value));
}

export function loadScalar(dtype: DType, address: Code, offset: number): Code {
  return access(`${scalarType(dtype)}.load${isNarrow(dtype) ? bitsOf(dtype) + signOf(dtype) : ""}`, offset, address);
}

export function storeScalar(dtype: DType, address: Code, offset: number, value: Code): Code {
  return access(`${scalarType(dtype)}.store${isNarrow(dtype) ? bitsOf(dtype) : ""}`, offset, address, value);
}

function wrapped(dtype: DType, value: Code): Code {
  if (!isNarrow(dtype)) return value;
  return isSigned(dtype)
    ? op(`i32.extend${bitsOf(dtype)}_s`, value)
    : op("i32.and", value, i32(2 ** bitsOf(dtype) - 1));
}

export function conversion(from: DType, to: DType, a: Code): Code {
  const [source, target] = [scalarType(from), scalarType(to)];
  if (isFloat(from) && isFloat(to))
    return from === to ? a : op(to === "float32" ? "f32.demote_f64" : "f64.promote_f32", a);
  if (isFloat(to)) return op(`${target}.convert_${source}${signOf(from)}`, a);
  if (isFloat(from)) {
    const [least, greatest] = limitsOf(to).map((limit) => scalarLiteral(from, limit));
    const inRange = isNarrow(to) ? typed(from, "min", typed(from, "max", a, least), greatest) : a;
    return op(`${target}.trunc_sat_${source}${signOf(to)}`, inRange);
  }
  if (source === target) return wrapped(to, a);
  return target === "i64" ? op(`i64.extend_i32${signOf(from)}`, a) : wrapped(to, op("i32.wrap_i64", a));
}

function floatOperation(instruction: Instruction, dtype: DType, args: readonly Code[]): Code {
  const [a, b, c] = args;
  if (instruction === "fma") return typed(dtype, "add", typed(dtype, "mul", a, b), c);
  const imported = IMPORTS.findIndex(({ name }) => name === instruction);
  if (imported < 0) return typed(dtype, instruction === "round" ? "nearest" : instruction, ...args);
  return conversion("float64", dtype, call(imported, ...args.map((arg) => conversion(dtype, "float64", arg))));
}

/** Nothing here may trap. The result still has to be wrapped. */
function integerOperation(instruction: Instruction, dtype: DType, [a, b, c]: readonly Code[]): Code {
  const zero = scalarLiteral(dtype, 0);
  const negated = typed(dtype, "sub", zero, a);
  const unlessDivisorIs = (divisor: number, result: Code, otherwise: Code): Code =>
    either(scalarType(dtype), typed(dtype, "eq", b, scalarLiteral(dtype, divisor)), result, otherwise);
  switch (instruction) {
    case "neg":
      return negated;
    case "abs":
      return op("select", negated, a, typed(dtype, "lt", a, zero));
    case "div": {
      const quotient = typed(dtype, "div", a, b);
      return unlessDivisorIs(0, zero, isSigned(dtype) ? unlessDivisorIs(-1, negated, quotient) : quotient);
    }
    case "rem":
      return unlessDivisorIs(0, zero, typed(dtype, "rem", a, b));
    case "shl":
    case "shr":
      return typed(dtype, instruction, a, isNarrow(dtype) ? op("i32.and", b, i32(bitsOf(dtype) - 1)) : b);
    case "max":
    case "min":
      return op("select", a, b, typed(dtype, instruction === "max" ? "gt" : "lt", a, b));
    case "signedDot":
    case "symmetricDot":
      return dot("int8", "int8", a, b, c);
    case "unsignedDot":
      return dot("uint8", "int8", a, b, c);
    case "pairedDot":
      return dot("int16", "int16", a, b, c);
    default:
      return typed(dtype, instruction, a, b);
  }
}

/** `sum` plus the products of the small integers that two words hold. */
function dot(aType: DType, bType: DType, a: Code, b: Code, sum: Code): Code {
  const part = (type: DType, word: Code, shift: number): Code => wrapped(type, op("i32.shr_u", word, i32(shift)));
  return (bType === "int16" ? [0, 16] : [0, 8, 16, 24]).reduce(
    (sofar, shift) => op("i32.add", sofar, op("i32.mul", part(aType, a, shift), part(bType, b, shift))),
    sum,
  );
}

/** An instruction on scalars of type `from` with a result of type `to`. It may evaluate `args` more than once. */
export function scalarOperation(instruction: Instruction, from: DType, to: DType, args: readonly Code[]): Code {
  const [a, b, c] = args;
  switch (instruction) {
    case "select":
      return op("select", b, c, a);
    case "eq":
    case "lt":
    case "le":
      return typed(from, instruction, a, b);
    case "greater":
    case "lesser":
      return op("select", a, b, typed(from, instruction === "greater" ? "gt" : "lt", a, b));
    case "cast":
      return conversion(from, to, a);
    case "bitcast":
      return isFloat(from) || isFloat(to) ? typed(to, `reinterpret_${scalarType(from)}`, a) : wrapped(to, a);
    default:
      return isFloat(from)
        ? floatOperation(instruction, from, args)
        : wrapped(to, integerOperation(instruction, from, args));
  }
}
