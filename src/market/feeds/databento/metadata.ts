import { PretickError } from "../../../base/errors.ts";

/** "DBN", the version, and the length of the metadata that follows. */
export const PRELUDE_BYTES = 8;
const NEWEST_VERSION = 3;
const FIXED_BYTES = 100;
const MAX_METADATA_BYTES = 1 << 30;
const VERSION_1_SYMBOL_BYTES = 22;
const STYPE_INSTRUMENT_ID = 0;
const DAY_MS = 86_400_000;

interface Interval {
  readonly symbol: string;
  /** Days since 1970. The end is not included. */
  readonly start: number;
  readonly end: number;
}

/** With the prelude. */
export function metadataBytes(prelude: Buffer): number {
  if (prelude[3] > NEWEST_VERSION) throw new PretickError(`DBN version ${prelude[3]} is newer than ${NEWEST_VERSION}`);
  const length = prelude.readUInt32LE(4);
  if (length > MAX_METADATA_BYTES) throw new PretickError("its metadata is longer than 1 GiB");
  return PRELUDE_BYTES + length;
}

const dayOf = (date: number): number =>
  Date.UTC(Math.floor(date / 10_000), (Math.floor(date / 100) % 100) - 1, date % 100) / DAY_MS;

/** The symbols of a DBN file's ids: from its metadata, or from the records that a live session sends. */
export class SymbolMappings {
  readonly #intervals = new Map<number, Interval[]>();
  /** The id that a record last gave each symbol. */
  readonly #live = new Map<string, number>();
  readonly #isVersion1: boolean;
  readonly #symbolBytes: number;

  constructor(metadata: Buffer) {
    let at = 0;
    const skip = (length: number): number => {
      at += length;
      if (at > metadata.length) throw new PretickError("it is damaged: its metadata ends too soon");
      return at - length;
    };
    const word = (): number => metadata.readUInt32LE(skip(4));
    const text = (): string => this.#text(metadata, skip(this.#symbolBytes));

    skip(PRELUDE_BYTES + FIXED_BYTES);
    this.#isVersion1 = metadata[3] === 1;
    this.#symbolBytes = this.#isVersion1 ? VERSION_1_SYMBOL_BYTES : metadata.readUInt16LE(53);
    const mapsToIds = metadata[this.#isVersion1 ? 59 : 51] === STYPE_INSTRUMENT_ID;
    // A schema's definition; then the symbols that were asked for, found in part, and not found.
    skip(word());
    for (let list = 0; list < 3; list++) skip(word() * this.#symbolBytes);
    for (let mappings = word(); mappings > 0; mappings--) {
      const from = text();
      for (let intervals = word(); intervals > 0; intervals--) {
        const start = dayOf(word());
        const end = dayOf(word());
        const to = text();
        const [symbol, id] = mapsToIds ? [from, to] : [to, from];
        // A request by id maps each to itself, which names nothing.
        if (!to || symbol === id) continue;
        const known = this.#intervals.get(Number(id));
        if (known) known.push({ symbol, start, end });
        else this.#intervals.set(Number(id), [{ symbol, start, end }]);
      }
    }
  }

  /** A record of a mapping has the symbol that was subscribed to, and the contract's own. */
  takeRecord(record: Buffer): void {
    const id = record.readUInt32LE(4);
    const gap = this.#isVersion1 ? 0 : 1;
    const subscribed = this.#text(record, 16 + gap);
    const own = this.#text(record, 16 + 2 * gap + this.#symbolBytes);
    const symbols = /\.(FUT|OPT|SPOT)$|^ALL_SYMBOLS$/.test(subscribed) ? [own] : [subscribed, own];
    this.#intervals.set(
      id,
      symbols.map((symbol) => ({ symbol, start: -Infinity, end: Infinity })),
    );
    for (const symbol of symbols) this.#live.set(symbol, id);
  }

  /** A record at the stroke of midnight may still have the id of the day before. */
  symbolsOf(id: number, day: number): string[] {
    const intervals = this.#intervals.get(id) ?? [];
    const on = (date: number): string[] =>
      intervals
        .filter(({ symbol, start, end }) => start <= date && date < end && (this.#live.get(symbol) ?? id) === id)
        .map(({ symbol }) => symbol);
    const symbols = on(day);
    return symbols.length > 0 ? symbols : on(day - 1);
  }

  #text(bytes: Buffer, start: number): string {
    return bytes.toString("utf8", start, start + this.#symbolBytes).split("\0", 1)[0];
  }
}
