import { readFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, it } from "vitest";
import { type GenerateOptions, type GeneratorOptions, loadGenerator, type Prompt } from "../../src/generate/index.ts";
import { describeShared, SHARED } from "../support/shared.ts";
import { answersOf, tiny, variant } from "./tiny.ts";

const PROMPT = answersOf("gpt2").tokens.slice(0, 20);
const withSettings = (settings: object) => variant("gpt2", settings, "generation_config.json");

async function tokensOf(
  folder: string,
  options?: GenerateOptions,
  loading?: GeneratorOptions,
  prompt: Prompt = PROMPT,
) {
  const model = await loadGenerator(folder, { threads: 1, ...loading });
  try {
    return (await model.generate(prompt, options)).tokens;
  } finally {
    model.dispose();
  }
}

describe("a model's generation settings", () => {
  const recorded: { settings: object; tokens: number[] }[] = JSON.parse(
    readFileSync(join(tiny("gpt2"), "settings.json"), "utf8"),
  );

  it.each(recorded)("give the tokens of transformers: $settings", async ({ settings, tokens }) => {
    expect(await tokensOf(withSettings(settings))).toEqual(tokens);
  });

  it("sample unless the caller says otherwise", async () => {
    const [folder, options] = [withSettings({ do_sample: true, temperature: 2, top_k: 9 }), { seed: 1, maxTokens: 12 }];
    expect(await tokensOf(folder, options)).toEqual(
      await tokensOf(tiny("gpt2"), { ...options, temperature: 2, topK: 9 }),
    );
    expect(await tokensOf(folder, { ...options, temperature: 0 })).toEqual(await tokensOf(tiny("gpt2"), options));
  });

  it("hold in sampled text, with a draft or none", async () => {
    const folder = withSettings({ no_repeat_ngram_size: 1, repetition_penalty: 1.2 });
    const options = { seed: 3, temperature: 0.3, maxTokens: 60, ignoreEnd: true };
    const tokens = await tokensOf(folder, options);
    expect(new Set([...PROMPT, ...tokens]).size).toBe(new Set(PROMPT).size + 60);
    expect(await tokensOf(folder, options, { draft: "ngram" })).toEqual(tokens);
  });

  it("are refused by name where they are not supported", async () => {
    await expect(tokensOf(withSettings({ num_beams: 4 }))).rejects.toThrow(/unsupported num_beams/);
    await expect(tokensOf(withSettings({ min_p: 0.1 }), { temperature: 1 })).rejects.toThrow(/unsupported min_p/);
    await expect(tokensOf(variant("llama", { sliding_window: 8 }))).rejects.toThrow(/unsupported sliding_window/);
    const classifier = variant("gpt2", { architectures: ["GPT2ForSequenceClassification"] });
    await expect(tokensOf(classifier)).rejects.toThrow(/unsupported architectures/);
  });
});

describeShared("Llama folders that transformers reads", () => {
  it.each([
    ["llama_repetition_penalty", [251, 201, 66, 5]],
    ["llama_untied_head", [221, 108, 18, 18]],
  ])("%s", async (name, tokens) => {
    expect(await tokensOf(join(SHARED, "reports/other", name), { maxTokens: 4 }, {}, "hello there")).toEqual(tokens);
  });
});
