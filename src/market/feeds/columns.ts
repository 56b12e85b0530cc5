import { PretickError } from "../../base/errors.ts";
import type { Market } from "../market.ts";

/** For a feed that has no columns. */
export function refuseColumns(market: Market): Market {
  const [name] = market.columnNames;
  if (name !== undefined)
    throw new PretickError(`column(${name}) needs bars or a feature table, not a book's messages`);
  return market;
}

/** Writes the columns of one row after another. A value that stays the same takes no event. */
export class ColumnWriter {
  readonly #market: Market;
  readonly #written: Float64Array;
  #continues = false;

  constructor(market: Market) {
    this.#market = market;
    this.#written = new Float64Array(market.columnNames.length);
  }

  write(values: Float64Array): void {
    const written = this.#written;
    for (let column = 0; column < written.length; column++) {
      if (this.#continues && Object.is(values[column], written[column])) continue;
      written[column] = values[column];
      this.#market.setColumn(column, values[column]);
    }
    this.#continues = true;
  }
}
