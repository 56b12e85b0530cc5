import type { BarStamp } from "../../data/series/layouts.ts";
import type { Census } from "../replay/census.ts";
import type { BinancePosition } from "./binance/decoder.ts";
import type { BybitPosition } from "./bybit/decoder.ts";
import type { DatabentoPosition } from "./databento/records.ts";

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

/** The last file of a node's recording that was played, and where that left its decoders. */
export interface NodeRecordingPosition {
  readonly run: string;
  readonly part: number;
  readonly decoders?: { exchange: string; position: unknown }[];
}

/** Where the decoders stand after some recordings: what they need in order to go on, and to notice a missing day. */
export interface RecordingPosition {
  readonly binance?: BinancePosition;
  readonly bybit?: BybitPosition;
  readonly databento?: DatabentoPosition;
  readonly node?: NodeRecordingPosition;
}

export interface PlayOptions {
  readonly onReading?: ReadingListener;
  /** With it, a file of several instruments is not refused: all are counted, and one is played. */
  readonly census?: Census;
  /** Of an exchange's messages, those about other symbols than this are skipped. */
  readonly only?: string;
  /** Give it if the pipeline has taken events before. It is empty if nobody knows how they were decoded. */
  readonly after?: RecordingPosition;
}
