export { PretickError } from "../base/errors.ts";
export type { Completion, FinishReason, TextGenerator } from "./generator.ts";
export { loadGenerator } from "./load.ts";
export type { Message, Prompt, Tokenizer } from "./model/tokenizer.ts";
export type { NetworkPrecision } from "./network/plan.ts";
export type { GenerateOptions, GeneratorOptions } from "./options.ts";
