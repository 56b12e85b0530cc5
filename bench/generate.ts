// Text generation beside llama.cpp and transformers.js, and what each precision costs in perplexity.
import { readFileSync } from "node:fs";
import { availableParallelism, cpus } from "node:os";
import { join } from "node:path";
import { Command, Option } from "commander";
import { range, total } from "../src/base/lists.ts";
import * as parse from "../src/cli/arguments.ts";
import { formatNumber, formatPercent, table } from "../src/cli/terminal.ts";
import {
  type GenerateOptions,
  loadGenerator,
  type NetworkPrecision,
  type TextGenerator,
} from "../src/generate/index.ts";
import { PRECISIONS } from "../src/generate/network/plan.ts";
import { exportForPeers, type Run, timeLlama, timeTransformers } from "./generate-peers.ts";

const MODELS = ["openai-community/gpt2", "HuggingFaceTB/SmolLM2-135M-Instruct"];
const SMALLER: Record<string, string> = { "openai-community/gpt2": "distilbert/distilgpt2" };
const PASSAGE = readFileSync(join(import.meta.dirname, "../test/generate/hub/passage.txt"), "utf8");
const PROMPT_TOKENS = 32;

const command = new Command()
  .argument("[models...]", "Hugging Face names", MODELS)
  .addOption(new Option("--precisions <names...>").choices(PRECISIONS).default(["float32", "int8", "int4"]))
  .option("--threads <count>", "for every engine", parse.count, Math.min(availableParallelism(), 4))
  .option("--tokens <count>", "to generate after each prompt", parse.count, 128)
  .option("--prompts <count>", "of each kind, up to 3", parse.count, 3)
  .option("--no-peers", "leave out llama.cpp and transformers.js")
  .option("--perplexity", "measure only that")
  .option("--worst-case", "measure only what each draft can lose, on text that it can hardly guess")
  .parse();
const flags = command.opts<{
  precisions: NetworkPrecision[];
  threads: number;
  tokens: number;
  prompts: number;
  peers: boolean;
  perplexity?: boolean;
  worstCase?: boolean;
}>();
const { threads, tokens: maxTokens } = flags;

interface Workload {
  readonly name: string;
  readonly prompts: readonly number[][];
  readonly sampling?: GenerateOptions;
}

type OwnRun = Run & { readonly drafted?: number; readonly accepted?: number };

function workloadsFor({ tokenizer }: TextGenerator): Workload[] {
  const paragraphs = PASSAGE.trim().split("\n\n");
  const starts = range(Math.min(3, flags.prompts)).map((i) => 2 * i);
  const open = starts.map((i) => tokenizer.encode(paragraphs[i]).slice(0, PROMPT_TOKENS));
  // Each model is given two paragraphs, and then their first words, so that it goes on quoting.
  const quoting = starts.map((i) => {
    const text = paragraphs.slice(i, i + 2).join(" ");
    return tokenizer.encode(`${text}\n\nHere is that text again, word for word:\n\n${text.split(" ", 8).join(" ")}`);
  });
  return [
    { name: "open", prompts: open },
    { name: "open, sampled", prompts: open, sampling: { temperature: 0.8, seed: 1 } },
    { name: "quoting", prompts: quoting },
  ];
}

async function time(generator: TextGenerator, { prompts, sampling }: Workload): Promise<OwnRun[]> {
  const options = { ...sampling, maxTokens, ignoreEnd: true };
  await generator.generate("To warm up,", { ...options, maxTokens: 32 });
  const runs: OwnRun[] = [];
  for (const prompt of prompts) {
    generator.forget();
    const completion = await generator.generate(prompt, options);
    runs.push({ ...completion, betweenMs: completion.betweenTokensMs.mean });
  }
  return runs;
}

const sum = (runs: readonly OwnRun[], key: Exclude<keyof OwnRun, "tokens">): number =>
  total(runs.map((run) => run[key] ?? 0));

function draftsFor(model: string, precision: NetworkPrecision): string[] {
  const coarser = (["int8", "int4"] as const).filter(
    (draft) => PRECISIONS.indexOf(draft) > PRECISIONS.indexOf(precision),
  );
  return ["ngram", ...coarser, ...(model in SMALLER ? [SMALLER[model]] : [])];
}

