/**
 * How a product reads the bytes of two words: signed or unsigned ones times signed ones, or `paired` as two int16 each.
 * `symmetric` is `signed` where no byte of the second word is -128.
 */
export type Bytes = "signed" | "symmetric" | "unsigned" | "paired";

const AVX512 = ["avx512f", "avx512dq", "avx512bw", "avx512vl", "fma"] as const;
const WASM = { lanes: 4, bytes: "signed" as Bytes, hasByteDot: false, features: [] } as const;

/** What each instruction set offers, best first. `features` are the names that Linux lists in /proc/cpuinfo. */
export const INSTRUCTION_SETS = {
  avx512vnni: {
    lanes: 16,
    registers: 32,
    bytes: "unsigned" as Bytes,
    hasByteDot: true,
    features: [...AVX512, "avx512_vnni"],
  },
  avx512: { lanes: 16, registers: 32, bytes: "unsigned" as Bytes, hasByteDot: false, features: AVX512 },
  avx2: { lanes: 8, registers: 16, bytes: "symmetric" as Bytes, hasByteDot: false, features: ["avx2", "fma"] },
  neondot: { lanes: 4, registers: 32, bytes: "signed" as Bytes, hasByteDot: true, features: ["asimd", "asimddp"] },
  neon: { lanes: 4, registers: 32, bytes: "signed" as Bytes, hasByteDot: false, features: ["asimd"] },
  /** Whatever 128-bit vectors the C compiler may assume. */
  baseline: { lanes: 4, registers: 16, bytes: "signed" as Bytes, hasByteDot: false, features: [] },
  /** Has a multiply-add, fused where the processor can. On x86-64, V8 keeps two of the 16 registers for itself. */
  "wasm-relaxed": { ...WASM, registers: 14 },
  /** A product needs a register of its own until it is added. */
  wasm: { ...WASM, registers: 13 },
  /** An NVIDIA GPU. A vector is a warp, with a lane for each thread. The other registers hold loads that are under way. */
  cuda: { lanes: 32, registers: 44, bytes: "signed" as Bytes, hasByteDot: true, features: [] },
} as const;

export type InstructionSet = keyof typeof INSTRUCTION_SETS;
export type WasmSet = Extract<InstructionSet, `wasm${string}`>;
export type NativeSet = Exclude<InstructionSet, WasmSet | "cuda">;

export const CPU_BACKENDS = ["native", "wasm"] as const;
export const BACKENDS = [...CPU_BACKENDS, "cuda"] as const;
export const isWasm = (name: InstructionSet): name is WasmSet => name.startsWith("wasm");
export const backendOf = (name: InstructionSet): (typeof BACKENDS)[number] =>
  isWasm(name) ? "wasm" : name === "cuda" ? "cuda" : "native";
export const isNative = (name: InstructionSet): name is NativeSet => backendOf(name) === "native";
export const isGpu = ({ instructionSet }: Machine): boolean => instructionSet === "cuda";

/** As Node names them. The other instruction sets suit any. */
export const ARCHITECTURES: Partial<Record<InstructionSet, "x64" | "arm64">> = {
  avx512vnni: "x64",
  avx512: "x64",
  avx2: "x64",
  neondot: "arm64",
  neon: "arm64",
};

/** All that the compiler knows about where its code will run. */
export interface Machine {
  readonly instructionSet: InstructionSet;
  /** Bytes of data cache that one core can use, by level. */
  readonly caches: { readonly l1: number; readonly l2: number; readonly l3: number };
}

/** One plan serves every GPU. All its multiprocessors work on one run, so their first-level caches count together. */
export const GPU: Machine = { instructionSet: "cuda", caches: { l1: 16 << 20, l2: 32 << 20, l3: 32 << 20 } };
export const ONLY_MODELS = "a GPU runs a model by itself, and not in a pipeline: choose a CPU's backend or target";
export const WARPS_PER_BLOCK = 16;
/** The warps that a large GPU runs at once. A smaller one takes the same tiles in more turns. */
export const GPU_WARPS = 128 * WARPS_PER_BLOCK;

/** Weights and session memory start on a multiple of this, and so does each tensor in them. */
export const ALIGNMENT = 64;

/** For a system that does not report its caches. Tiles planned for a smaller cache are never much slower. */
export const MODEST_CACHES: Machine["caches"] = { l1: 32 << 10, l2: 256 << 10, l3: 2 << 20 };
