import type { Network } from "../network/network.ts";
import { type Account, DraftLengthPolicy } from "./draft-length.ts";
import { type Draft, timePass } from "./drafts.ts";
import type { Sampler } from "./sampler.ts";

/** One text in the making. */
export interface Text {
  /** The prompt, and what has been generated. */
  readonly tokens: readonly number[];
  readonly promptLength: number;
  /** The length that `tokens` may reach. */
  readonly limit: number;
  readonly sampler: Sampler;
  /** Only a text that may use the draft has one. */
  readonly account?: Account;
}

export interface DecodingStep {
  /** The drafted tokens that were accepted, and one more. */
  readonly tokens: readonly number[];
  readonly drafted: number;
}

/** Takes one pass of the target at a time. Each token is the target's own choice: a draft only says where to look ahead. */
export class Decoder {
  readonly target: Network;
  readonly #speculation?: { readonly draft: Draft; readonly pacer: DraftLengthPolicy };

  constructor(target: Network, draft?: Draft) {
    this.target = target;
    // Without a draft this only warms the code and the memory, for the first prompt.
    const passes = new Map((draft ? target.scorable : [1]).map((rows) => [rows, timePass(target, rows)]));
    this.#speculation = draft && { draft, pacer: new DraftLengthPolicy({ passes, perDrafted: draft.perToken }) };
  }

  step(text: Text): DecodingStep {
    const { tokens, promptLength, limit, sampler, account } = text;
    // The first token is not kept waiting for a draft.
    if (!this.#speculation || !account || tokens.length === promptLength) return this.#verify(text, []);
    const { draft, pacer } = this.#speculation;
    const offer = draft.offer(tokens, pacer.spare(account));
    const drafted = pacer.choose({ ...offer, most: Math.min(offer.most, limit - tokens.length - 1) }, account);
    const asked = performance.now();
    if (drafted > 0) offer.prepare?.();
    const start = performance.now();
    const proposed = drafted > 0 ? offer.propose(drafted, sampler, tokens.length - promptLength) : [];
    const between = performance.now();
    const step = this.#verify(text, proposed);
    const times = { catchingUp: start - asked, drafting: between - start, verifying: performance.now() - between };
    pacer.learn(offer, { drafted, accepted: step.tokens.length - 1, ...times }, account);
    return step;
  }

  #verify({ tokens, promptLength, sampler }: Text, proposed: readonly number[]): DecodingStep {
    const scores = this.target.score([...tokens, ...proposed], proposed.length + 1, sampler.temperature);
    const chosen: number[] = [];
    for (const [i, each] of scores.entries()) {
      chosen.push(sampler.choose(each, tokens.length - promptLength + i, [...tokens, ...chosen]));
      if (chosen[i] !== proposed[i]) break;
    }
    return { tokens: chosen, drafted: proposed.length };
  }
}
