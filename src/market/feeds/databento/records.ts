import { PretickError } from "../../../base/errors.ts";
import type { Market } from "../../market.ts";
import { ColumnWriter } from "../columns.ts";
import { DatabentoInstruments, type SymbolsOf } from "./instruments.ts";
import {
  ADD,
  ASK,
  BID,
  CANCEL,
  CLEAR,
  DatabentoRecord,
  FILL,
  FLAG,
  isAboutSomethingElse,
  MODIFY,
  NONE,
  SCHEMAS,
  type Schema,
  TRADE,
} from "./record.ts";
import { Venues } from "./venues.ts";

const RESOLUTION_NS = 5000;
/** Stands for the publisher of levels that are already those of all venues. */
const ALL_VENUES = -1;

/** How the bars of several venues make one. Other columns, and the price, come from the venue that traded most. */
const MERGE: ReadonlyMap<string, (a: number, b: number) => number> = new Map([
  ["high", Math.max],
  ["low", Math.min],
  ["volume", (a: number, b: number) => a + b],
]);

/** Where a decoder stands. Snapshots and checkpoints store it, so fields may only be added. */
export interface DatabentoPosition {
  /** Empty if it is not known. */
  readonly series: string;
}

/** Turns Databento's records into a market's events, file after file. */
export class DatabentoDecoder {
  readonly record: DatabentoRecord;
  readonly instruments = new DatabentoInstruments();
  readonly columnNames: readonly string[];
  readonly market: Market;
  #venues: Venues;
  #columnWriter: ColumnWriter;
  #onTick = (): void => {};
  /** The present file's. */
  #rtype = -1;
  #schema: Schema | undefined;
  #skipped = 0;
  /** What the market's book is of. */
  #series = "";
  #seriesSchema: Schema | undefined;
  /** The pipeline has a book already, of orders that this decoder has not seen. */
  #isResumed = false;
  /** The end of the interval whose tick waits for the other venues' records. */
  #intervalEnd = Number.NaN;
  #barVolume = 0;
  #barPrice = Number.NaN;
  readonly #columns: Float64Array;

  constructor(market: Market) {
    this.market = market;
    this.#venues = new Venues(market.book, market.depth);
    this.#columnWriter = new ColumnWriter(market);
    this.columnNames = market.columnNames;
    this.record = new DatabentoRecord(this.columnNames.length);
    this.#columns = new Float64Array(this.columnNames.length);
  }

