import { range } from "../../base/lists.ts";
import { INSTRUCTION_SETS, type NativeSet } from "../../base/machine.ts";
import type { DType } from "../../base/tensor.ts";
import type { Instruction } from "../../kernels/ir.ts";
import { OPERATORS } from "./scalars.ts";

/** What GCC's and Clang's vector extensions cannot say, or say badly, as the bodies of C macros. */
interface Intrinsics {
  readonly flags: readonly string[];
  readonly hasFma: boolean;
  readonly includes?: string;
  /** The C type of a mask. */
  readonly mask: string;
  readonly macros: Readonly<Record<keyof typeof PORTABLE, string>>;
}

const byteOf = (type: string, word: string, byte: number): string =>
  `(ints)((${type})((uints)${word} << ${8 * byte}) >> 24)`;

/** Masks as vectors of all-ones or all-zeros lanes, which any machine has. */
const PORTABLE = {
  "fma(a, b, c)": "a * b + c",
  "sqrt(a)": "({ floats r; for (int i = 0; i < LANES; i++) r[i] = __builtin_sqrtf(a[i]); r; })",
  "greater(a, b)": "v_select((a > b), a, b)",
  "lesser(a, b)": "v_select((a < b), a, b)",
  "max(a, b)": "(a & (a > b)) | (b & (a <= b))",
  "min(a, b)": "(a & (a < b)) | (b & (a >= b))",
  "eq(a, b)": "a == b",
  "lt(a, b)": "a < b",
  "le(a, b)": "a <= b",
  "is_equal(a, b)": "a == b",
  "select(m, a, b)": "(floats)((m & (ints)a) | (~m & (ints)b))",
  "lookup(a, b, c)":
    "({ floats r, both[] = {a, b}; for (int i = 0; i < LANES; i++) r[i] = ((float *)both)[c[i] & (2 * LANES - 1)]; r; })",
  "byteLookup(a, b)":
    "({ int8s r, t = (int8s)a, j = (int8s)b; for (int i = 0; i < 4 * LANES; i++) r[i] = j[i] < 0 ? 0 : t[(i & ~15) + (j[i] & 15)]; (ints)r; })",
  "byteLess(a, b)": "(ints)((int8s)a < (int8s)b)",
  "signedDot(a, b, c)": `c + ${range(4)
    .map((byte) => `${byteOf("ints", "a", byte)} * ${byteOf("ints", "b", byte)}`)
    .join(" + ")}`,
  "symmetricDot(a, b, c)": "v_signedDot(a, b, c)",
  "unsignedDot(a, b, c)": `c + ${range(4)
    .map((byte) => `${byteOf("uints", "a", byte)} * ${byteOf("ints", "b", byte)}`)
    .join(" + ")}`,
  "pairedDot(a, b, c)": "c + ((ints)((uints)a << 16) >> 16) * ((ints)((uints)b << 16) >> 16) + (a >> 16) * (b >> 16)",
  "mask(a)": "(ints){0} - a",
  "store_first(p, a, n)": "__builtin_memcpy(p, &a, 4 * n)",
};

function x86(bits: number): Partial<Intrinsics["macros"]> {
  const call = (name: string, ...args: (string | number)[]): string => `_mm${bits}_${name}(${args.join(", ")})`;
  const [a, b] = ["a", "b"].map((name) => `(__m${bits}i)${name}`);
  const even = call(
    "madd_epi16",
    call("srli_epi16", call("slli_epi16", a, 8), 8),
    call("srai_epi16", call("slli_epi16", b, 8), 8),
  );
  const odd = call("madd_epi16", call("srli_epi16", a, 8), call("srai_epi16", b, 8));
  return {
    // Through 16 bits, since the instruction that multiplies bytes directly saturates.
    "unsignedDot(a, b, c)": `c + (ints)${even} + (ints)${odd}`,
    "pairedDot(a, b, c)": `c + (ints)${call("madd_epi16", a, b)}`,
    "byteLookup(a, b)": `(ints)${call("shuffle_epi8", a, b)}`,
    "max(a, b)": `(ints)${call("max_epi32", a, b)}`,
    "min(a, b)": `(ints)${call("min_epi32", a, b)}`,
    "fma(a, b, c)": `_mm${bits}_fmadd_ps(a, b, c)`,
    "sqrt(a)": `_mm${bits}_sqrt_ps(a)`,
    "greater(a, b)": `_mm${bits}_max_ps(a, b)`,
    "lesser(a, b)": `_mm${bits}_min_ps(a, b)`,
  };
}

