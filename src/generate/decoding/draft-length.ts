// Chooses how many tokens to draft, from measured costs and acceptance rates.
import { getOrAdd, leastBy } from "../../base/lists.ts";

/** What a draft can offer at this point of a text. */
export interface Outlook {
  /** How often its tokens are accepted in situations like this one, before any are seen. It also names the situation. */
  readonly prior: number;
  /** The most tokens that it can propose. */
  readonly most: number;
  /** Milliseconds that it needs before its first. */
  readonly catchUp: number;
}

/** In milliseconds. */
export interface Costs {
  /** Of a pass of the target, for each number of rows that it has code for. */
  readonly passes: ReadonlyMap<number, number>;
  readonly perDrafted: number;
}

export interface DraftOutcome {
  readonly drafted: number;
  readonly accepted: number;
  /** In milliseconds. */
  readonly catchingUp: number;
  readonly drafting: number;
  readonly verifying: number;
}

/** The share of plain decoding's time that failed drafts may lose. About as much again goes in what they push out of the caches. */
const ALLOWANCE = 0.02;
/** The allowance for this many tokens is given in advance. */
const ADVANCE = 128;
/** A prior counts as this many trials. */
const PRIOR_TRIALS = 4;
/** The weight that earlier trials keep after each step. */
const DECAY = 0.95;
/** Every so many steps, a draft one size longer than the best is tried, so that no estimate stays wrong. */
const EXPLORE_EVERY = 12;
/** How far one measurement can move a cost. A pause of the whole process says nothing about the next pass. */
const pull = (measured: number, known: number): number => Math.min(1.5, Math.max(0.5, measured / known)) ** 0.1;

/** One text's balance against plain decoding, in units of a plain step. */
export class Account {
  credit: number;
  #advanced: number;

  constructor(maxTokens: number) {
    this.#advanced = Math.min(maxTokens, ADVANCE);
    this.credit = ALLOWANCE * this.#advanced;
  }

  settle(tokens: number, cost: number): void {
    const covered = Math.min(tokens, this.#advanced);
    this.#advanced -= covered;
    this.credit += tokens + ALLOWANCE * (tokens - covered) - cost;
  }
}

/** Chooses how many tokens to draft: what promises the most per millisecond, among the bets that a text can afford to lose. */
export class DraftLengthPolicy {
  readonly #passes: Map<number, number>;
  #perDrafted: number;
  readonly #records = new Map<number, { accepted: number; trials: number }>();
  #steps = 0;

  constructor({ passes, perDrafted }: Costs) {
    this.#passes = new Map(passes);
    this.#perDrafted = perDrafted;
  }

  /** The milliseconds that a text can afford to lose. */
  spare({ credit }: Account): number {
    return credit * this.#cost(0);
  }

  choose({ prior, most, catchUp }: Outlook, account: Account): number {
    const { accepted = 0, trials = 0 } = this.#records.get(prior) ?? {};
    const chance = (accepted + prior * PRIOR_TRIALS) / (trials + PRIOR_TRIALS);
    const affordable = (count: number): boolean =>
      count === 0 || catchUp + this.#cost(count) - this.#cost(0) <= this.spare(account);
    const counts = [...this.#passes.keys()].map((rows) => Math.min(rows - 1, most)).filter(affordable);
    const best = leastBy(counts, (count) => (this.#cost(count) * (1 - chance)) / (1 - chance ** (count + 1)));
    return ++this.#steps % EXPLORE_EVERY === 0 ? (counts.find((count) => count > best) ?? best) : best;
  }

  learn(
    { prior }: Outlook,
    { drafted, accepted, catchingUp, drafting, verifying }: DraftOutcome,
    account: Account,
  ): void {
    const rows = this.#rowsFor(drafted);
    const moved = pull(verifying, this.#passes.get(rows) as number);
    // What slows one size of pass, such as a longer text or a busy machine, mostly slows them all.
    for (const [each, cost] of this.#passes) this.#passes.set(each, cost * moved * (each === rows ? moved : 1));
    this.#perDrafted *= drafted > 0 ? pull(drafting / drafted, this.#perDrafted) ** 2 : moved;
    // A draft that seldom runs finds the caches cold, so it pays what it took.
    const drafts = drafted > 0 ? catchingUp + drafting : 0;
    account.settle(accepted + 1, (drafts + (this.#passes.get(rows) as number)) / this.#cost(0));
    if (drafted === 0) return;
    const record = getOrAdd(this.#records, prior, () => ({ accepted: 0, trials: 0 }));
    record.accepted = DECAY * record.accepted + accepted;
    record.trials = DECAY * record.trials + Math.min(drafted, accepted + 1);
  }

  #rowsFor(drafted: number): number {
    return [...this.#passes.keys()].find((rows) => rows > drafted) as number;
  }

  #cost(drafted: number): number {
    return drafted * this.#perDrafted + (this.#passes.get(this.#rowsFor(drafted)) as number);
  }
}
