const AT_SIGN = 0x40;
const QUOTE = 0x22;
/** The bit that tells a small letter from its capital. */
const LOWER = 0x20;

const mix = (hash: number, byte: number): number => Math.imul(hash ^ (byte | LOWER), 0x01000193);

/** Finds a value by a symbol that lies in a message, in either case, without allocating. */
export class SymbolTable<Value extends { readonly symbol: string }> {
  readonly #values: readonly Value[];
  /** Open addressing. A slot holds a place in `values`, plus 1. */
  readonly #slots: Int32Array;
  readonly #names: Uint8Array;
  /** Where each name starts, and the last one ends. */
  readonly #starts: Int32Array;

  constructor(values: readonly Value[]) {
    this.#values = values;
    this.#slots = new Int32Array(2 ** Math.ceil(Math.log2(4 * values.length + 1)));
    this.#starts = new Int32Array(values.length + 1);
    const names = values.map(({ symbol }) => Buffer.from(symbol).map((byte) => byte | LOWER));
    this.#names = Buffer.concat(names);
    const mask = this.#slots.length - 1;
    for (const [index, name] of names.entries()) {
      this.#starts[index + 1] = this.#starts[index] + name.length;
      let slot = (name.reduce(mix, 0) >>> 8) & mask;
      while (this.#slots[slot] !== 0) slot = (slot + 1) & mask;
      this.#slots[slot] = index + 1;
    }
  }

  /** The symbol runs to the next @ or quote. */
  find(bytes: Uint8Array, start: number, end: number): Value | undefined {
    const slots = this.#slots;
    const names = this.#names;
    const mask = slots.length - 1;
    let hash = 0;
    let at = start;
    for (; at < end && bytes[at] !== AT_SIGN && bytes[at] !== QUOTE; at++) hash = mix(hash, bytes[at]);
    const length = at - start;
    for (let slot = (hash >>> 8) & mask; slots[slot] !== 0; slot = (slot + 1) & mask) {
      const index = slots[slot] - 1;
      const name = this.#starts[index];
      if (this.#starts[index + 1] - name !== length) continue;
      let same = 0;
      while (same < length && (bytes[start + same] | LOWER) === names[name + same]) same++;
      if (same === length) return this.#values[index];
    }
    return undefined;
  }

  named(symbol: string): Value | undefined {
    const bytes = Buffer.from(symbol);
    return this.find(bytes, 0, bytes.length);
  }
}