/** The same texts with and without the draft, in turns, since the machine's speed wanders by more than a draft can lose. */
async function worstCase(model: string, precision: NetworkPrecision, draft: string): Promise<string[]> {
  const generator = await loadGenerator(model, { precision, draft, threads });
  const [prompt] = workloadsFor(generator)[0].prompts;
  const ratios: number[] = [];
  for (const seed of range(15)) {
    const times = new Map<boolean, number>();
    for (const speculate of [seed % 2 === 0, seed % 2 === 1]) {
      generator.forget();
      const completion = await generator.generate(prompt, {
        maxTokens,
        ignoreEnd: true,
        temperature: 1.5,
        seed,
        speculate,
      });
      times.set(speculate, completion.betweenTokensMs.mean);
    }
    ratios.push((times.get(false) ?? 0) / (times.get(true) ?? 0));
  }
  generator.dispose();
  return [precision, draft, `${formatNumber(ratios.sort((a, b) => a - b)[ratios.length >> 1])}x`];
}

async function race(model: string, precision: NetworkPrecision): Promise<string[][]> {
  const results = new Map<string, Map<string, OwnRun[]>>();
  const record = ({ name }: Workload, engine: string, runs: OwnRun[] | undefined): void => {
    if (runs) results.set(name, (results.get(name) ?? new Map()).set(engine, runs));
  };
  let workloads: Workload[] = [];
  for (const draft of [undefined, ...draftsFor(model, precision)]) {
    const generator = await loadGenerator(model, { precision, draft, threads });
    workloads = workloadsFor(generator);
    for (const workload of workloads)
      record(workload, draft ? `+ ${draft}` : "Pretick", await time(generator, workload));
    generator.dispose();
  }
  for (const workload of flags.peers ? workloads.filter(({ sampling }) => !sampling) : []) {
    const [folder, job] = [await exportForPeers(model), { prompts: workload.prompts, maxTokens, threads }];
    const both = [await timeLlama(folder, precision, true, job), await timeLlama(folder, precision, false, job)];
    record(workload, "llama.cpp", both.sort((a, b) => sum(a, "betweenMs") - sum(b, "betweenMs"))[0]);
    record(workload, "transformers.js", timeTransformers(folder, precision, job));
  }
  return [...results].flatMap(([workload, engines]) =>
    [...engines].map(([engine, runs]) => {
      const against = (other: string): string => {
        const theirs = engines.get(other);
        return theirs ? `${formatNumber(sum(theirs, "betweenMs") / sum(runs, "betweenMs"))}x` : "";
      };
      const same = runs.filter(({ tokens }, i) => `${tokens}` === `${engines.get("Pretick")?.[i].tokens}`).length;
      if (engine.startsWith("+") && same < runs.length) process.exitCode = 1;
      const [first, between] = (["firstTokenMs", "betweenMs"] as const).map((key) => sum(runs, key) / runs.length);
      return [
        ...[precision, workload, engine],
        ...[first, between, 1000 / between].map(formatNumber),
        sum(runs, "drafted") > 0 ? formatPercent(sum(runs, "accepted") / sum(runs, "drafted")) : "",
        ...["Pretick", "llama.cpp", "transformers.js"].map(against),
        `${same} of ${runs.length}`,
      ];
    }),
  );
}

async function perplexityOf(model: string, precision: NetworkPrecision): Promise<string[]> {
  const generator = await loadGenerator(model, { precision, threads });
  const perplexity = await generator.perplexity(PASSAGE);
  generator.dispose();
  return [precision, perplexity.toFixed(2)];
}

console.log(
  `${cpus()[0].model}, threads: ${threads}, Node ${process.versions.node}. Means, over ${maxTokens} tokens a prompt.`,
);
for (const model of command.processedArgs[0] as string[]) {
  if (flags.worstCase) {
    const rows = [["precision", "draft", "median, vs plain"]];
    for (const precision of flags.precisions)
      for (const draft of draftsFor(model, precision)) rows.push(await worstCase(model, precision, draft));
    console.log(`\n${model}\n\n${table(rows, "llr")}`);
    continue;
  }
  const perplexities = [["precision", "perplexity"]];
  for (const precision of flags.precisions) perplexities.push(await perplexityOf(model, precision));
  console.log(`\n${model}\n\n${table(perplexities, "lr")}`);
  const speeds = ["first, ms", "between, ms", "tokens/s", "accepted", "vs plain", "vs llama.cpp", "vs transformers.js"];
  for (const precision of flags.perplexity ? [] : flags.precisions)
    console.log(
      `\n${table([["precision", "text", "engine", ...speeds, "same text"], ...(await race(model, precision))], "lllrrrrrrrr")}`,
    );
}
