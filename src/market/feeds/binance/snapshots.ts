import { z } from "zod";
import { PretickError } from "../../../base/errors.ts";
import type { SymbolChannel } from "../live/channel.ts";
import type { SyncContext } from "../live/venue.ts";
import { Embargo, pause } from "../live/waiting.ts";
import { type Tiers, WeightBudget } from "./weights.ts";

export interface DepthRules {
  readonly depthUrl: string;
  readonly weightPerMinute: number;
  readonly tiers: Tiers;
  /** That of `exchangeInfo`. */
  readonly infoWeight: number;
}

const MOST_AT_ONCE = 4;
const USED_WEIGHT = "x-mbx-used-weight-1m";
const TOO_MANY_REQUESTS = [418, 429];
/** For a refusal that names no time. */
const PENALTY_MS = 60_000;
const UNKNOWN_SYMBOL = /"code"\s*:\s*-1121\b/;
const LOOPBACK = /^(localhost|127(\.\d+){3}|\[::1\])$/;
const RATE_LIMITS = z.array(
  z.object({ rateLimitType: z.string(), interval: z.string(), intervalNum: z.number(), limit: z.number().positive() }),
);

interface Answer {
  readonly status: number;
  readonly body: Buffer;
}

const queues = new Map<string, SnapshotQueue>();

/** A thread's requests for snapshots from one address, in the order asked, and within the limit on request weight. */
export class SnapshotQueue {
  readonly #rules: DepthRules;
  readonly #budget: WeightBudget;
  readonly #embargo = new Embargo();
  /** A server on this machine has no limit, unless it counts weight, as a proxy for Binance does. */
  #isLimited: boolean;
  #hasAskedForLimit = false;
  /** How many symbols use it. */
  #symbols = 0;
  /** Settles when the last request that has asked has gone. */
  #turn: Promise<unknown> = Promise.resolve();
  readonly #inFlight = new Set<Promise<unknown>>();

  private constructor(rules: DepthRules) {
    this.#rules = rules;
    this.#budget = new WeightBudget(rules.weightPerMinute);
    this.#isLimited = !LOOPBACK.test(new URL(rules.depthUrl).hostname);
  }

  static async using(rules: DepthRules, symbols: number, use: (queue: SnapshotQueue) => Promise<void>): Promise<void> {
    const queue = queues.get(rules.depthUrl) ?? new SnapshotQueue(rules);
    queues.set(rules.depthUrl, queue);
    queue.#symbols += symbols;
    await use(queue).finally(() => {
      queue.#symbols -= symbols;
      if (queue.#symbols === 0) queues.delete(rules.depthUrl);
    });
  }

  async fetch(channel: SymbolChannel, context: SyncContext, timeoutMs: number): Promise<void> {
    const sent = this.#turn.then(() => this.#send(channel, context.closed, timeoutMs));
    this.#turn = sent;
    const answer = await (await sent)?.answer;
    if (!answer) return;
    const { status, body } = answer;
    if (status === 200) return context.deliver(channel, body);
    const refusal = `${this.#rules.depthUrl} answered ${status}: ${body.subarray(0, 200)}`;
    if (!UNKNOWN_SYMBOL.test(refusal)) throw new PretickError(refusal);
    channel.fail(new PretickError(`Binance does not know the symbol ${channel.symbol}: ${refusal}`));
  }

  /** Resolves when the request has gone, or is no longer needed. */
  async #send(
    channel: SymbolChannel,
    closed: AbortSignal,
    timeoutMs: number,
  ): Promise<{ readonly answer: Promise<Answer> } | undefined> {
    const { depthUrl, tiers } = this.#rules;
    for (;;) {
      while (this.#inFlight.size >= MOST_AT_ONCE) await Promise.race(this.#inFlight);
      await this.#embargo.wait(closed);
      if (closed.aborted || !channel.needsSnapshot) return undefined;
      // A symbol whose price has left its snapshot asks alone, and needs a deeper one.
      const ranOut = channel.hasSynced && channel.readers.every(({ market }) => !market.book.broken);
      const [levels, weight] = this.#budget.choose(tiers, 2 * channel.depth, ranOut ? 1 : this.#symbols);
      const delay = this.#isLimited ? this.#budget.delayFor(weight) : 0;
      if (delay === 0) {
        const answer = this.#get(`${depthUrl}?symbol=${channel.symbol}&limit=${levels}`, weight, closed, timeoutMs);
        const settled: Promise<unknown> = Promise.allSettled([answer]).then(() => this.#inFlight.delete(settled));
        this.#inFlight.add(settled);
        return { answer };
      }
      if (this.#hasAskedForLimit) await pause(delay, closed);
      else await this.#askForLimit(channel.symbol, closed, timeoutMs);
    }
  }

  /** A server that does not state its limit keeps the documented one. */
  async #askForLimit(symbol: string, closed: AbortSignal, timeoutMs: number): Promise<void> {
    this.#hasAskedForLimit = true;
    try {
      const url = new URL(`exchangeInfo?symbol=${symbol}`, this.#rules.depthUrl).href;
      const { body } = await this.#get(url, this.#rules.infoWeight, closed, timeoutMs);
      // The list of all contracts comes too, and would take long to parse.
      const [, list = "[]"] = /"rateLimits"\s*:\s*(\[.*?\])/s.exec(body.toString()) ?? [];
      for (const { rateLimitType, interval, intervalNum, limit } of RATE_LIMITS.parse(JSON.parse(list))) {
        if (rateLimitType === "REQUEST_WEIGHT" && interval === "MINUTE" && intervalNum === 1)
          this.#budget.limit = limit;
      }
    } catch {
      this.#budget.limit = this.#rules.weightPerMinute;
    }
  }

  async #get(url: string, weight: number, closed: AbortSignal, timeoutMs: number): Promise<Answer> {
    // `AbortSignal.any` would leave an entry in `closed` for each request, and that signal lasts a day.
    const request = new AbortController();
    const abort = (): void => request.abort(new PretickError(`${url} did not answer within ${timeoutMs} ms`));
    const timer = setTimeout(abort, timeoutMs);
    closed.addEventListener("abort", abort);
    let headers = new Headers();
    this.#budget.begin(weight);
    try {
      const response = await fetch(url, { signal: request.signal });
      ({ headers } = response);
      if (headers.has("retry-after")) this.#embargo.obey(headers.get("retry-after"));
      else if (TOO_MANY_REQUESTS.includes(response.status)) this.#embargo.extend(PENALTY_MS);
      return { status: response.status, body: Buffer.from(await response.arrayBuffer()) };
    } finally {
      clearTimeout(timer);
      closed.removeEventListener("abort", abort);
      this.#isLimited ||= headers.has(USED_WEIGHT);
      const serverTime = Date.parse(headers.get("date") ?? "") || Date.now();
      this.#budget.settle(weight, serverTime, Number(headers.get(USED_WEIGHT)) || 0);
    }
  }
}
