import { PretickError } from "../../../base/errors.ts";
import { located } from "../../../data/place.ts";
import { metadataBytes, PRELUDE_BYTES, SymbolMappings } from "./metadata.ts";
import { BAR_FIELDS, RTYPE, type Schema } from "./record.ts";
import type { DatabentoDecoder } from "./records.ts";

const HEADER_BYTES = 16;
/** That of a bar too. */
const ORDER_BYTES = 56;
const LEVELS_OFFSET = 48;
const LEVEL_BYTES = 32;
const TIME_OFFSET = { bars: 8, trades: 32, levels: 32, orders: 40 } as const;
const [CLOSE, VOLUME] = ["close", "volume"].map((name) => BAR_FIELDS.indexOf(name));

/** Reads Databento's binary encoding, whose market records are alike in versions 1 to 3. */
export class DbnReader {
  readonly #decoder: DatabentoDecoder;
  readonly #symbol: string | undefined;
  /** Which of a bar's fields each of the features' columns is. */
  readonly #columns: readonly number[];
  #mappings: SymbolMappings | undefined;
  /** The last price that `#readPrice` read. */
  #price = Number.NaN;
  #records = 0;

  constructor(decoder: DatabentoDecoder, symbol: string | undefined) {
    this.#decoder = decoder;
    this.#symbol = symbol;
    this.#columns = decoder.columnNames.map((name) => BAR_FIELDS.indexOf(name.toLowerCase()));
  }

  async play(chunks: AsyncIterable<Buffer>, onTick: () => void): Promise<void> {
    this.#decoder.startFile(this.#symbol, (id, day) => this.#mappings?.symbolsOf(id, day) ?? [], onTick);
    const { merging } = this.#decoder.market;
    let pieces: Buffer[] = [];
    let held = 0;
    let needed = PRELUDE_BYTES;
    for await (const chunk of chunks) {
      pieces.push(chunk);
      held += chunk.length;
      if (held < needed) continue;
      const bytes = Buffer.concat(pieces);
      let at = 0;
      if (!this.#mappings) {
        needed = metadataBytes(bytes);
        if (held < needed) continue;
        this.#mappings = new SymbolMappings(bytes.subarray(0, needed));
        at = needed;
        needed = 0;
      }
      try {
        pieces = [bytes.subarray(this.#takeRecords(bytes, at))];
      } catch (error) {
        throw located(error, `record ${this.#records + 1}`);
      }
      held = pieces[0].length;
      if (merging?.isAhead) await merging.turn();
    }
    if (held > 0 || !this.#mappings) throw new PretickError(`it is cut short after record ${this.#records}`);
    this.#decoder.endFile();
  }

  /** Returns where the first incomplete record starts. */
  #takeRecords(bytes: Buffer, at: number): number {
    const view = new DataView(bytes.buffer, bytes.byteOffset, bytes.length);
    for (const end = bytes.length; at < end; this.#records++) {
      const length = 4 * bytes[at];
      if (at + length > end) break;
      if (length < HEADER_BYTES) throw new PretickError("it is damaged: its length is less than a header's");
      const rtype = bytes[at + 1];
      if (rtype === RTYPE.symbolMapping) {
        this.#mappings?.takeRecord(bytes.subarray(at, at + length));
        this.#decoder.instruments.forgetIds();
      } else {
        const schema = this.#decoder.schemaOf(rtype);
        if (schema) this.#take(view, at, length, schema);
      }
      at += length;
    }
    return at;
  }

  #take(view: DataView, at: number, length: number, schema: Schema): void {
    const { record, instruments } = this.#decoder;
    const { holds, depth } = schema;
    if (length < (holds === "orders" || holds === "bars" ? ORDER_BYTES : LEVELS_OFFSET + depth * LEVEL_BYTES)) {
      throw new PretickError("it is damaged: it is too short for its type");
    }
    record.publisher = view.getUint16(at + 2, true);
    record.instrument = view.getUint32(at + 4, true);
    this.#readTime(view, at + TIME_OFFSET[holds]);
    if (!instruments.accepts(record)) return;
    if (this.#columns.length > 0) this.#requireColumns(schema);
    if (holds === "orders") this.#readOrder(view, at);
    else if (holds === "bars") this.#readBar(view, at);
    else this.#readLevels(view, at, depth);
    this.#decoder.take(schema);
  }

  #requireColumns({ holds }: Schema): void {
    const missing = holds === "bars" ? this.#columns.indexOf(-1) : 0;
    if (missing < 0) return;
    const column = `column(${this.#decoder.columnNames[missing]})`;
    if (holds === "bars") throw new PretickError(`${column} is none of a bar's ${BAR_FIELDS.join(", ")}`);
    throw new PretickError(`${column} needs bars or a feature table, not a book's messages`);
  }

  #readOrder(view: DataView, at: number): void {
    const { record } = this.#decoder;
    record.idLow = view.getInt32(at + 16, true);
    record.idHigh = view.getInt32(at + 20, true);
    this.#readTerms(view, at + 24);
    record.flags = view.getUint8(at + 36);
    record.action = view.getUint8(at + 38);
    record.side = view.getUint8(at + 39);
  }

  #readLevels(view: DataView, at: number, depth: number): void {
    const { record } = this.#decoder;
    this.#readTerms(view, at + 16);
    record.action = view.getUint8(at + 28);
    record.side = view.getUint8(at + 29);
    record.flags = view.getUint8(at + 30);
    record.depth = depth;
    for (let level = 0; level < depth; level++) {
      const start = at + LEVELS_OFFSET + level * LEVEL_BYTES;
      for (let side = 0; side < 2; side++) {
        this.#readPrice(view, start + 8 * side);
        record.levels[4 * level + side] = this.#price;
        record.levels[4 * level + 2 + side] = view.getUint32(start + 16 + 4 * side, true);
      }
    }
  }

  #readBar(view: DataView, at: number): void {
    const { record } = this.#decoder;
    const field = (index: number): number => {
      const start = at + HEADER_BYTES + 8 * index;
      if (index === VOLUME) return Number(view.getBigUint64(start, true));
      this.#readPrice(view, start);
      return this.#price;
    };
    record.price = field(CLOSE);
    record.size = field(VOLUME);
    record.columns.set(this.#columns.map(field));
  }

  #readTerms(view: DataView, at: number): void {
    this.#readPrice(view, at);
    this.#decoder.record.price = this.#price;
    this.#decoder.record.size = view.getUint32(at + 8, true);
  }

  /** Billionths. The largest 64-bit integer stands for no price. */
  #readPrice(view: DataView, at: number): void {
    const high = view.getInt32(at + 4, true);
    this.#price = high === 0x7fffffff ? Number.NaN : (high * 2 ** 32 + view.getUint32(at, true)) / 1e9;
  }

  /** A float gets the second nearly right, and 32-bit arithmetic, which wraps, then gets the remainder exactly. */
  #readTime(view: DataView, at: number): void {
    const low = view.getUint32(at, true);
    const seconds = Math.round((view.getUint32(at + 4, true) * 2 ** 32 + low) / 1e9);
    const nanos = (low - Math.imul(seconds, 1e9)) | 0;
    this.#decoder.record.seconds = nanos < 0 ? seconds - 1 : seconds;
    this.#decoder.record.nanos = nanos < 0 ? nanos + 1e9 : nanos;
  }
}
