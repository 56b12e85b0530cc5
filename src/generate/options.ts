import { BUILD_RULES, type BuildOptions, COUNT, SWITCH } from "../compiler/options.ts";
import { type Check, isExtent, type Rule } from "../runtime/options.ts";
import type { OnProgress } from "./model/hub.ts";
import { type NetworkPrecision, PRECISIONS } from "./network/plan.ts";

export interface GeneratorOptions extends Pick<BuildOptions, "threads" | "instructionSet" | "cache"> {
  /** Of the weights. By default bfloat16 for a model that is stored so, and else float32. */
  readonly precision?: NetworkPrecision;
  /** `"ngram"`, `"int4"`, `"int8"`, or the name or folder of a smaller model with the same tokenizer. */
  readonly draft?: string;
  /** The most tokens of a prompt and its continuation. By default the model's own limit, up to 8,192. */
  readonly context?: number;
  readonly onProgress?: OnProgress;
}

export interface GenerateOptions {
  /** By default as the model's settings say, or 128. */
  readonly maxTokens?: number;
  /** 0 takes the likeliest token, and is the default unless the model's settings say to sample. */
  readonly temperature?: number;
  readonly topK?: number;
  readonly topP?: number;
  /** By default a new one for each text. */
  readonly seed?: number;
  /** The text ends before the first of these. */
  readonly stop?: string | readonly string[];
  /** Goes on after the model has ended its text. */
  readonly ignoreEnd?: boolean;
  /** False leaves the draft unused. */
  readonly speculate?: boolean;
  readonly signal?: AbortSignal;
}

const isText: Check = (value) => typeof value === "string" && value !== "";

export const GENERATOR_RULES: Record<keyof GeneratorOptions, Rule> = {
  precision: {
    expected: `one of ${PRECISIONS.join(", ")}`,
    accepts: (value) => PRECISIONS.some((name) => name === value),
  },
  draft: { expected: "ngram, int4, int8, or a model's name or folder", accepts: isText },
  context: COUNT,
  threads: BUILD_RULES.threads,
  instructionSet: BUILD_RULES.instructionSet,
  cache: BUILD_RULES.cache,
  onProgress: { expected: "a function", accepts: (value) => typeof value === "function" },
};

export const GENERATE_RULES: Record<keyof GenerateOptions, Rule> = {
  maxTokens: COUNT,
  temperature: {
    expected: "a number from 0 to 100",
    accepts: (value) => typeof value === "number" && value >= 0 && value <= 100,
  },
  topK: COUNT,
  topP: {
    expected: "a number above 0, up to 1",
    accepts: (value) => typeof value === "number" && value > 0 && value <= 1,
  },
  seed: { expected: "a whole number, 0 or more", accepts: isExtent },
  stop: { expected: "a string or a list of strings, none empty", accepts: (value) => [value].flat().every(isText) },
  ignoreEnd: SWITCH,
  speculate: SWITCH,
  signal: { expected: "an AbortSignal", accepts: (value) => value instanceof AbortSignal },
};
