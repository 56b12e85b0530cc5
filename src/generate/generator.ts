import { randomInt } from "node:crypto";
import { setImmediate as otherWork } from "node:timers/promises";
import { PretickError } from "../base/errors.ts";
import { total } from "../base/lists.ts";
import { refuseDisposed } from "../runtime/executable.ts";
import { checkAgainst } from "../runtime/options.ts";
import { isRecord } from "../runtime/values.ts";
import type { Decoder, Text } from "./decoding/decoder.ts";
import { Account } from "./decoding/draft-length.ts";
import { penaltiesOf } from "./decoding/penalties.ts";
import { logProbability, Sampler } from "./decoding/sampler.ts";
import { Transcript } from "./decoding/transcript.ts";
import { Queue, Turn } from "./decoding/turns.ts";
import type { Generation } from "./model/generation.ts";
import type { Prompt, Tokenizer } from "./model/tokenizer.ts";
import type { NetworkPrecision } from "./network/plan.ts";
import { GENERATE_RULES, type GenerateOptions } from "./options.ts";

const DEFAULT_MAX_TOKENS = 128;
/** In characters. A prompt that could not fit even in such tokens is refused without being tokenized. */
const LONGEST_TOKEN = 128;

/** The model ended its text, a stop string came, `maxTokens` or the context was used up, or the signal was aborted. */
export type FinishReason = "end" | "stop" | "length" | "context" | "cancelled";

export interface Completion {
  /** Without the prompt. */
  readonly text: string;
  readonly tokens: readonly number[];
  readonly promptTokens: number;
  readonly finishReason: FinishReason;
  /** Repeats this text, with any draft or none. */
  readonly seed: number;
  /** From the call, so with tokenizing and reading the prompt. */
  readonly firstTokenMs: number;
  /** Tokens that one pass accepts come together, so the longest wait is that for a pass. */
  readonly betweenTokensMs: { readonly mean: number; readonly longest: number };
  /** After the first token, if there are more. */
  readonly tokensPerSecond: number;
  readonly drafted: number;
  readonly accepted: number;
  /** Null if nothing was drafted. */
  readonly acceptanceRate: number | null;
}

/** A language model that is ready to write. Texts that are asked for at the same time are written in turn. */
export class TextGenerator {
  readonly precision: NetworkPrecision;
  readonly context: number;
  readonly tokenizer: Tokenizer;
  readonly #queue = new Queue();
  #loaded?: { readonly decoder: Decoder; unload(): void };

  constructor(decoder: Decoder, unload: () => void) {
    const { plan, checkpoint } = decoder.target;
    this.precision = plan.precision;
    this.context = plan.context;
    this.tokenizer = checkpoint.tokenizer;
    this.#loaded = { decoder, unload };
  }

