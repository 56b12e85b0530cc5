// Choices that depend on float64 data, printed so that they cannot become branches. Given `?:`, GCC and Clang both
// branch on most of them, no flag stops that, and on market data such a branch is mispredicted half the time.
import { bytesPer, isFloat } from "../../base/tensor.ts";
import { isComparison } from "../../graph/elementwise.ts";
import type { Expression, Instruction, Value } from "../../kernels/ir.ts";

/** A mask is a double whose bits are all ones or all zeros. Like `a > b ? a : b`, a maximum gives `b` for any NaN. */
export const SELECTS = `#define f64_mask(c) ({ union { int64_t bits; double mask; } u = {-(int64_t)(c != 0)}; __asm__("" : "+r"(u.bits)); u.mask; })
#if defined(__x86_64__)
#ifdef __AVX__
#define F64_OP(op, a, b) ({ double r; __asm__("v" op " %2, %1, %0" : "=x"(r) : "x"((double)a), "x"((double)b)); r; })
#define f64_select(m, a, b) ({ double r; __asm__("vblendvpd %1, %2, %3, %0" : "=x"(r) : "x"(m), "x"(a), "x"(b)); r; })
#else
#define F64_OP(op, a, b) ({ double r; __asm__(op " %2, %0" : "=x"(r) : "0"((double)a), "x"((double)b)); r; })
#define f64_select(m, a, b) F64_OP("xorpd", f64_and(m, F64_OP("xorpd", a, b)), b)
#endif
#define f64_eq(a, b) F64_OP("cmpeqsd", a, b)
#define f64_lt(a, b) F64_OP("cmpltsd", a, b)
#define f64_le(a, b) F64_OP("cmplesd", a, b)
#define f64_and(a, b) F64_OP("andpd", a, b)
#define f64_or(a, b) F64_OP("orpd", a, b)
#define f64_greater(a, b) F64_OP("maxsd", a, b)
#define f64_lesser(a, b) F64_OP("minsd", a, b)
#define int_select(c, a, b) ({ __typeof__(b) r = b; __asm__("test %1, %1; cmovne %2, %0" : "+r"(r) : "r"(c), "r"(a) : "cc"); r; })
#else
#define F64_OP(text, a, b) ({ double r; __asm__(text : "=w"(r) : "w"((double)a), "w"((double)b)); r; })
#define f64_select(m, a, b) ({ double r; __asm__("bsl %0.8b, %2.8b, %3.8b" : "=w"(r) : "0"(m), "w"(a), "w"(b)); r; })
#define f64_eq(a, b) F64_OP("fcmeq %d0, %d1, %d2", a, b)
#define f64_lt(a, b) F64_OP("fcmgt %d0, %d2, %d1", a, b)
#define f64_le(a, b) F64_OP("fcmge %d0, %d2, %d1", a, b)
#define f64_and(a, b) F64_OP("and %0.8b, %1.8b, %2.8b", a, b)
#define f64_or(a, b) F64_OP("orr %0.8b, %1.8b, %2.8b", a, b)
#define f64_greater(a, b) f64_select(f64_lt(b, a), a, b)
#define f64_lesser(a, b) f64_select(f64_lt(a, b), a, b)
#define int_select(c, a, b) ({ __typeof__(b) r; __asm__("tst %w1, 255; csel %x0, %x2, %x3, ne" : "=r"(r) : "r"(c), "r"(a), "r"(b) : "cc"); r; })
#endif`;

/** Each select prints its condition anew, so this bounds the text that it takes. */
const MOST_NESTED_LOGIC = 2;

export const nameOf = (value: Value): string => `v${value.id}`;

export type MacroDefinitions = ReadonlyMap<Value, Expression>;

/** A condition made of float64 comparisons alone, as a mask that never leaves the floating-point registers. */
function comparisonMask(condition: Value, definitions: MacroDefinitions, depth = 0): string | undefined {
  const definition = definitions.get(condition);
  if (definition?.kind !== "apply") return undefined;
  const { instruction, args } = definition;
  if (isComparison(instruction) && args[0].dtype === "float64")
    return `f64_${instruction}(${args.map(nameOf).join(", ")})`;
  if ((instruction !== "and" && instruction !== "or") || depth === MOST_NESTED_LOGIC) return undefined;
  const [a, b] = args.map((arg) => comparisonMask(arg, definitions, depth + 1));
  return a && b && `f64_${instruction}(${a}, ${b})`;
}

/** Undefined unless the instruction is such a choice. */
export function printChoice(
  value: Value,
  instruction: Instruction,
  args: readonly Value[],
  definitions: MacroDefinitions,
): string | undefined {
  if (value.vector) return undefined;
  const [a, b, c] = args.map(nameOf);
  const mask = (): string => comparisonMask(args[0], definitions) ?? `f64_mask(${a})`;
  if (value.dtype !== "float64") {
    const fillsRegister = !isFloat(value.dtype) && bytesPer(value.dtype) >= 4;
    const onDoubles = instruction === "select" && fillsRegister && comparisonMask(args[0], definitions);
    return onDoubles ? `int_select(${a}, ${b}, ${c})` : undefined;
  }
  switch (instruction) {
    case "select":
      return `f64_select(${mask()}, ${b}, ${c})`;
    case "cast":
      return args[0].dtype === "bool" ? `f64_and(${mask()}, 1)` : undefined;
    case "greater":
    case "lesser":
      return `f64_${instruction}(${a}, ${b})`;
    case "max":
    case "min":
      return `f64_select(f64_eq(${a}, ${a}), f64_${instruction === "max" ? "greater" : "lesser"}(${a}, ${b}), ${a})`;
    default:
      return undefined;
  }
}