/** GCC takes longer to read all of immintrin.h than to compile a small model. */
const AVX2_INCLUDES = `#ifdef __clang__
#include <immintrin.h>
#else
#include <smmintrin.h>
#define _IMMINTRIN_H_INCLUDED
#include <avxintrin.h>
#include <avx2intrin.h>
#include <fmaintrin.h>
#endif`;

const AVX512: Intrinsics = {
  flags: ["-mavx512f", "-mavx512dq", "-mavx512bw", "-mavx512vl", "-mfma"],
  hasFma: true,
  includes: "#include <immintrin.h>",
  mask: "__mmask16",
  macros: {
    ...PORTABLE,
    ...x86(512),
    "eq(a, b)": "_mm512_cmp_ps_mask(a, b, _CMP_EQ_OQ)",
    "lt(a, b)": "_mm512_cmp_ps_mask(a, b, _CMP_LT_OQ)",
    "le(a, b)": "_mm512_cmp_ps_mask(a, b, _CMP_LE_OQ)",
    "is_equal(a, b)": "_mm512_cmpeq_epi32_mask((__m512i)a, (__m512i)b)",
    "select(m, a, b)": "_mm512_mask_blend_ps(m, b, a)",
    "lookup(a, b, c)": "_mm512_permutex2var_ps(a, (__m512i)c, b)",
    "mask(a)": "-a",
    "store_first(p, a, n)": "_mm512_mask_storeu_ps(p, (1 << n) - 1, (floats)a)",
  },
};

const byteProducts = (half: string): string =>
  `vpaddlq_s16(vmull_s8(vget_${half}_s8((int8x16_t)a), vget_${half}_s8((int8x16_t)b)))`;
const pairProducts = (half: string): string =>
  `vmull_s16(vget_${half}_s16((int16x8_t)a), vget_${half}_s16((int16x8_t)b))`;

/** `greater` and `lesser` stay a comparison and a select: NEON's own maximum and minimum treat NaN differently. */
const NEON: Intrinsics = {
  flags: [],
  hasFma: true,
  includes: "#include <arm_neon.h>",
  mask: "ints",
  macros: {
    ...PORTABLE,
    "fma(a, b, c)": "vfmaq_f32(c, a, b)",
    "sqrt(a)": "vsqrtq_f32(a)",
    "select(m, a, b)": "vbslq_f32((uint32x4_t)m, a, b)",
    // The table is of bytes, so each index becomes those of its lane's four.
    "lookup(a, b, c)":
      "(floats)vqtbl2q_u8((uint8x16x2_t){{(uint8x16_t)a, (uint8x16_t)b}}, (uint8x16_t)((c & 7) * 0x04040404 + 0x03020100))",
    "byteLookup(a, b)": "(ints)vqtbl1q_u8((uint8x16_t)a, (uint8x16_t)b & 0x8f)",
    "signedDot(a, b, c)": `c + (ints)vpaddq_s32(${byteProducts("low")}, ${byteProducts("high")})`,
    "pairedDot(a, b, c)": `c + (ints)vpaddq_s32(${pairProducts("low")}, ${pairProducts("high")})`,
  },
};

