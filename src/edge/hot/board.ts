const [SWAP, SINCE, MESSAGES, PERIOD, STRIDE] = Array(5).keys();

/** What a thread shows of each symbol, in shared memory: which swap it serves, and how much it has heard. */
export class SymbolBoard {
  readonly memory: SharedArrayBuffer;
  /** Counts the switches of all symbols. */
  readonly #switches: Int32Array;
  readonly #values: Float64Array;

  constructor(memory: SharedArrayBuffer) {
    this.memory = memory;
    this.#switches = new Int32Array(memory, 0, 1);
    this.#values = new Float64Array(memory, 8);
  }

  static create(symbols: number): SymbolBoard {
    return new SymbolBoard(new SharedArrayBuffer(8 * (1 + STRIDE * symbols)));
  }

  get switches(): number {
    return Atomics.load(this.#switches, 0);
  }

  markServing(symbol: number, swap: number, since: number): void {
    this.#values[STRIDE * symbol + SINCE] = since;
    // The fence puts the one store before the other.
    Atomics.add(this.#switches, 0, 0);
    this.#values[STRIDE * symbol + SWAP] = swap;
    Atomics.add(this.#switches, 0, 1);
  }

  swapOf(symbol: number): number {
    return this.#values[STRIDE * symbol + SWAP];
  }

  /** The first tick that its swap answered. */
  sinceOf(symbol: number): number {
    return this.#values[STRIDE * symbol + SINCE];
  }

  /** `period` is the nanoseconds that its feed leaves between two messages at least. */
  markMessage(symbol: number, period: number): void {
    this.#values[STRIDE * symbol + MESSAGES]++;
    this.#values[STRIDE * symbol + PERIOD] = period;
  }

  messagesOf(symbol: number): number {
    return this.#values[STRIDE * symbol + MESSAGES];
  }

  periodOf(symbol: number): number {
    return this.#values[STRIDE * symbol + PERIOD];
  }
}
