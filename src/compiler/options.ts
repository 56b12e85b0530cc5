import { PretickError } from "../base/errors.ts";
import { backendOf, type InstructionSet } from "../base/machine.ts";
import { type Scalar, type Shape, sizeOf } from "../base/tensor.ts";
import type { BoosterOptions } from "../formats/trees/booster.ts";
import type { StreamOptions } from "../passes/stream/roles.ts";
import {
  type Check,
  checkAgainst,
  checkPin,
  isExtent,
  isShape,
  LOAD_RULES,
  type LoadOptions,
  type Rule,
} from "../runtime/options.ts";
import { isList, isRecord } from "../runtime/values.ts";
import { requireWasmSet } from "../runtime/wasm/engine.ts";

/** How a model file becomes a graph. */
export interface ReadOptions extends BoosterOptions {
  /** The shapes of inputs with symbolic dimensions. A symbolic leading dimension defaults to 1. */
  readonly shapes?: Readonly<Record<string, Shape>>;
  /** Inputs to freeze at compile time. */
  readonly constants?: Readonly<Record<string, { readonly data: ArrayLike<Scalar>; readonly dims: Shape }>>;
  /** Samples per run. Sets symbolic leading dimensions; without any, every input and output gains a leading axis. */
  readonly batch?: number;
}

/** How a graph becomes a model. */
export interface BuildOptions extends StreamOptions, LoadOptions {
  /** The names of passes to switch off. */
  readonly disable?: readonly string[];
  /** How many threads a run may use, the caller's included. */
  readonly threads?: number;
  /** Whether to compile the fast code for `predict`. By default that is done when it is first needed, and for bundles. */
  readonly predict?: boolean;
  /** On a GPU: keeps the kernel running between calls, with the tick's weights on the chip. Nothing else can run beside it. */
  readonly resident?: boolean;
  /** Counts the time in each kernel, in `session.kernelTicks`. */
  readonly profile?: boolean;
  /** Times other schedules and layouts for so many seconds, or a minute. Or the path of a bundle, whose tuning it takes. */
  readonly tune?: boolean | number | string;
  /** Hears how far long work has come, from 0 to 1. */
  readonly onProgress?: (progress: { readonly done: number; readonly doing: string }) => void;
  /** A folder to use instead of the per-user cache, or false for no cache. */
  readonly cache?: string | boolean;
}

export interface CompileOptions extends ReadOptions, BuildOptions {}

const MAX_THREADS = 16;
const MAX_TUNING_SECONDS = 86_400;

const isPath: Check = (value) => typeof value === "string" && value !== "";
const isNames: Check = (value) => Array.isArray(value) && value.every((name) => typeof name === "string");
const isScalar: Check = (value) => typeof value === "number" || typeof value === "bigint";

const isCategory = (value: unknown): boolean => typeof value === "string" || Number.isSafeInteger(value);
const isCategoryLists = (value: unknown): boolean =>
  isRecord(value) &&
  Object.values(value).every((list) => Array.isArray(list) && list.length > 0 && list.every(isCategory));

const isConstant: Check = (value) =>
  isRecord(value) &&
  isShape(value.dims) &&
  isList(value.data) &&
  value.data.length === sizeOf(value.dims) &&
  Array.from(value.data).every(isScalar);

export const COUNT: Rule = {
  expected: "a whole number, 1 or more",
  accepts: (value) => isExtent(value) && value !== 0,
};
export const SWITCH: Rule = { expected: "true or false", accepts: (value) => typeof value === "boolean" };

export const BUILD_RULES: Record<keyof CompileOptions, Rule> = {
  shapes: { expected: "a list of whole numbers, such as [1, 50, 20]", accepts: isShape, each: true },
  constants: { expected: "{ data, dims }, with as many numbers as dims holds", accepts: isConstant, each: true },
  batch: COUNT,
  features: { expected: "float32 or float64", accepts: (value) => value === "float32" || value === "float64" },
  iterations: {
    expected: '"best", "all", or a whole number, 1 or more',
    accepts: (value) => value === "best" || value === "all" || COUNT.accepts(value),
  },
  categories: {
    expected: "values or codes, or for CatBoost a list of words for each of some features",
    accepts: (value) => value === "values" || value === "codes" || isCategoryLists(value),
  },
  window: { expected: "the number of an axis", accepts: Number.isSafeInteger, each: true },
  state: { expected: "the name of an output", accepts: (value) => typeof value === "string", each: true },
  early: { expected: "a list of the names of inputs", accepts: isNames },
  disable: { expected: "a list of the names of passes", accepts: isNames },
  threads: {
    expected: `a whole number from 1 to ${MAX_THREADS}`,
    accepts: (value) => COUNT.accepts(value) && (value as number) <= MAX_THREADS,
  },
  predict: SWITCH,
  resident: SWITCH,
  profile: SWITCH,
  tune: {
    expected: `true, false, up to ${MAX_TUNING_SECONDS} seconds, or the path of a tuned bundle`,
    accepts: (value) =>
      typeof value === "number" ? value > 0 && value <= MAX_TUNING_SECONDS : SWITCH.accepts(value) || isPath(value),
  },
  onProgress: { expected: "a function", accepts: (value) => typeof value === "function" },
  ...LOAD_RULES,
  cache: {
    expected: "a folder's path, or false",
    accepts: (value) => SWITCH.accepts(value) || isPath(value),
  },
};

export function checkOptions(options: unknown): void {
  checkAgainst(BUILD_RULES, options);
  const { pin, threads } = options as BuildOptions;
  checkPin(pin, threads);
}

/** The instruction set that the options settle on. Undefined leaves it to the CPU. */
export function instructionSetFor({ backend, instructionSet }: LoadOptions): InstructionSet | undefined {
  if (backend && instructionSet && backendOf(instructionSet) !== backend)
    throw new PretickError(`the instruction set ${instructionSet} does not belong to the backend ${backend}`);
  return instructionSet ?? (backend === "wasm" ? requireWasmSet() : backend === "cuda" ? backend : undefined);
}