  get position(): DatabentoPosition {
    return { series: this.#series };
  }

  resume(position: DatabentoPosition | undefined): void {
    this.#isResumed = true;
    this.#series = position?.series ?? "";
  }

  startFile(wanted: string | undefined, symbolsOf: SymbolsOf, onTick: () => void): void {
    this.instruments.startFile(wanted, symbolsOf);
    this.#onTick = onTick;
    this.#rtype = -1;
    this.#schema = undefined;
    this.#skipped = 0;
  }

  endFile(): void {
    this.#endInterval();
    this.instruments.endFile();
    if (this.#skipped > 0 && !this.#schema) {
      throw new PretickError("it holds no orders, quotes, trades or bars, only records such as statistics or status");
    }
  }

  /** Undefined for a record to skip. */
  schemaOf(rtype: number): Schema | undefined {
    if (rtype === this.#rtype) return this.#schema;
    if (isAboutSomethingElse(rtype)) {
      this.#skipped++;
      return undefined;
    }
    const schema = SCHEMAS.get(rtype);
    if (!schema) throw new PretickError(`its rtype ${rtype} is not that of orders, quotes, trades or bars`);
    if (this.#schema) {
      throw new PretickError(`it mixes ${this.#schema.name} with ${schema.name}; give a file of one schema`);
    }
    this.#rtype = rtype;
    this.#schema = schema;
    return schema;
  }

  /** Takes `record`, which `instruments` has accepted. */
  take(schema: Schema): void {
    if (this.instruments.series !== this.#series || schema !== this.#seriesSchema) this.#startSeries(schema);
    if (schema.interval > 0) this.#takeInterval(schema);
    else this.#takeEvent(schema);
  }

  /** Another contract's prices do not continue the last one's, so a tick between them tells of a break. */
  #startSeries(schema: Schema): void {
    const { market, record } = this;
    const breaks = this.#seriesSchema || (this.#series !== "" && this.#series !== this.instruments.series);
    const beginsSnapshot = record.action === CLEAR || (record.flags & FLAG.snapshot) !== 0;
    this.#endInterval();
    if (breaks) {
      this.#venues = new Venues(market.book, market.depth);
      this.#columnWriter = new ColumnWriter(market);
      market.advance(record);
      market.markBreak();
      if (schema.holds === "orders") {
        market.book.clear();
        market.book.broken = true;
      }
      this.#onTick();
    } else if (this.#isResumed && schema.holds === "orders" && !beginsSnapshot) {
      market.book.broken = true;
    }
    if (schema.interval > 0 || this.#seriesSchema?.interval) market.setPeriod(schema.interval * 1e9);
    this.#series = this.instruments.series;
    this.#seriesSchema = schema;
    market.resolution = schema.interval * 1e9 || RESOLUTION_NS;
    market.priceOnly = schema.holds === "trades" || schema.holds === "bars";
  }

  #takeEvent(schema: Schema): void {
    const { record } = this;
    const { action, side, size } = record;
    const { market } = this;
    market.advance(record);
    if (action === TRADE) market.tradeBy(side === BID ? 1 : side === ASK ? -1 : 0, size, record.price);
    if (schema.holds === "trades") market.setPrice(record.price);
    else if (schema.holds === "levels") this.#takeLevels(schema);
    else if (!this.#takeOrder()) return;
    this.#tick(record.columns);
  }

  /** One event at the exchange may take several records. Returns whether this is the last, and the book whole. */
  #takeOrder(): boolean {
    const { record } = this;
    const { action, flags } = record;
    const venue = this.#venues.of(record.publisher);
    const inSnapshot = (flags & FLAG.snapshot) !== 0;
    if (action === CLEAR || (inSnapshot && !venue.inSnapshot)) venue.clear();
    venue.inSnapshot = inSnapshot;

    if (action === ADD && flags & FLAG.topOfBook) {
      venue.setBest(record);
    } else if (action === ADD || action === MODIFY) {
      if (Number.isNaN(record.price) || record.side === NONE)
        throw new PretickError("this order lacks a price or a side");
      venue.put(record);
    } else if (action === CANCEL) {
      venue.cancel(record);
    } else if (action !== CLEAR && action !== TRADE && action !== FILL && action !== NONE) {
      throw new PretickError(`there is no action ${JSON.stringify(String.fromCharCode(action))}`);
    }
    if (flags & FLAG.maybeBadBook) venue.markBroken();
    return (flags & FLAG.last) !== 0;
  }

  #takeLevels({ consolidated }: Schema): void {
    const { record } = this;
    const venue = this.#venues.of(consolidated ? ALL_VENUES : record.publisher);
    venue.setLevels(record);
    if (record.flags & FLAG.maybeBadBook) venue.markBroken();
  }

  /** A sampled quote has the time of its interval's end, and repeats the last trade, which is no new one. */
  #takeInterval(schema: Schema): void {
    const { record } = this;
    const seconds = record.seconds + (schema.holds === "bars" ? schema.interval : 0);
    const first = seconds !== this.#intervalEnd;
    if (first) this.#endInterval();
    this.#intervalEnd = seconds;
    this.market.advance({ seconds, nanos: record.nanos });
    if (schema.holds === "bars") {
      this.#takeBar(first);
    } else {
      this.#takeLevels(schema);
      this.#columns.set(record.columns);
    }
  }

  #takeBar(first: boolean): void {
    const { price, size, columns } = this.record;
    const leads = first || size > this.#barVolume;
    for (const [at, name] of this.columnNames.entries()) {
      const merge = first ? undefined : MERGE.get(name.toLowerCase());
      if (merge) this.#columns[at] = merge(this.#columns[at], columns[at]);
      else if (leads) this.#columns[at] = columns[at];
    }
    if (!leads) return;
    this.#barVolume = size;
    this.#barPrice = price;
  }

  #endInterval(): void {
    if (Number.isNaN(this.#intervalEnd)) return;
    this.#intervalEnd = Number.NaN;
    if (this.#seriesSchema?.holds === "bars") this.market.setPrice(this.#barPrice);
    this.#tick(this.#columns);
  }

  #tick(columns: Float64Array): void {
    this.#columnWriter.write(columns);
    this.#venues.publish();
    this.#onTick();
  }
}
