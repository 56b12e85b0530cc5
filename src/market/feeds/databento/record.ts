import type { OrderMessage } from "../../book/orders.ts";
import type { Instant } from "../../market.ts";

export const MAX_LEVELS = 10;
export const [ADD, CANCEL, MODIFY, CLEAR, TRADE, FILL, NONE, BID, ASK] = Buffer.from("ACMRTFNBA");
export const FLAG = { last: 128, topOfBook: 64, snapshot: 32, maybeBadBook: 4 } as const;

export interface Schema {
  readonly name: string;
  readonly holds: "orders" | "levels" | "trades" | "bars";
  /** How many levels a record has. */
  readonly depth: number;
  /** The seconds that a record covers, or 0 if it is an event. */
  readonly interval: number;
  /** The levels are those of all venues together, whichever venue the record names. */
  readonly consolidated: boolean;
}

const schema = (name: string, holds: Schema["holds"], depth = 0, interval = 0, consolidated = false): Schema => ({
  name,
  holds,
  depth,
  interval,
  consolidated,
});

export const RTYPE = { trades: 0x00, mbp1: 0x01, mbp10: 0x0a, mbo: 0xa0, cmbp1: 0xb1, symbolMapping: 0x16 } as const;

/** By `rtype`. */
export const SCHEMAS: ReadonlyMap<number, Schema> = new Map([
  [RTYPE.trades, schema("trades", "trades")],
  [RTYPE.mbp1, schema("mbp-1", "levels", 1)],
  [RTYPE.mbp10, schema("mbp-10", "levels", MAX_LEVELS)],
  [RTYPE.mbo, schema("mbo", "orders")],
  [RTYPE.cmbp1, schema("cmbp-1", "levels", 1, 0, true)],
  [0x20, schema("ohlcv-1s", "bars", 0, 1)],
  [0x21, schema("ohlcv-1m", "bars", 0, 60)],
  [0x22, schema("ohlcv-1h", "bars", 0, 3600)],
  [0x23, schema("ohlcv-1d", "bars", 0, 86_400)],
  [0x24, schema("ohlcv-eod", "bars", 0, 86_400)],
  [0xc0, schema("cbbo-1s", "levels", 1, 1, true)],
  [0xc1, schema("cbbo-1m", "levels", 1, 60, true)],
  [0xc2, schema("tcbbo", "levels", 1, 0, true)],
  [0xc3, schema("bbo-1s", "levels", 1, 1)],
  [0xc4, schema("bbo-1m", "levels", 1, 60)],
]);

/** Status, definitions, imbalance, errors, symbol mappings, system messages and statistics. */
export const isAboutSomethingElse = (rtype: number): boolean => rtype >= 0x12 && rtype <= 0x18;

export const BAR_FIELDS: readonly string[] = ["open", "high", "low", "close", "volume"];

/** The record in hand, from either encoding. A price that is not there is NaN. A bar has its close and its volume. */
export class DatabentoRecord implements Instant, OrderMessage {
  /** When it was received, or when a bar starts. */
  seconds = Number.NaN;
  nanos = 0;
  publisher = 0;
  instrument = 0;
  action = 0;
  side = 0;
  flags = 0;
  idLow = 0;
  idHigh = 0;
  price = Number.NaN;
  size = Number.NaN;
  depth = 0;
  /** For each level: the bid, the ask, and their sizes. */
  readonly levels = new Float64Array(4 * MAX_LEVELS);
  /** Those that the features read. */
  readonly columns: Float64Array;

  constructor(columns: number) {
    this.columns = new Float64Array(columns);
  }

  get isBid(): boolean {
    return this.side === BID;
  }
}
