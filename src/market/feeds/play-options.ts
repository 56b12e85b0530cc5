import type { Census } from "../replay/census.ts";
import type { BinancePosition } from "./binance/decoder.ts";
import type { BybitPosition } from "./bybit/decoder.ts";
import type { DatabentoPosition } from "./databento/records.ts";
import type { ReadingListener } from "./file-reading.ts";
import type { NamedSymbols } from "./mix-up.ts";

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
  /** With them, an exchange's messages about another of the pipeline's instruments are refused. */
  readonly named?: NamedSymbols;
  /** Give it if the pipeline has taken events before. It is empty if nobody knows how they were decoded. */
  readonly after?: RecordingPosition;
}
