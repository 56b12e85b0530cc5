import { readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, it, onTestFinished } from "vitest";
import { Decoder } from "../../../src/generate/decoding/decoder.ts";
import { TextGenerator } from "../../../src/generate/generator.ts";
import { loadGenerator } from "../../../src/generate/index.ts";
import { WeightFiles } from "../../../src/generate/model/checkpoint.ts";
import { locateModel } from "../../../src/generate/model/hub.ts";
import { loadNetworks } from "../../../src/generate/network/load.ts";
import { describeWith, execute } from "../../support/tools.ts";
import { draftAtRandom } from "../draft-lengths.ts";

const PYTHON = process.env.PRETICK_PYTHON ?? "python3";
const PASSAGE = readFileSync(join(import.meta.dirname, "passage.txt"), "utf8");

describeWith([`${PYTHON} -c "import torch, transformers"`], "real models", () => {
  it.each(["openai-community/gpt2", "HuggingFaceTB/SmolLM2-135M-Instruct"])(
    "%s agrees with transformers",
    async (name) => {
      const folder = await locateModel(name);
      const { tokens, logits, perplexity, greedy, messages, chat } = JSON.parse(
        execute(import.meta.dirname, PYTHON, "-W", "ignore", "answers.py", folder),
      );
      const checkpoint = new WeightFiles(folder, name);
      expect(checkpoint.tokenizer.encode(PASSAGE)).toEqual(tokens);
      if (chat) expect(checkpoint.tokenizer.encode(messages)).toEqual(chat);

      const { architecture } = checkpoint;
      // GPT-2 has the outliers that make rounding hard.
      const precisions =
        architecture.family === "gpt2" ? (["float32", "int8", "int4"] as const) : (["bfloat16"] as const);
      const wanted = precisions.map((precision) => ({
        checkpoint,
        plan: { architecture, precision, context: 256, rowCounts: [16, 32] },
      }));
      const { networks, unload } = await loadNetworks(wanted, { threads: 1 });
      onTestFinished(unload);
      const [scores] = networks[0].score(tokens.slice(0, 200), 1);
      expect(scores.logits.reduce((most, logit, i) => Math.max(most, Math.abs(logit - logits[i])), 0)).toBeLessThan(
        1e-3,
      );

      const generators = networks.map((network) => new TextGenerator(new Decoder(network), () => {}));
      expect((await generators[0].generate(tokens.slice(0, 32), { maxTokens: 32 })).tokens).toEqual(greedy);
      for (const [i, allowed] of [1e-4, 0.01, 0.2].slice(0, generators.length).entries())
        expect(Math.abs((await generators[i].perplexity(tokens.slice(0, 200))) / perplexity - 1)).toBeLessThan(allowed);
    },
  );
});

it("gpt2 writes the same with distilgpt2 as its draft, and refuses SmolLM2 as one", async () => {
  const model = await loadGenerator("openai-community/gpt2", { draft: "distilbert/distilgpt2", threads: 1 });
  onTestFinished(() => model.dispose());
  draftAtRandom(3);
  for (const temperature of [0, 0.8]) {
    const options = { temperature, seed: 1, maxTokens: 64, ignoreEnd: true };
    const drafted = await model.generate("The market opened lower today, and", options);
    const plain = await model.generate("The market opened lower today, and", { ...options, speculate: false });
    expect(drafted.text).toBe(plain.text);
    expect(drafted.accepted).toBeGreaterThan(0);
  }
  await expect(
    loadGenerator("openai-community/gpt2", { draft: "HuggingFaceTB/SmolLM2-135M-Instruct" }),
  ).rejects.toThrow(/different tokenizers/);
});
