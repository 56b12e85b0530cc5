import { readFileSync } from "node:fs";
import { PretickError } from "../base/errors.ts";
import { type Completion, loadGenerator, type Prompt } from "../generate/index.ts";
import { GENERATE_RULES, type GenerateOptions, type GeneratorOptions } from "../generate/options.ts";
import { reading } from "../runtime/files.ts";
import { checkAgainst } from "../runtime/options.ts";
import { formatNumber, formatPercent, printable, report, showProgress } from "./terminal.ts";

interface GenerateFlags extends GeneratorOptions, GenerateOptions {
  readonly prompt?: string;
  readonly promptFile?: string;
  readonly chat?: boolean;
  readonly system?: string;
  readonly perplexity?: boolean;
  readonly json?: boolean;
}

/** Editors end a file with a line break, which would change how its text goes on. */
function readPrompt({ prompt, promptFile }: GenerateFlags): string {
  if (prompt !== undefined) return prompt;
  if (promptFile === undefined) throw new PretickError("give the text to continue, with --prompt or --prompt-file");
  const decoder = new TextDecoder("utf-8", { fatal: true });
  const text = reading(`${promptFile} as UTF-8`, () => decoder.decode(readFileSync(promptFile)));
  return text.replaceAll("\r\n", "\n").replace(/\n$/, "");
}

function asChat(content: string, system: string | undefined): Prompt {
  return [...(system === undefined ? [] : [{ role: "system", content: system }]), { role: "user", content }];
}

/** A model must not be able to steer the terminal. */
function show(piece: string): void {
  process.stdout.write(process.stdout.isTTY ? piece.replace(/[^\n\t]+/g, printable) : piece);
}

function summary({
  tokens,
  finishReason,
  firstTokenMs,
  betweenTokensMs,
  tokensPerSecond,
  acceptanceRate,
}: Completion): string {
  return [
    `${tokens.length} tokens${finishReason === "context" ? ", which fill the context" : ""}`,
    `the first after ${formatNumber(firstTokenMs)} ms`,
    `then one per ${formatNumber(betweenTokensMs.mean)} ms (${formatNumber(tokensPerSecond)} a second)`,
    ...(acceptanceRate === null ? [] : [`${formatPercent(acceptanceRate)} of the draft accepted`]),
  ].join(", ");
}

export async function generate(model: string, flags: GenerateFlags): Promise<void> {
  const { maxTokens, temperature, topK, topP, seed, stop, precision, draft, context, threads, instructionSet, cache } =
    flags;
  const prompt = readPrompt(flags);
  const options = { maxTokens, temperature, topK, topP, seed, stop };
  checkAgainst(GENERATE_RULES, options);
  if (temperature === undefined && (topK ?? topP) !== undefined)
    throw new PretickError("--top-k and --top-p limit what is drawn at random: give a --temperature too, such as 1");
  const loading = { precision, draft, context, threads, instructionSet, cache, onProgress: showProgress };
  const generator = await loadGenerator(model, loading).finally(() => showProgress({ done: 1, doing: "" }));
  try {
    if (flags.perplexity)
      return report({ perplexity: await generator.perplexity(prompt) }, flags.json, ({ perplexity }) => [
        perplexity.toFixed(3),
      ]);
    const { chat = generator.tokenizer.hasChatTemplate, system } = flags;
    const completion = await generator.generate(
      chat ? asChat(prompt, system) : prompt,
      options,
      flags.json ? undefined : show,
    );
    report({ ...completion, precision: generator.precision }, flags.json, () => []);
    if (!flags.json) console.error(summary(completion));
  } finally {
    generator.dispose();
  }
}
