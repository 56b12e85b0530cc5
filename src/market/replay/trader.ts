import { seededUniform } from "../../base/random.ts";
import { BASIS_POINTS } from "../formula/market.ts";
import type { Execution } from "../pipeline/config.ts";
import type { Levels } from "../pipeline/executable.ts";
import { Tally } from "./tally.ts";

/** In nanoseconds. */
export interface Timing {
  /** How long a tick occupies the pipeline, while later ones wait. */
  readonly service: number;
  /** How long it prepares after an answer, if no tick comes. */
  readonly prepare: number;
  /** It prepares in slices of this length, and a tick waits for the one under way. */
  readonly slice: number;
  /** What an answer takes beyond `service` if nothing was prepared. The first slices do this work. */
  readonly catchUp: number;
  /** The time on the way after the answer, drawn evenly between these. */
  readonly transit: readonly [number, number];
}

export interface Contract {
  /** For inverse contracts, what one is worth in the quote currency. */
  readonly contractValue?: number;
}

interface Decision {
  readonly time: number;
  readonly side: number;
  readonly score: number;
  readonly mid: number;
  /** The best price on offer when the tick arrived. */
  readonly touch: number;
}

interface Order extends Decision {
  readonly due: number;
}

interface Position extends Order {
  /** The mean over the levels that it took. */
  readonly price: number;
  /** The value that was filled, in the quote currency. */
  readonly traded: number;
}

export interface ValuedFill extends Position {
  /** The mid one horizon after the fill. */
  readonly exit: number;
  /** Before the fee. */
  readonly edgeBp: number;
}

const HORIZONS_PER_BLOCK = 10;
/** A relative change this small is rounding, not a move. */
const ROUNDING = 1e-12;

const midOf = ({ bidPrices, askPrices }: Levels): number => (bidPrices[0] + askPrices[0]) / 2;

/** Takes liquidity on each signal, at one latency, and values each fill at the mid one horizon later. */
export class Trader {
  readonly tally = new Tally();
  /** Orders that met a bad book, or the end of the data, before they could be valued. */
  #dropped = 0;
  readonly #timing: Timing;
  readonly #execution: Execution;
  readonly #contract: Contract;
  readonly #onValued: ((fill: ValuedFill) => void) | undefined;
  readonly #uniform = seededUniform(1);
  #answeredAt = -Infinity;
  /** When the pipeline can take the newest tick. */
  #busyUntil = -Infinity;
  /** The newest tick that found the pipeline busy. As in a live burst, older ones get no answer. */
  #waiting: Decision | undefined;
  #last: Order | undefined;
  readonly #orders: Order[] = [];
  readonly #positions: Position[] = [];

  constructor(timing: Timing, execution: Execution, contract: Contract, onValued?: (fill: ValuedFill) => void) {
    this.#timing = timing;
    this.#execution = execution;
    this.#contract = contract;
    this.#onValued = onValued;
  }

  get unvalued(): number {
    return this.#dropped + this.#orders.length + this.#positions.length;
  }

  /** Settles all that fell due before `time`, against the book that stood until then. */
  settle(time: number, book: Levels): void {
    if (this.#waiting && this.#busyUntil <= time) this.#serve(this.#waiting);
    while (this.#orders.length > 0 && this.#orders[0].due < time) this.#fill(this.#orders.shift() as Order, book);
    const positions = this.#positions;
    while (positions.length > 0 && positions[0].due + this.#execution.horizon < time) {
      this.#value(positions.shift() as Position, midOf(book));
    }
  }

  /** Nothing can be said of orders that are open across a bad book. */
  abandon(): void {
    this.#dropped += this.#orders.splice(0).length + this.#positions.splice(0).length;
    this.#waiting = undefined;
  }

  decide(time: number, side: number, book: Levels, score = Number.NaN): void {
    const decision = { time, side, score, mid: midOf(book), touch: side > 0 ? book.askPrices[0] : book.bidPrices[0] };
    this.#busyUntil = this.#freeAfter(time);
    if (this.#busyUntil > time) this.#waiting = decision;
    else this.#serve(decision);
  }

  /** The end of the answer or the slice that is under way at `time`, or else `time`. */
  #freeAfter(time: number): number {
    const { prepare, slice } = this.#timing;
    const idle = time - this.#answeredAt;
    if (idle <= 0) return this.#answeredAt;
    if (idle >= prepare || slice === 0) return time;
    return this.#answeredAt + Math.min(prepare, Math.ceil(idle / slice) * slice);
  }

  #serve(decision: Decision): void {
    const { service, prepare, catchUp, transit } = this.#timing;
    const { time, side } = decision;
    this.#waiting = undefined;
    const prepared = this.#busyUntil - this.#answeredAt;
    const missing = prepared >= prepare ? 0 : Math.max(0, catchUp - prepared);
    const answered = this.#busyUntil + missing + service;
    this.#answeredAt = answered;
    if (side === 0 || (side === this.#last?.side && time - this.#last.time < this.#execution.spacing)) return;
    const arrival = answered + transit[0] + this.#uniform() * (transit[1] - transit[0]);
    // Orders share one connection, so none overtakes another.
    this.#last = { ...decision, due: Math.max(arrival, this.#last?.due ?? arrival) };
    this.#orders.push(this.#last);
  }

  /** Walks the levels until the order is filled or they run out. */
  #fill(order: Order, book: Levels): void {
    const { notional, multiplier } = this.#execution;
    const [prices, sizes] = order.side > 0 ? [book.askPrices, book.askSizes] : [book.bidPrices, book.bidSizes];
    let traded = 0;
    let units = 0;
    for (let level = 0; level < prices.length && sizes[level] > 0 && traded < notional; level++) {
      const offered = sizes[level] * (this.#contract.contractValue ?? multiplier * prices[level]);
      const taken = Math.min(offered, notional - traded);
      traded += taken;
      units += taken / prices[level];
    }
    this.#positions.push({ ...order, traded, price: traded / units });
  }

  #value(position: Position, exit: number): void {
    const { time, side, mid, touch, price, traded } = position;
    const { horizon, notional } = this.#execution;
    const sums = this.tally.block(Math.floor(time / (HORIZONS_PER_BLOCK * horizon)));
    const gain = side * (exit / price - 1);
    sums.trades++;
    sums.wanted += notional;
    sums.traded += traded;
    sums.gain += traded * gain;
    sums.slippage += traded * side * (price / touch - 1);
    if (gain > ROUNDING) sums.hits++;
    if (side * (exit / mid - 1) <= ROUNDING) sums.falseSignals++;
    this.#onValued?.({ ...position, exit, edgeBp: BASIS_POINTS * gain });
  }
}
