import { afterAll, beforeAll, describe, expect, it, onTestFinished, vi } from "vitest";
import { range, total } from "../../src/base/lists.ts";
import { DraftLengthPolicy } from "../../src/generate/decoding/draft-length.ts";
import { loadGenerator, type TextGenerator } from "../../src/generate/index.ts";
import { json, pretick } from "../support/command.ts";
import { scratchFile } from "../support/scratch.ts";
import { draftAtRandom } from "./draft-lengths.ts";
import { deviation } from "./statistics.ts";
import { answersOf, tiny } from "./tiny.ts";

describe.each([
  ["gpt2", "int4"],
  ["gpt2", tiny("draft")],
  ["llama", "ngram"],
])("%s with the draft %s", (name, draft) => {
  const { tokens, greedy, perplexity } = answersOf(name);
  const prompt = tokens.slice(0, 20);
  let model: TextGenerator;
  beforeAll(async () => {
    model = await loadGenerator(tiny(name), { draft, threads: 1 });
  });
  afterAll(() => model.dispose());

  it("writes what transformers does, and finds its perplexity", async () => {
    const options = { maxTokens: greedy.length, ignoreEnd: true };
    expect((await model.generate(prompt, options)).tokens).toEqual(greedy);
    draftAtRandom();
    const drafted = await model.generate(prompt, options);
    expect(drafted.tokens).toEqual(greedy);
    expect(drafted.drafted).toBeGreaterThan(drafted.accepted);
    if (draft === "int4") expect(drafted.accepted).toBeGreaterThan(greedy.length / 2);
    expect((await model.perplexity(tokens)) / perplexity).toBeCloseTo(1, 5);
  });

  it("samples the same text with and without it, up to the end of the context", async () => {
    draftAtRandom();
    for (const settings of [{ topP: 0.9 }, { topK: 3 }, {}]) {
      const options = { ...settings, temperature: 0.6, maxTokens: 500, ignoreEnd: true, seed: 7 };
      const plain = await model.generate(prompt, { ...options, speculate: false });
      expect(plain).toMatchObject({ finishReason: "context", drafted: 0, tokens: { length: model.context - 19 } });
      expect((await model.generate(prompt, options)).tokens).toEqual(plain.tokens);
      expect((await model.generate(prompt, { ...options, seed: 8 })).tokens).not.toEqual(plain.tokens);
    }
  });

  if (draft !== "int4") return;

  it("samples a drafted token from the target's distribution", async () => {
    const logChance = async (text: number[]) => -(text.length - 1) * Math.log(await model.perplexity(text));
    const start = prompt.slice(0, 2);
    // Top-k leaves two first tokens and two second ones after each, whose chances the perplexity gives.
    const bestTwo = async (text: number[]) => {
      const all: [number, number][] = [];
      for (const token of range(300)) all.push([token, Math.exp(await logChance([...text, token]))]);
      const two = all.sort((a, b) => b[1] - a[1]).slice(0, 2);
      return two.map(([token, weight]) => [token, weight / total(two.map(([, each]) => each))]);
    };
    const outcomes = new Map<string, number>();
    for (const [first, chance] of await bestTwo(start))
      for (const [second, then] of await bestTwo([...start, first])) outcomes.set(`${first},${second}`, chance * then);

    const spy = vi.spyOn(DraftLengthPolicy.prototype, "choose").mockImplementation(({ most }) => most);
    onTestFinished(() => spy.mockRestore());
    const texts = [];
    for (const seed of range(3000))
      texts.push(await model.generate(start, { temperature: 1, topK: 2, maxTokens: 3, ignoreEnd: true, seed }));
    const draws = texts.map((text) => [...outcomes.keys()].indexOf(`${text.tokens.slice(0, 2)}`));
    expect(deviation(draws, [...outcomes.values()])).toBeLessThan(4);
    expect(new Set(texts.map(({ drafted, accepted }) => `${accepted} of ${drafted}`))).toEqual(
      new Set(["0 of 1", "1 of 1"]),
    );
  });
});

