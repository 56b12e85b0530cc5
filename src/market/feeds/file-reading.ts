import type { BarStamp } from "../../data/series/layouts.ts";

export interface ColumnUse {
  readonly used: readonly string[];
  readonly ignored: readonly string[];
}

/** How a file was understood. Every reader returns one. */
export interface FileReading {
  /** A vendor's, or "table" or "bars". */
  readonly layout: string;
  readonly holds: "messages" | "orders" | "levels" | "quotes" | "trades" | "bars" | "prices" | "features";
  /**
   * Where in its bar the file puts a row's time. Bars stamped at their start are played at their end. If it is unknown,
   * they are played at their own time, and cannot be merged with another feed. Undefined if rows are not bars.
   */
  readonly barStamp?: BarStamp | "unknown";
  /** A table's. */
  readonly columns?: ColumnUse;
}

/** Hears how each file was understood, once all have been played. */
export type ReadingListener = (reading: FileReading, path: string) => void;
