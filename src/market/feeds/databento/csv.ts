import { PretickError } from "../../../base/errors.ts";
import { range } from "../../../base/lists.ts";
import { Row } from "../../../data/batch.ts";
import type { DataOptions, Table } from "../../../data/table.ts";
import { type DatabentoRecord, NONE, RTYPE, type Schema } from "./record.ts";
import type { DatabentoDecoder } from "./records.ts";

/** The largest 64-bit integer stands for no price. A spreadsheet may have rounded it. */
const NO_PRICE_FROM = 9.2e18;
const PRICE_HEADING = /^(price|open|high|low|close|(bid|ask)_px_\d\d)$/i;
const SAMPLED_PRICES = 1000;

type NumberReader = (row: Row, column: number) => number;
type RowReader = (row: Row, record: DatabentoRecord) => void;

export function isDatabento(table: Table): boolean {
  const has = (...names: string[]): boolean => table.find(...names) >= 0;
  return has("rtype") ? has("ts_recv", "ts_event") : has("ts_recv") && has("action", "bid_px_00");
}

/** Plays Databento's CSV, with times and prices raw or "pretty". */
export async function playDatabentoCsv(
  table: Table,
  options: DataOptions,
  decoder: DatabentoDecoder,
  onTick: () => void,
): Promise<void> {
  const { record, instruments } = decoder;
  const [rtype, publisher, id, symbol] = ["rtype", "publisher_id", "instrument_id", "symbol"].map((name) =>
    table.find(name),
  );
  const time = table.require("ts_recv", "ts_event");
  const usualRtype = rtypeByHeadings(table);
  const numberIn = await numberReader(table);
  const columns = decoder.columnNames.map((name) => table.require(name));
  let read: RowReader | undefined;
  let name = "";
  decoder.startFile(options.symbol, () => (name ? [name] : []), onTick);

  const take = (row: Row): void => {
    const schema = decoder.schemaOf(rtype < 0 ? usualRtype : table.finite(row, rtype));
    if (!schema) return;
    Object.assign(record, row.time(time, options));
    record.publisher = publisher < 0 ? 0 : table.finite(row, publisher);
    record.instrument = id < 0 ? 0 : table.finite(row, id);
    if (symbol >= 0 && row.text(symbol) !== name) {
      name = row.text(symbol);
      instruments.forgetIds();
    }
    if (!instruments.accepts(record)) return;
    read ??= schema.holds === "bars" ? barReader(table, numberIn, options) : bookReader(table, numberIn, schema);
    read(row, record);
    for (const [at, column] of columns.entries()) record.columns[at] = numberIn(row, column);
    decoder.take(schema);
  };
  const { merging } = decoder.market;
  for await (const batch of table.source.batches()) {
    for (let index = 0; index < batch.rows; index++) {
      table.read(new Row(batch, index), take);
      if (merging?.isAhead) await merging.turn();
    }
  }
  decoder.endFile();
}

function rtypeByHeadings(table: Table): number {
  if (table.find("bid_pb_00") >= 0) return RTYPE.cmbp1;
  if (table.find("bid_px_00") >= 0) return RTYPE.mbp10;
  return table.find("order_id") >= 0 ? RTYPE.mbo : RTYPE.trades;
}

/** Gives prices in the currency, and other numbers as they are. */
async function numberReader(table: Table): Promise<NumberReader> {
  const isPrice = table.header.map((heading) => PRICE_HEADING.test(heading));
  const raw = await countsBillionths(
    table,
    range(isPrice.length).filter((column) => isPrice[column]),
  );
  return (row, column) => {
    const value = table.number(row, column);
    if (!isPrice[column]) return value;
    if (!(value < NO_PRICE_FROM)) return Number.NaN;
    if (!raw) return value;
    if (Number.isInteger(value)) return value / 1e9;
    throw new PretickError(`the price ${row.text(column)} has decimals, but those before it count billionths`);
  };
}

/**
 * Raw prices are whole. So are plain ones that a spreadsheet has stripped of their zeros, but those are seldom in the
 * millions, or a multiple of 100,000, which is the least step of a stock. One stub quote must not decide.
 */
async function countsBillionths(table: Table, columns: readonly number[]): Promise<boolean> {
  let sampled = 0;
  let raw = 0;
  for await (const row of table.rows()) {
    const prices = table.read(row, (row) => columns.map((column) => Math.abs(table.number(row, column))));
    for (const [at, price] of prices.entries()) {
      if (!(price > 0 && price < NO_PRICE_FROM)) continue;
      if (!Number.isInteger(price) || /[.,]\d{9}$/.test(row.text(columns[at]))) return false;
      sampled++;
      if (price >= 1e6 || price % 1e5 === 0) raw++;
    }
    if (sampled >= SAMPLED_PRICES || columns.length === 0) break;
  }
  return 2 * raw > sampled;
}

function barReader(table: Table, numberIn: NumberReader, { priceColumn = "close" }: DataOptions): RowReader {
  const price = table.require(priceColumn);
  const volume = table.find("volume");
  return (row, record) => {
    record.price = numberIn(row, price);
    record.size = volume < 0 ? 0 : table.number(row, volume);
  };
}

function bookReader(table: Table, numberIn: NumberReader, { holds, depth }: Schema): RowReader {
  const isLevels = holds === "levels";
  const flags = holds === "orders" ? table.require("flags") : table.find("flags");
  const orderId = holds === "orders" ? table.require("order_id") : -1;
  const terms = isLevels && table.find("action") < 0 ? [] : ["action", "side", "price", "size"];
  const [action, side, price, size] = terms.map((name) => table.require(name));
  const levels = range(depth)
    .filter((level) => level === 0 || table.find(`bid_px_0${level}`) >= 0)
    .map((level) => ["bid_px", "ask_px", "bid_sz", "ask_sz"].map((name) => table.require(`${name}_0${level}`)));

  return (row, record) => {
    record.flags = flags < 0 ? 0 : table.finite(row, flags);
    record.action = NONE;
    if (terms.length > 0) {
      record.action = row.text(action).toUpperCase().charCodeAt(0);
      record.side = table.choice(row, side, { b: "B", a: "A", n: "N" }).charCodeAt(0);
      record.price = numberIn(row, price);
      record.size = table.finite(row, size);
    }
    record.depth = levels.length;
    for (const [level, [bid, ask, ...sizes]] of levels.entries()) {
      const amounts = sizes.map((column) => table.finite(row, column));
      record.levels.set([numberIn(row, bid), numberIn(row, ask), ...amounts], 4 * level);
    }
    if (orderId < 0) return;
    if (!/^\d+$/.test(row.text(orderId)))
      throw new PretickError(`the order id ${row.text(orderId)} is not a whole number`);
    const id = BigInt(row.text(orderId));
    record.idLow = Number(BigInt.asIntN(32, id));
    record.idHigh = Number(BigInt.asIntN(32, id >> 32n));
  };
}
