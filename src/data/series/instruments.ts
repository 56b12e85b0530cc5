import { PretickError } from "../../base/errors.ts";
import type { Row } from "../batch.ts";
import { type DataOptions, InstrumentFilter } from "../table.ts";
import type { Headings } from "./headings.ts";

const SYMBOL_HEADINGS = [
  "symbol",
  "ticker",
  "sym",
  "instrument",
  "instrument_name",
  "instrument_id",
  "inst_id",
  "pair",
  "product_id",
  "contract",
  "security",
  "asset",
  "coin",
  "ric",
  "#ric",
  "isin",
  "ts_code",
];
const EXCHANGE_HEADINGS = ["exchange", "venue", "exch", "market"];
/** These tell apart the contracts on one symbol. */
const CONTRACT_HEADINGS = ["expiry", "expiration", "strike", "strike_price", "option_type"];

/** Keeps the rows of one instrument on one exchange, from file to file, and refuses to mix others in. */
export class TableInstruments {
  readonly #options: DataOptions;
  readonly #symbols: InstrumentFilter;
  readonly #exchanges: InstrumentFilter;

  constructor(options: DataOptions) {
    this.#options = options;
    this.#symbols = new InstrumentFilter(options.symbol);
    this.#exchanges = new InstrumentFilter(options.exchange, "exchange");
  }

  /** The columns that name the instrument, and a test of whether a row is to be played. */
  filterFor(headings: Headings): { columns: number[]; accepts(row: Row): boolean } {
    const unclaimed = (usual: readonly string[]): number[] =>
      headings.all(usual).filter((column) => headings.isUnclaimed(column));
    const [symbol = -1, ...aliases] = [
      ...new Set([headings.find("symbol", ["symbol", "ticker"]), ...unclaimed(SYMBOL_HEADINGS)]),
    ].filter((column) => column >= 0);
    const exchange = [headings.named("exchange"), ...unclaimed(EXCHANGE_HEADINGS)].find((column) => column >= 0) ?? -1;
    const constants = [...aliases, ...unclaimed(CONTRACT_HEADINGS)];
    let first: Row | undefined;

    const accepts = (row: Row): boolean => {
      // Only the rows that were asked for can conflict.
      const { exchange: wanted } = this.#options;
      if (exchange >= 0 && wanted !== undefined && row.text(exchange) !== wanted) return false;
      if (symbol >= 0 && !this.#symbols.accepts(row.text(symbol))) return false;
      if (exchange >= 0) this.#exchanges.accepts(row.text(exchange));
      first ??= row;
      for (const column of constants) {
        if (row.text(column) === first.text(column)) continue;
        const heading = headings.nameOf(column);
        throw new PretickError(
          `${heading} is both "${first.text(column)}" and "${row.text(column)}", which are two instruments; ` +
            `choose one with data.roles.symbol and data.symbol, or list "${heading}" in data.ignore`,
        );
      }
      return true;
    };
    return { columns: [symbol, exchange, ...constants].filter((column) => column >= 0), accepts };
  }

  /** For a file in which no row was accepted. */
  absent(): PretickError {
    const { symbol, exchange } = this.#options;
    const wanted = Object.entries({ symbol, exchange }).filter(([, value]) => value !== undefined);
    return new PretickError(`no row has ${wanted.map(([key, value]) => `data.${key}, "${value}"`).join(", and ")}`);
  }
}
