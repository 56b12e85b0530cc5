import { type Command, Option } from "commander";
import { INSTRUCTION_SETS, type InstructionSet, isNative } from "../../base/machine.ts";
import { PRECISIONS } from "../../generate/network/plan.ts";
import * as parse from "../arguments.ts";

const NATIVE_SETS = (Object.keys(INSTRUCTION_SETS) as InstructionSet[]).filter(isNative);

export function defineGenerate(program: Command): void {
  program
    .command("generate")
    .description("continue a text with a GPT-2 or Llama model")
    .argument("<model>", "a Hugging Face name, or a folder of safetensors")
    .addOption(new Option("--prompt <text>", "the text to continue").conflicts("promptFile"))
    .option("--prompt-file <file>", "or a file that holds it")
    .option("--chat", "the prompt is a user's message; default: if the model has a chat template")
    .option("--no-chat", "continue the prompt as it is")
    .addOption(new Option("--system <text>", "a system message before it").implies({ chat: true }))
    .option("--perplexity", "print the model's perplexity on the prompt instead")
    .option("--json", "print JSON")
    .optionsGroup("Choosing tokens:")
    .option("--max-tokens <count>", "default: the model's, or 128", parse.count)
    .option("--temperature <number>", "default: the model's, or 0, which takes the likeliest token", parse.nonNegative)
    .option("--top-k <count>", "draw from this many of the likeliest tokens", parse.count)
    .option("--top-p <share>", "draw from the likeliest tokens that have this much probability", parse.nonNegative)
    .option("--seed <number>", "repeats a text, with any draft or none", parse.nonNegative)
    .option("--stop <text>", "end before this; repeat for more", (text, earlier: string[] = []) => [...earlier, text])
    .optionsGroup("Speed:")
    .option("--draft <draft>", "what proposes tokens: ngram, int4, int8, or a smaller model")
    .addOption(new Option("--precision <format>", "of the weights; default: as stored").choices(PRECISIONS))
    .option("--threads <count>", "default: the CPUs, up to 4", parse.count)
    .option("--context <tokens>", "room for prompt and text; default: the model's, up to 8192", parse.count)
    .addOption(new Option("--instruction-set <name>", "default: the CPU's best").choices(NATIVE_SETS))
    .option("--no-cache", "neither read nor write the cache of code and integer weights")
    .action(async (model, flags) => (await import("../generate.ts")).generate(model, flags));
}
