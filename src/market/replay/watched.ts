// A table and a decoder that note what their reader makes of a file.
import type { Row } from "../../data/batch.ts";
import { type DataOptions, Table } from "../../data/table.ts";
import { DatabentoInstruments, type SymbolsOf } from "../feeds/databento/instruments.ts";
import type { DatabentoRecord, Schema } from "../feeds/databento/record.ts";
import { DatabentoDecoder } from "../feeds/databento/records.ts";
import type { ColumnUse, FileReading } from "../feeds/file-reading.ts";
import type { Market } from "../market.ts";
import type { Census } from "./census.ts";

const DAY_SECONDS = 86_400;

/** For a reader that asks for each of its columns by name. */
export class WatchedTable extends Table implements ColumnUse {
  readonly #found = new Set<number>();
  #admits: ((row: Row) => boolean) | undefined;

  constructor({ source, first, header }: Table) {
    super(source, first, header);
  }

  get used(): string[] {
    return this.header.filter((_, column) => this.#found.has(column));
  }

  get ignored(): string[] {
    return this.header.filter((_, column) => !this.#found.has(column));
  }

  override find(...names: readonly string[]): number {
    const column = super.find(...names);
    this.#found.add(column);
    return column;
  }

  /** From now on `rows` gives one instrument, by the columns `symbol` and `exchange`. */
  countBy(census: Census | undefined, options: DataOptions): this {
    const columns = [this.find("symbol"), this.find("exchange")];
    if (!census) return this;
    this.#admits = (row) => {
      const [symbol, exchange] = columns.map((column) => row.text(column));
      const isWanted = (): boolean =>
        symbol === (options.symbol ?? symbol) && exchange === (options.exchange ?? exchange);
      return census.admits(`${symbol} ${exchange}`.trim(), isWanted);
    };
    return this;
  }

  override rows(): AsyncGenerator<Row, void> {
    return this.#admits ? this.#admitted(this.#admits) : super.rows();
  }

  async *#admitted(admits: (row: Row) => boolean): AsyncGenerator<Row, void> {
    for await (const row of super.rows()) if (this.read(row, admits)) yield row;
  }
}

class CountedInstruments extends DatabentoInstruments {
  readonly #census: Census;
  #symbolsOf: SymbolsOf = () => [];

  constructor(census: Census) {
    super();
    this.#census = census;
  }

  override startFile(wanted: string | undefined, symbolsOf: SymbolsOf): void {
    super.startFile(wanted, symbolsOf);
    this.#symbolsOf = symbolsOf;
  }

  override accepts(record: DatabentoRecord): boolean {
    const [name = `${record.instrument}`] = this.#symbolsOf(
      record.instrument,
      Math.floor(record.seconds / DAY_SECONDS),
    );
    return this.#census.admits(name, () => super.accepts(record));
  }
}

export class WatchedDatabento extends DatabentoDecoder {
  override readonly instruments: DatabentoInstruments;
  #schema: Schema | undefined;

  constructor(market: Market, census: Census | undefined) {
    super(market);
    this.instruments = census ? new CountedInstruments(census) : new DatabentoInstruments();
  }

  override take(schema: Schema): void {
    this.#schema = schema;
    super.take(schema);
  }

  /** Of the file that has just been played. */
  reading(encoding: string, columns?: ColumnUse): FileReading {
    const { name, holds = "levels" } = this.#schema ?? {};
    const layout = ["Databento", name, encoding].filter(Boolean).join(" ");
    return { layout, holds, barStamp: holds === "bars" ? "start" : undefined, columns };
  }
}