export const INTRINSICS: Record<NativeSet, Intrinsics> = {
  avx512vnni: {
    ...AVX512,
    flags: [...AVX512.flags, "-mavx512vnni"],
    macros: {
      ...AVX512.macros,
      "unsignedDot(a, b, c)": "(ints)_mm512_dpbusd_epi32((__m512i)c, (__m512i)a, (__m512i)b)",
      "pairedDot(a, b, c)": "(ints)_mm512_dpwssd_epi32((__m512i)c, (__m512i)a, (__m512i)b)",
    },
  },
  avx512: AVX512,
  avx2: {
    flags: ["-mavx2", "-mfma"],
    hasFma: true,
    includes: AVX2_INCLUDES,
    mask: "ints",
    macros: {
      ...PORTABLE,
      ...x86(256),
      // With the sign of `a` moved onto `b`, no pair of products is large enough to saturate.
      "symmetricDot(a, b, c)":
        "c + (ints)_mm256_madd_epi16(_mm256_maddubs_epi16(_mm256_abs_epi8((__m256i)a), _mm256_sign_epi8((__m256i)b, (__m256i)a)), _mm256_set1_epi16(1))",
      "select(m, a, b)": "_mm256_blendv_ps(b, a, (floats)m)",
      "lookup(a, b, c)":
        "_mm256_blendv_ps(_mm256_permutevar8x32_ps(a, (__m256i)c), _mm256_permutevar8x32_ps(b, (__m256i)c), (floats)((uints)c << 28))",
      "store_first(p, a, n)":
        "_mm256_maskstore_ps((float *)(p), (__m256i)((ints){0, 1, 2, 3, 4, 5, 6, 7} < n), (floats)a)",
    },
  },
  neondot: {
    ...NEON,
    flags: ["-march=armv8.2-a+dotprod"],
    macros: { ...NEON.macros, "signedDot(a, b, c)": "(ints)vdotq_s32((int32x4_t)c, (int8x16_t)a, (int8x16_t)b)" },
  },
  neon: NEON,
  baseline: { flags: [], hasFma: false, mask: "ints", macros: PORTABLE },
};

export function vectorPrelude(set: NativeSet): string[] {
  const { includes, mask, macros } = INTRINSICS[set];
  const { lanes } = INSTRUCTION_SETS[set];
  const vector = (element: string, name: string): string =>
    `typedef ${element} ${name} __attribute__((vector_size(${4 * lanes}), aligned(4), may_alias));`;
  return [
    ...(includes ? [includes] : []),
    `#define LANES ${lanes}`,
    vector("float", "floats"),
    vector("int32_t", "ints"),
    vector("uint32_t", "uints"),
    vector("int8_t", "int8s"),
    `typedef ${mask} mask;`,
    `#define v_splat(a) {${range(lanes)
      .map(() => "a")
      .join(", ")}}`,
    "#ifdef __clang__",
    "#define v_shuffle(a, b, ...) __builtin_shufflevector(a, b, __VA_ARGS__)",
    "#else",
    "#define v_shuffle(a, b, ...) __builtin_shuffle(a, b, (ints){__VA_ARGS__})",
    "#endif",
    ...Object.entries(macros).map(([signature, body]) => `#define v_${signature} (${body})`),
  ];
}

export const vectorType = (dtype: DType): string =>
  dtype === "float32" ? "floats" : dtype === "bool" ? "mask" : "ints";

/** The C for an instruction on vectors of type `from` with a result of type `to`. */
export function vectorOperation(instruction: Instruction, from: DType, to: DType, args: readonly string[]): string {
  const [a, b, c] = args;
  switch (instruction) {
    case "splat":
      return to === "bool" ? `v_mask(${a})` : `v_splat(${a})`;
    case "firstLane":
      return `${a}[0]`;
    case "neg":
      return `-${a}`;
    case "abs":
      return `(floats)((ints)${a} & 0x7fffffff)`;
    case "cast":
      return `__builtin_convertvector(${a}, ${vectorType(to)})`;
    case "bitcast":
      return `(${vectorType(to)})${a}`;
    case "select":
      return `(${vectorType(to)})v_select(${a}, (floats)${b}, (floats)${c})`;
    case "eq":
      return `v_${from === "float32" ? "eq" : "is_equal"}(${a}, ${b})`;
    case "add":
    case "sub":
    case "mul":
    case "shl":
      if (from === "int32") return `(ints)((uints)${a} ${OPERATORS[instruction]} (uints)${b})`;
  }
  const operator = instruction === "lt" || instruction === "le" ? undefined : OPERATORS[instruction];
  return operator ? `${a} ${operator} ${b}` : `v_${instruction}(${args.join(", ")})`;
}
