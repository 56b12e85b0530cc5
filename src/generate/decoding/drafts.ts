// The sources of draft tokens for speculative decoding.
import { range } from "../../base/lists.ts";
import type { Network } from "../network/network.ts";
import { MOST_ROWS, MOST_SCORED } from "../network/plan.ts";
import type { Outlook } from "./draft-length.ts";
import type { Sampler } from "./sampler.ts";

/** Ready to guess how one text goes on. */
export interface Offer extends Outlook {
  /** Takes the time that `catchUp` says. */
  prepare?(): void;
  /** `step` is that of the first token, for the sampler. */
  propose(count: number, sampler: Sampler, step: number): number[];
}

export interface Draft {
  /** Milliseconds for each token, as first measured. */
  readonly perToken: number;
  /** `spare` is the milliseconds that the text can afford to lose. */
  offer(tokens: readonly number[], spare: number): Offer;
}

const TRIES = 3;

/** The milliseconds of a pass over `rows` tokens. */
export function timePass(network: Network, rows: number): number {
  const tokens = range(Math.min(rows, network.plan.context)).map(() => 0);
  const times = range(TRIES).map(() => {
    network.forget();
    const start = performance.now();
    network.score(tokens, tokens.length > MOST_SCORED ? 1 : tokens.length);
    return performance.now() - start;
  });
  network.forget();
  return Math.min(...times);
}

/** By the length of the match. */
const NGRAM_PRIORS = [0, 0.25, 0.45, 0.6, 0.7, 0.75, 0.8, 0.85, 0.9];

/** Finds where the text's last tokens came before, and proposes what followed them there. */
export const ngramDraft: Draft = {
  perToken: 1e-4,
  offer(tokens) {
    let longest = 0;
    let from = 0;
    for (let end = tokens.length - 1; end > 0 && longest < NGRAM_PRIORS.length - 1; end--) {
      let length = 0;
      while (length < NGRAM_PRIORS.length - 1 && tokens[end - 1 - length] === tokens[tokens.length - 1 - length])
        length++;
      if (length > longest) [longest, from] = [length, end];
    }
    return {
      prior: NGRAM_PRIORS[longest],
      most: longest > 0 ? Number.POSITIVE_INFINITY : 0,
      catchUp: 0,
      // A copy that reaches the end of the text goes on with itself.
      propose: (count) => range(count).map((i) => tokens[from + (i % (tokens.length - from))]),
    };
  },
};

function continued(
  network: Network,
  tokens: readonly number[],
  count: number,
  sampler: Sampler,
  step: number,
): number[] {
  const text = [...tokens];
  for (let i = 0; i < count; i++)
    text.push(sampler.choose(network.score(text, 1, sampler.temperature)[0], step + i, text));
  return text.slice(tokens.length);
}

/** The target in fewer bits. It reads the target's own cache, so it never has to catch up, and its errors do not add up. */
export function selfDraft(network: Network): Draft {
  return {
    perToken: timePass(network, 1),
    offer(tokens) {
      const exact = Math.min(network.known(tokens), tokens.length - 1);
      return {
        prior: network.plan.precision === "int4" ? 0.8 : 0.95,
        most: exact === tokens.length - 1 ? Number.POSITIVE_INFINITY : 0,
        catchUp: 0,
        propose(count, sampler, step) {
          try {
            return continued(network, tokens, count, sampler, step);
          } finally {
            network.forget(exact);
          }
        },
      };
    },
  };
}

/** Another model. While it cannot afford to read the whole text, or has no room for it, it reads only the end. */
export function modelDraft(network: Network): Draft {
  const { context } = network.plan;
  const perPass = timePass(network, MOST_ROWS);
  let start = 0;
  return {
    perToken: timePass(network, 1),
    offer(tokens, spare) {
      const costFrom = (first: number): number => {
        const seen = tokens.slice(first);
        if (seen.length === 0 || seen.length >= context) return Number.POSITIVE_INFINITY;
        // After a draft that was accepted whole, it is two tokens behind, which costs no more than one.
        return perPass * Math.ceil(Math.max(0, seen.length - network.known(seen) - 2) / MOST_ROWS);
      };
      const recent = Math.max(0, tokens.length - Math.min(MOST_ROWS, Math.ceil(context / 2)));
      const first = costFrom(0) <= Math.max(perPass, spare / 2) ? 0 : costFrom(start) <= perPass ? start : recent;
      const seen = tokens.slice(first);
      return {
        prior: first === 0 ? 0.65 : 0.5,
        most: context - seen.length,
        catchUp: costFrom(first),
        prepare() {
          if (costFrom(first) > 0) network.score(seen.slice(0, -1), 1);
          start = first;
        },
        propose: (count, sampler, step) => continued(network, seen, count, sampler, step),
      };
    },
  };
}
