import { range, unique } from "../../base/lists.ts";
import type { Generation } from "../model/generation.ts";

/** Changes the logits for the token that follows `before`, at `step` of a text. Returns the tokens that it touched. */
export type Penalize = (logits: Float32Array, before: readonly number[], step: number) => number[];

/** The tokens that would complete a run of `size` tokens that the text has already. */
function repeating(tokens: readonly number[], size: number): number[] {
  const isLike = (end: number): boolean =>
    range(size - 1).every((back) => tokens[end - 1 - back] === tokens[tokens.length - 1 - back]);
  return tokens.filter((_, end) => end >= size - 1 && isLike(end));
}

/** The penalties and bans of a model's settings, if it has any. `ends` are the tokens that end a text. */
export function penaltiesOf(settings: Generation, ends: readonly number[]): Penalize | undefined {
  const { no_repeat_ngram_size: size, min_new_tokens: leastNew, min_length: least } = settings;
  const penalty = Math.fround(settings.repetition_penalty ?? 1);
  const suppressed = settings.suppress_tokens ?? [];
  const suppressedFirst = settings.begin_suppress_tokens ?? [];
  const words = (settings.bad_words_ids ?? []).filter((word) => word.length > 1 || !ends.includes(word[0]));
  const hasBans = size || leastNew || least || [suppressed, suppressedFirst, words].some(({ length }) => length > 0);
  if (penalty === 1 && !hasBans) return undefined;

  return (logits, before, step) => {
    const seen = penalty === 1 ? [] : unique(before);
    for (const token of seen) logits[token] = logits[token] < 0 ? logits[token] * penalty : logits[token] / penalty;
    const isBegun = (word: readonly number[]): boolean =>
      word.slice(0, -1).every((token, i) => token === before[before.length - word.length + 1 + i]);
    const isTooShort = typeof leastNew === "number" ? step < leastNew : before.length < (least ?? 0);
    const banned = [
      suppressed,
      step === 0 ? suppressedFirst : [],
      size ? repeating(before, size) : [],
      words.filter(isBegun).map((word) => word[word.length - 1]),
      isTooShort ? ends : [],
    ].flat();
    for (const token of banned) logits[token] = Number.NEGATIVE_INFINITY;
    return [...seen, ...banned];
  };
}
