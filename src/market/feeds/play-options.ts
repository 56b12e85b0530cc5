import type { TableReading } from "./bars.ts";
import type { BinancePosition } from "./binance/decoder.ts";
import type { DatabentoPosition } from "./databento/records.ts";

/** Hears how a table was understood, before its first tick. */
export type TableListener = (reading: TableReading, path: string) => void;

/** Where the decoders stand after some recordings: what they need in order to go on, and to notice a missing day. */
export interface RecordingPosition {
  readonly binance?: BinancePosition;
  readonly databento?: DatabentoPosition;
}

export interface PlayOptions {
  readonly onTable?: TableListener;
  /** Give it if the pipeline has taken events before. It is empty if nobody knows how they were decoded. */
  readonly after?: RecordingPosition;
}