describe("a generator", () => {
  const sampled = { temperature: 1, seed: 3, maxTokens: 60, ignoreEnd: true };
  let model: TextGenerator;
  beforeAll(async () => {
    model = await loadGenerator(tiny("llama"), { threads: 2 });
  });
  afterAll(() => model.dispose());

  it("streams its text, and ends before a stop string", async () => {
    const pieces: string[] = [];
    const { text, finishReason } = await model.generate("The harbour", sampled, (piece) => pieces.push(piece));
    expect([pieces.join(""), finishReason]).toEqual([text, "length"]);
    expect(pieces.length).toBeGreaterThan(20);
    const stop = text.slice(20, 23);
    const stopped = await model.generate("The harbour", { ...sampled, stop: ["never", stop] });
    expect(stopped).toMatchObject({ text: text.split(stop)[0], finishReason: "stop" });
  });

  it("ends where the model does", async () => {
    const texts = [];
    for (const seed of range(20)) texts.push(await model.generate("The", { temperature: 50, seed, maxTokens: 100 }));
    expect(texts.map(({ finishReason }) => finishReason === "end")).toEqual(
      texts.map(({ tokens }) => tokens.includes(0)),
    );
    const ended = texts.filter(({ finishReason }) => finishReason === "end");
    expect(new Set(ended.map(({ tokens }) => tokens.length - tokens.indexOf(0)))).toEqual(new Set([1]));
  });

  it("can be cancelled, left or dropped, and still writes the next text", async () => {
    const whole = await model.generate("The harbour", sampled);
    const controller = new AbortController();
    const cancelled = await model.generate("The harbour", { ...sampled, signal: controller.signal }, () =>
      controller.abort(),
    );
    expect(cancelled.finishReason).toBe("cancelled");
    expect(cancelled.tokens.length).toBeLessThan(5);
    for await (const _ of model.stream("A boat", sampled)) break;
    const paused = model.stream("The harbour", sampled);
    let text = (await paused.next()).value;
    expect((await model.generate("The harbour", sampled)).text).toBe(whole.text);
    for await (const piece of paused) text += piece;
    expect(text).toBe(whole.text);
  });

  it("writes texts that are asked for together as it would alone", async () => {
    const prompts = [range(100), range(100).reverse(), range(70).fill(9)];
    const together = await Promise.all(prompts.map((prompt) => model.generate(prompt, sampled)));
    for (const [i, prompt] of prompts.entries())
      expect((await model.generate(prompt, sampled)).tokens).toEqual(together[i].tokens);
  });

  it.each<[unknown, object, RegExp]>([
    [range(201), {}, /the prompt has 201 tokens, and the context holds 200/],
    ["a".repeat(1e6), {}, /1000000 characters, far more than the context/],
    ["", {}, /the prompt is empty/],
    [[1, 300], {}, /token 300, and the model has only 0 to 299/],
    [[{ role: "user" }], {}, /a prompt is a string/],
    ["a", { temperature: -1 }, /temperature must be/],
    ["a", { topP: 0 }, /topP must be/],
    ["a", { stop: [""] }, /stop must be/],
    ["a", { max_tokens: 3 }, /no option "max_tokens"/],
  ])("refuses bad input %#", (prompt, options, message) => {
    expect(() => model.stream(prompt as string, options)).toThrow(message);
  });

  it("refuses to run once disposed", async () => {
    const other = await loadGenerator(tiny("llama"), { threads: 2 });
    const stream = other.stream("a", sampled);
    await stream.next();
    other.dispose();
    await expect(stream.next()).rejects.toThrow(/disposed/);
  });

  it("writes the same from the command line", async () => {
    const command = ["generate", tiny("llama"), "--threads", "2", "--prompt", "Hi", "--system", "Be brief."];
    const flags = ["--temperature", "0.8", "--top-k", "9", "--seed", "0", "--max-tokens", "12"];
    const messages = [
      { role: "system", content: "Be brief." },
      { role: "user", content: "Hi" },
    ];
    const { text } = await model.generate(messages, { temperature: 0.8, topK: 9, seed: 0, maxTokens: 12 });
    const [result, plain] = await Promise.all([json(...command, ...flags), pretick(...command, ...flags)]);
    expect(result).toMatchObject({ text, precision: "bfloat16" });
    expect(result.tokensPerSecond).toBeGreaterThan(0);
    expect(plain).toMatchObject({
      code: 0,
      stdout: `${text}\n`,
      stderr: expect.stringMatching(/^12 tokens, the first after/),
    });
    const file = scratchFile("prompt.txt", "\uFEFFHi\r\nthere\r\n");
    const raw = await json(...command.slice(0, 4), "--prompt-file", file, "--no-chat", "--max-tokens", "12");
    expect(raw.tokens).toEqual((await model.generate("Hi\nthere", { maxTokens: 12 })).tokens);
    expect(await pretick("generate", tiny("llama"))).toMatchObject({
      code: 2,
      stderr: expect.stringContaining("--prompt"),
    });
  });
});
