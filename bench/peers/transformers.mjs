// Times transformers.js: PEERS FOLDER DTYPE THREADS, with { prompts, maxTokens } on stdin. Prints one run per prompt.
import { readFileSync } from "node:fs";
import { createRequire } from "node:module";
import { join } from "node:path";

const [peers, folder, dtype, threads] = process.argv.slice(2);
const { AutoModelForCausalLM, Tensor } = createRequire(join(peers, "/"))("@huggingface/transformers");
const { prompts, maxTokens } = JSON.parse(readFileSync(0, "utf8"));
const session_options = { intraOpNumThreads: Number(threads), interOpNumThreads: 1 };
const model = await AutoModelForCausalLM.from_pretrained(folder, { dtype, session_options, local_files_only: true });

async function run(prompt) {
  const tensor = (values) => new Tensor("int64", BigInt64Array.from(values, BigInt), [1, values.length]);
  const inputs = { input_ids: tensor(prompt), attention_mask: tensor(prompt.map(() => 1)) };
  // The streamer is given the prompt, and then each token.
  const times = [];
  const streamer = { put: () => times.push(performance.now()), end() {} };
  const start = performance.now();
  const output = await model.generate({
    ...inputs,
    max_new_tokens: maxTokens,
    do_sample: false,
    eos_token_id: -1,
    streamer,
  });
  const tokens = Array.from(output.data, Number).slice(prompt.length);
  return { tokens, firstTokenMs: times[1] - start, betweenMs: (times.at(-1) - times[1]) / (tokens.length - 1) };
}

await run(prompts[0]);
const runs = [];
for (const prompt of prompts) runs.push(await run(prompt));
console.log(JSON.stringify(runs));
