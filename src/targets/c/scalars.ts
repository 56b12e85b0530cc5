import { bytesPer, type DType, isBigInt, isFloat, isSigned, limitsOf, type Scalar } from "../../base/tensor.ts";
import type { Instruction } from "../../kernels/ir.ts";

export function scalarType(dtype: DType): string {
  return dtype === "float32" ? "float" : dtype === "float64" ? "double" : dtype === "bool" ? "uint8_t" : `${dtype}_t`;
}

export function scalarLiteral(dtype: DType, value: Scalar): string {
  // The least int64 has no signed spelling in C.
  if (isBigInt(dtype)) return `(${scalarType(dtype)})${BigInt.asUintN(64, BigInt(value))}ull`;
  if (!isFloat(dtype)) return `${value}`;
  const number = dtype === "float32" ? Math.fround(Number(value)) : Number(value);
  if (Number.isNaN(number)) return '__builtin_nanf("")';
  const sign = number < 0 || Object.is(number, -0) ? "-" : "";
  return (
    sign +
    (Number.isFinite(number) ? Math.abs(number).toExponential() + (dtype === "float32" ? "f" : "") : "__builtin_inff()")
  );
}

export const OPERATORS: Partial<Record<Instruction, string>> = {
  add: "+",
  sub: "-",
  mul: "*",
  div: "/",
  and: "&",
  or: "|",
  xor: "^",
  shl: "<<",
  shr: ">>",
  eq: "==",
  lt: "<",
  le: "<=",
};

const LIBRARY_NAMES: Partial<Record<Instruction, string>> = { abs: "fabs", rem: "fmod", round: "nearbyint" };

function floatOperation(instruction: Instruction, dtype: DType, args: readonly string[], hasFma: boolean): string {
  const [a, b, c] = args;
  const call = (name: string, ...operands: readonly string[]): string =>
    `__builtin_${name}${dtype === "float32" ? "f" : ""}(${operands.join(", ")})`;
  if (instruction in OPERATORS) return `${a} ${OPERATORS[instruction]} ${b}`;
  switch (instruction) {
    case "neg":
      return `-${a}`;
    case "fma":
      return hasFma ? call("fma", a, b, c) : `${a} * ${b} + ${c}`;
    case "max":
    case "min":
      return `${a} ${instruction === "max" ? ">" : "<"} ${b} || ${a} != ${a} ? ${a} : ${b}`;
    case "sigmoid":
      return `1 / (1 + ${call("exp", `-${a}`)})`;
    case "softplus":
      return `(${a} > 0 ? ${a} : 0) + ${call("log1p", call("exp", `-${call("fabs", a)}`))}`;
    default:
      return call(LIBRARY_NAMES[instruction] ?? instruction, ...args);
  }
}

/** Nothing here may trap or be undefined in C, so arithmetic that can overflow is unsigned. */
function integerOperation(instruction: Instruction, dtype: DType, [a, b, c]: readonly string[]): string {
  const wide = `(uint64_t)${a}`;
  const count = `(${b} & ${8 * bytesPer(dtype) - 1})`;
  const byMinusOne = (result: string): string => (isSigned(dtype) ? `${b} == -1 ? ${result} : ` : "");
  switch (instruction) {
    case "neg":
      return `-${wide}`;
    case "abs":
      return `${a} < 0 ? -${wide} : ${wide}`;
    case "add":
    case "sub":
    case "mul":
      return `${wide} ${OPERATORS[instruction]} ${b}`;
    case "div":
      return `${b} == 0 ? 0 : ${byMinusOne(`-${wide}`)}${a} / ${b}`;
    case "rem":
      return `${b} == 0 ? 0 : ${byMinusOne("0")}${a} % ${b}`;
    case "shl":
      return `${wide} << ${count}`;
    case "shr":
      return `${a} >> ${count}`;
    case "max":
    case "min":
      return `${a} ${instruction === "max" ? ">" : "<"} ${b} ? ${a} : ${b}`;
    case "pairedDot":
      return `(uint32_t)${c} + (int16_t)${a} * (int16_t)${b} + (${a} >> 16) * (${b} >> 16)`;
    case "signedDot":
    case "symmetricDot":
    case "unsignedDot": {
      const type = instruction === "unsignedDot" ? "uint8_t" : "int8_t";
      return [
        `(uint32_t)${c}`,
        ...[0, 8, 16, 24].map((shift) => `(${type})(${a} >> ${shift}) * (int8_t)(${b} >> ${shift})`),
      ].join(" + ");
    }
    default:
      return `${a} ${OPERATORS[instruction]} ${b}`;
  }
}

function conversion(from: DType, to: DType, a: string): string {
  const plain = `(${scalarType(to)})${a}`;
  if (!isFloat(from) || isFloat(to)) return plain;
  const [least, greatest] = limitsOf(to).map((limit) => scalarLiteral(to, limit));
  // Where the limits are exact as floats, a value that was clamped to one takes the usual way, and no branch is mispredicted.
  const [below, above] = bytesPer(to) < 4 ? ["<", ">"] : ["<=", ">="];
  return `${a} != ${a} ? 0 : ${a} ${below} ${least} ? ${least} : ${a} ${above} ${greatest} ? ${greatest} : ${plain}`;
}

/** The C for an instruction on scalars of type `from`, to be assigned to a variable of type `to`. */
export function scalarOperation(
  instruction: Instruction,
  from: DType,
  to: DType,
  args: readonly string[],
  hasFma: boolean,
): string {
  const [a, b, c] = args;
  switch (instruction) {
    case "select":
      return `${a} ? ${b} : ${c}`;
    case "greater":
    case "lesser":
      return `${a} ${instruction === "greater" ? ">" : "<"} ${b} ? ${a} : ${b}`;
    case "cast":
      return conversion(from, to, a);
    case "bitcast":
      return `(union { ${scalarType(from)} from; ${scalarType(to)} to; }){${a}}.to`;
    default:
      return isFloat(from)
        ? floatOperation(instruction, from, args, hasFma)
        : integerOperation(instruction, from, args);
  }
}
