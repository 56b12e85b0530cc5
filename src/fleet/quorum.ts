import { z } from "zod";
import { PretickError } from "../base/errors.ts";
import { getOrAdd, roundUp, unique } from "../base/lists.ts";
import { NAME } from "../edge/internal.ts";
import { Broker, type BrokerOptions } from "./broker.ts";
import { pullKeys } from "./trust/distribution.ts";
import type { Keyring } from "./trust/keyring.ts";
import { SIGNED } from "./trust/keys.ts";

/** A node's latest score at `time`, a multiple of `every` milliseconds since 1970. */
export const VOTE = z.object({ pipeline: NAME, every: z.number(), time: z.number(), score: z.number() });
export type Vote = z.infer<typeof VOTE>;

const KEYS_EVERY_MILLIS = 5000;

export interface QuorumOptions {
  readonly pipeline: string;
  /** The enrolled nodes that compute it. */
  readonly nodes: readonly string[];
  /** In milliseconds, as the nodes' `--vote`. */
  readonly every: number;
  /** How long after each time votes are waited for, by this machine's clock. */
  readonly deadline: number;
}

export interface Decision {
  readonly time: number;
  /** The median. Missing unless more than half of the nodes voted in time. */
  readonly score?: number;
  readonly votes: Readonly<Record<string, number>>;
}

/** Decides each time once and in order: when all have voted, or else at its deadline. */
export class Ballot {
  readonly #options: QuorumOptions;
  readonly #decide: (decision: Decision) => void;
  readonly #votes = new Map<number, Map<string, number>>();
  #next: number;

  constructor(options: QuorumOptions, now: number, decide: (decision: Decision) => void) {
    const { nodes, every, deadline } = options;
    if (nodes.length < 3 || unique(nodes).length < nodes.length)
      throw new PretickError("a quorum takes three or more different nodes");
    if (!(Number.isInteger(every) && every > 0 && deadline > 0))
      throw new PretickError(
        "option every must be a whole number of milliseconds above 0, and deadline must be above 0",
      );
    this.#options = options;
    this.#decide = decide;
    this.#next = roundUp(now, every);
  }

  get nextDeadline(): number {
    return this.#next + this.#options.deadline;
  }

  /** A node's first vote counts. One from too far ahead is dropped, so no node can fill the memory. */
  add(node: string, { pipeline, every, time, score }: Vote, now: number): void {
    const options = this.#options;
    this.close(now);
    const isOurs = pipeline === options.pipeline && every === options.every && options.nodes.includes(node);
    if (!isOurs || time % every !== 0 || time < this.#next || time > now + options.deadline + every) return;
    const votes = getOrAdd(this.#votes, time, () => new Map<string, number>());
    if (!votes.has(node)) votes.set(node, score);
    this.close(now);
  }

  close(now: number): void {
    const { nodes, every } = this.#options;
    while (now >= this.nextDeadline || this.#votes.get(this.#next)?.size === nodes.length) {
      const [time, votes = new Map<string, number>()] = [this.#next, this.#votes.get(this.#next)];
      const scores = [...votes.values()].sort((a, b) => a - b);
      const median = scores[(scores.length - 1) >> 1] / 2 + scores[scores.length >> 1] / 2;
      this.#votes.delete(time);
      this.#next += every;
      this.#decide({
        time,
        score: 2 * scores.length > nodes.length ? median : undefined,
        votes: Object.fromEntries(votes),
      });
    }
  }
}

/** Calls `onDecision` for each time, with the median of the signed votes that came by its deadline. */
export async function followQuorum(
  options: QuorumOptions & BrokerOptions & { readonly keyring: Keyring },
  onDecision: (decision: Decision) => void,
): Promise<{ close(): Promise<void> }> {
  const { keyring, pipeline } = options;
  let closed = false;
  const ballot = new Ballot(options, Date.now(), (decision) => closed || onDecision(decision));
  const broker = await Broker.connect(keyring.fleet, options);
  const learnKeys = (): Promise<void> => pullKeys(broker, keyring).catch(() => {});
  await learnKeys();
  broker.subscribe(["votes", pipeline, "*"], SIGNED, (signed) => {
    const { by, value } = keyring.verify("vote", signed, VOTE);
    ballot.add(by, value, Date.now());
  });
  const keys = setInterval(learnKeys, KEYS_EVERY_MILLIS);
  let timer: NodeJS.Timeout;
  const wait = (): void => {
    ballot.close(Date.now());
    // `onDecision` may just have closed it.
    if (!closed) timer = setTimeout(wait, ballot.nextDeadline - Date.now());
  };
  wait();
  return {
    close() {
      closed = true;
      clearInterval(keys);
      clearTimeout(timer);
      return broker.close();
    },
  };
}
