/** The rest is left for requests on their way from other threads, and for the user's other programs. */
const USABLE_SHARE = 0.8;
const MINUTE_MS = 60_000;
/** A `Date` header has no finer unit. */
const SECOND_MS = 1000;

/** The depths that a snapshot can have, deepest first, with the weight of a request for each. */
export type Tiers = readonly (readonly [levels: number, weight: number])[];

/**
 * Counts the request weight that an address has used in the server's present minute. Each answer says how much that
 * is, so what other threads and programs use counts too.
 */
export class WeightBudget {
  /** For each minute. */
  limit: number;
  readonly #now: () => number;
  #used = 0;
  #inFlight = 0;
  /** By the server's clock. */
  #minute = Number.NaN;
  /** When that minute is surely over, by this one's. */
  #resetAt = Infinity;

  constructor(limit: number, now: () => number = () => performance.now()) {
    this.limit = limit;
    this.#now = now;
  }

  get #taken(): number {
    if (this.#now() >= this.#resetAt) [this.#used, this.#resetAt] = [0, Infinity];
    return this.#used + this.#inFlight;
  }

  /**
   * A deep snapshot lasts longer before the price leaves it. So it is the deepest that half the budget could give to all
   * of `symbols`, but has at least `levels`.
   */
  choose(tiers: Tiers, levels: number, symbols: number): Tiers[number] {
    const spare = (USABLE_SHARE * this.limit) / 2;
    const enough = tiers.filter(([most], index) => index === 0 || most >= levels);
    const affordable = enough.find(([, weight]) => weight * symbols <= spare && this.#taken + weight <= spare);
    return affordable ?? enough[enough.length - 1];
  }

  /** How long a request must wait before it is asked again whether it may go. */
  delayFor(weight: number): number {
    const taken = this.#taken;
    if (taken === 0 || taken + weight <= USABLE_SHARE * this.limit) return 0;
    return this.#used === 0 ? SECOND_MS : Math.ceil(this.#resetAt - this.#now());
  }

  begin(weight: number): void {
    this.#inFlight += weight;
  }

  /** `serverTime` is in ms since 1970, and `used` is the server's own count, if it gave one. */
  settle(weight: number, serverTime: number, used = 0): void {
    const minute = Math.floor(serverTime / MINUTE_MS);
    this.#inFlight -= weight;
    if (minute === this.#minute - 1 && this.#resetAt < Infinity) return;
    if (minute !== this.#minute) this.#used = 0;
    this.#minute = minute;
    this.#used = Math.max(used, this.#used + weight);
    this.#resetAt = this.#now() + MINUTE_MS - (serverTime % MINUTE_MS);
  }
}