  /** Yields the text piece by piece, and returns the completion. Leaving the loop cancels it. */
  stream(prompt: Prompt, options: GenerateOptions = {}): AsyncGenerator<string, Completion> {
    const start = performance.now();
    checkAgainst(GENERATE_RULES, options);
    const characters = total([prompt].flat().map((part) => `${isRecord(part) ? part.content : part}`.length));
    if (characters > LONGEST_TOKEN * this.context)
      throw new PretickError(
        `the prompt has ${characters} characters, far more than the context of ${this.context} tokens holds`,
      );
    const tokens = this.#encode(prompt);
    if (tokens.length > this.context) {
      const { positions } = this.#decoder.target.plan.architecture;
      const remedy = positions > this.context ? `, or raise the option context, up to ${positions}` : "";
      throw new PretickError(
        `the prompt has ${tokens.length} tokens, and the context holds ${this.context}: shorten it${remedy}`,
      );
    }
    const settled = withDefaults(options, this.#decoder.target.checkpoint.generation, tokens.length);
    return this.#write(tokens, settled, performance.now() - start);
  }

  /** The whole text at once. `onText` is given its pieces as they come. */
  async generate(prompt: Prompt, options?: GenerateOptions, onText?: (piece: string) => void): Promise<Completion> {
    const pieces = this.stream(prompt, options);
    for (let next = await pieces.next(); ; next = await pieces.next()) {
      if (next.done) return next.value;
      onText?.(next.value);
    }
  }

  /** How surprised the model is by a text's tokens after the first. A long text is taken one context at a time. */
  async perplexity(text: Prompt): Promise<number> {
    const tokens = this.#encode(text);
    if (tokens.length < 2) throw new PretickError("perplexity needs a text of two tokens or more");
    const rows = Math.max(...this.#decoder.target.scorable);
    let sum = 0;
    const turn = new Turn(this.#queue);
    try {
      await turn.take();
      for (let done = 0; done < tokens.length - 1; await otherWork()) {
        const start = done - (done % this.context);
        const end = Math.min(done + rows, start + this.context, tokens.length - 1);
        for (const scores of this.#decoder.target.score(tokens.slice(start, end), end - done))
          sum += logProbability(scores, tokens[++done]);
      }
    } finally {
      turn.end();
    }
    return Math.exp(-sum / (tokens.length - 1));
  }

  /** A prompt that begins as the last text did is not read again. After this, it is. */
  forget(): void {
    this.#decoder.target.forget();
  }

  /** Stops the threads and closes the model's files. */
  dispose(): void {
    this.#loaded?.unload();
    this.#loaded = undefined;
  }

  get #decoder(): Decoder {
    return (this.#loaded ?? refuseDisposed()).decoder;
  }

  #encode(prompt: Prompt): number[] {
    const { vocabulary } = this.#decoder.target.plan.architecture;
    const tokens = this.tokenizer.encode(prompt);
    const unknown = tokens.find((token) => !(token >= 0 && token < vocabulary));
    if (unknown !== undefined)
      throw new PretickError(`the prompt has token ${unknown}, and the model has only 0 to ${vocabulary - 1}`);
    if (tokens.length === 0) throw new PretickError("the prompt is empty");
    return tokens;
  }

  async *#write(tokens: number[], options: GenerateOptions, encodingMs: number): AsyncGenerator<string, Completion> {
    const { maxTokens = DEFAULT_MAX_TOKENS, temperature = 0, seed = randomInt(2 ** 32), stop = [], signal } = options;
    const promptLength = tokens.length;
    const ends = options.ignoreEnd ? [] : this.#decoder.target.checkpoint.ends;
    // The last token is never read, so it needs no room.
    const limit = Math.min(promptLength + maxTokens, this.context + 1);
    const penalize = penaltiesOf(this.#decoder.target.checkpoint.generation, ends);
    const sampler = new Sampler({ ...options, temperature, seed, penalize });
    const account = options.speculate === false ? undefined : new Account(limit - promptLength);
    const text: Text = { tokens, promptLength, limit, sampler, account };
    const transcript = new Transcript((some) => this.tokenizer.decode(some), tokens, [stop].flat());
    const waits: number[] = [];
    let since = performance.now() - encodingMs;
    let drafted = 0;
    let accepted = 0;

    /** Returns why the text ends with this token, if it does. */
    const take = (token: number, pieces: string[]): FinishReason | undefined => {
      tokens.push(token);
      if (ends.includes(token)) return "end";
      pieces.push(transcript.push(token));
      if (transcript.stopped) return "stop";
      return tokens.length < limit ? undefined : limit === promptLength + maxTokens ? "length" : "context";
    };

    let finishReason: FinishReason | undefined;
    const turn = new Turn(this.#queue);
    try {
      for (; !finishReason; await otherWork()) {
        await turn.take(signal);
        if (signal?.aborted) break;
        if (this.#decoder.target.prefill(tokens)) continue;
        const step = this.#decoder.step(text);
        const pieces: string[] = [];
        for (const token of step.tokens) finishReason ??= take(token, pieces);
        drafted += step.drafted;
        accepted += step.tokens.length - 1;
        waits.push(performance.now() - since);
        turn.pause();
        if (pieces.join("") !== "") yield pieces.join("");
        since = performance.now();
      }
    } finally {
      turn.end();
    }
    const rest = transcript.finish();
    if (rest !== "") yield rest;
    return {
      text: transcript.text,
      tokens: tokens.slice(promptLength),
      promptTokens: promptLength,
      finishReason: transcript.stopped ? "stop" : (finishReason ?? "cancelled"),
      seed,
      ...timings(waits, tokens.length - promptLength),
      drafted,
      accepted,
      acceptanceRate: drafted > 0 ? accepted / drafted : null,
    };
  }
}

/** What the caller leaves open, the model's own settings decide. */
function withDefaults(options: GenerateOptions, model: Generation, promptLength: number): GenerateOptions {
  const temperature = options.temperature ?? (model.do_sample ? (model.temperature ?? 1) : 0);
  if (temperature > 0) model.requireSampling();
  const maxTokens =
    options.maxTokens ?? (model.max_new_tokens || (model.max_length ? model.max_length - promptLength : undefined));
  if (maxTokens !== undefined && maxTokens < 1)
    throw new PretickError(`the prompt fills the model's max_length of ${model.max_length} tokens: give maxTokens`);
  return {
    ...options,
    temperature,
    maxTokens,
    topK: options.topK ?? (model.top_k || undefined),
    topP: options.topP ?? model.top_p ?? undefined,
    stop: options.stop ?? model.stop_strings ?? undefined,
  };
}

function timings(
  [first = 0, ...later]: readonly number[],
  tokens: number,
): Pick<Completion, "firstTokenMs" | "betweenTokensMs" | "tokensPerSecond"> {
  const mean = tokens > 1 ? later.reduce((sum, wait) => sum + wait) / (tokens - 1) : 0;
  return {
    firstTokenMs: first,
    betweenTokensMs: { mean, longest: later.reduce((most, wait) => Math.max(most, wait), 0) },
    tokensPerSecond: tokens > 0 ? 1000 / (mean || first) : 0,
  };
}
