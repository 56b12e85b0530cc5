import { defined } from "../../base/errors.ts";
import { type Code, unsigned } from "./encoding.ts";

/** Instructions with consecutive numbers: the first number, their common prefix, and their names. */
type Run = readonly [first: number, prefix: string, names: string];

const INTEGER_TESTS = "eqz eq ne lt_s lt_u gt_s gt_u le_s le_u ge_s ge_u";
const INTEGER_ARITHMETIC = "add sub mul div_s div_u rem_s rem_u and or xor shl shr_s shr_u";
const FLOAT_TESTS = "eq ne lt gt le ge";
const FLOAT_ARITHMETIC = "abs neg ceil floor trunc nearest sqrt add sub mul div min max";
const FROM_INTEGERS = "convert_i32_s convert_i32_u convert_i64_s convert_i64_u";
const FROM_FLOATS = "trunc_sat_f32_s trunc_sat_f32_u trunc_sat_f64_s trunc_sat_f64_u";

const PLAIN: readonly Run[] = [
  [0x02, "", "block loop if else"],
  [0x0b, "", "end br br_if"],
  [0x10, "", "call"],
  [0x1b, "", "select"],
  [0x20, "local.", "get set tee"],
  [0x28, "", "i32.load i64.load f32.load f64.load i32.load8_s i32.load8_u i32.load16_s i32.load16_u"],
  [0x36, "", "i32.store i64.store f32.store f64.store i32.store8 i32.store16"],
  [0x41, "", "i32.const i64.const f32.const f64.const"],
  [0x45, "i32.", INTEGER_TESTS],
  [0x50, "i64.", INTEGER_TESTS],
  [0x5b, "f32.", FLOAT_TESTS],
  [0x61, "f64.", FLOAT_TESTS],
  [0x6a, "i32.", INTEGER_ARITHMETIC],
  [0x7c, "i64.", INTEGER_ARITHMETIC],
  [0x8b, "f32.", FLOAT_ARITHMETIC],
  [0x99, "f64.", FLOAT_ARITHMETIC],
  [0xa7, "i32.", "wrap_i64"],
  [0xac, "i64.", "extend_i32_s extend_i32_u"],
  [0xb2, "f32.", `${FROM_INTEGERS} demote_f64`],
  [0xb7, "f64.", `${FROM_INTEGERS} promote_f32`],
  [0xbc, "", "i32.reinterpret_f32 i64.reinterpret_f64 f32.reinterpret_i32 f64.reinterpret_i64"],
  [0xc0, "i32.", "extend8_s extend16_s"],
];

const PREFIXED: readonly Run[] = [
  [0, "i32.", FROM_FLOATS],
  [4, "i64.", FROM_FLOATS],
  [10, "memory.", "copy"],
];

const SIMD: readonly Run[] = [
  [0x00, "v128.", "load"],
  [0x09, "v128.", "load32_splat load64_splat store const"],
  [0x0d, "i8x16.", "shuffle swizzle"],
  [0x11, "", "i32x4.splat i64x2.splat f32x4.splat"],
  [0x1b, "i32x4.", "extract_lane replace_lane"],
  [0x1f, "f32x4.", "extract_lane"],
  [0x25, "i8x16.", "lt_s"],
  [0x37, "i32x4.", "eq ne lt_s lt_u gt_s gt_u le_s"],
  [0x41, "f32x4.", FLOAT_TESTS],
  [0x4e, "v128.", "and andnot or xor bitselect"],
  [0x5a, "v128.", "store32_lane store64_lane"],
  [0x8b, "i16x8.", "shl shr_s shr_u"],
  [0xa0, "i32x4.", "abs neg"],
  [0xab, "i32x4.", "shl shr_s shr_u add"],
  [0xb1, "i32x4.", "sub"],
  [0xb5, "i32x4.", "mul min_s min_u max_s max_u dot_i16x8_s"],
  [0xe0, "f32x4.", "abs neg"],
  [0xe3, "f32x4.", "sqrt add sub mul div min max pmin pmax"],
  [0xf8, "", "i32x4.trunc_sat_f32x4_s i32x4.trunc_sat_f32x4_u f32x4.convert_i32x4_s"],
  [0x105, "f32x4.", "relaxed_madd"],
  [0x10b, "i32x4.", "relaxed_laneselect"],
];

const numbered = (runs: readonly Run[], encode: (number: number) => Code): [string, Code][] =>
  runs.flatMap(([first, prefix, names]) =>
    names.split(" ").map((name, i): [string, Code] => [prefix + name, encode(first + i)]),
  );

const OPCODES = new Map([
  ...numbered(PLAIN, (number) => number),
  ...numbered(PREFIXED, (number) => [0xfc, number]),
  ...numbered(SIMD, (number) => [0xfd, unsigned(number)]),
]);

/** An instruction, by its name in the specification, after the code for its operands. Immediates follow it. */
export const op = (name: string, ...operands: readonly Code[]): Code => [operands, defined(OPCODES.get(name), name)];
