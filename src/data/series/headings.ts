import { PretickError } from "../../base/errors.ts";
import { range } from "../../base/lists.ts";
import type { Row } from "../batch.ts";
import type { Table } from "../table.ts";
import type { ColumnRole } from "./layouts.ts";

/** The first rows of a table, which show what its columns hold. */
export type SampledRows = readonly Row[];

/** `bidPrice`, `Bid Price` and `<BID_PRICE>` are one heading. */
export const keyOf = (heading: string): string => heading.toLowerCase().replace(/[\s_<>[\].]+/g, "");

/** A table's columns by what they are: as the user or the layout names them, or else by their usual headings. */
export class Headings {
  readonly table: Table;
  /** Empty for a column that is ignored. */
  readonly keys: readonly string[];
  readonly #named: Readonly<Partial<Record<ColumnRole, string>>>;
  readonly #features: readonly number[];

  constructor(
    table: Table,
    named: Partial<Record<ColumnRole, string>>,
    ignored: readonly string[],
    features: readonly string[],
  ) {
    const ignoredKeys = ignored.map(keyOf);
    this.table = table;
    this.keys = table.header.map(keyOf).map((key) => (ignoredKeys.includes(key) ? "" : key));
    this.#named = named;
    this.#features = features.map((name) => table.require(name));
  }

  /** The column that was named for this role, or -1. */
  named(role: ColumnRole): number {
    const heading = this.#named[role];
    if (heading === undefined) return -1;
    const column = this.table.find(heading);
    const alike = this.table.header.map(keyOf).indexOf(keyOf(heading));
    return column < 0 && alike >= 0 ? alike : this.table.require(heading);
  }

  /** The named column, or else that of the first of the usual headings that the table has, or -1. */
  find(role: ColumnRole, usual: readonly string[]): number {
    return this.#named[role] === undefined ? (this.all(usual)[0] ?? -1) : this.named(role);
  }

  /** In the order of `headings`. */
  all(headings: readonly string[]): number[] {
    return headings.flatMap((heading) => {
      const key = keyOf(heading);
      const column = this.keys.indexOf(key);
      if (column !== this.keys.lastIndexOf(key)) throw new PretickError(`two columns are named ${heading}`);
      return column < 0 ? [] : [column];
    });
  }

  /** Whether the column is neither ignored nor read by a feature, which would say what it is for. */
  isUnclaimed(column: number): boolean {
    return this.keys[column] !== "" && !this.#features.includes(column);
  }

  unclaimed(): number[] {
    return range(this.keys.length).filter((column) => this.isUnclaimed(column));
  }

  nameOf(column: number): string {
    return this.table.header[column] || `column ${column + 1}`;
  }
}
