// What events do to each instrument, and what status that leaves it with.
import { range } from "../../base/lists.ts";
import {
  BOOK_FLAGS,
  type BooksLayout,
  type InstrumentLayout,
  STATUSES,
  type Status,
} from "../../runtime/pipeline-manifest.ts";
import { EVENT_FLAGS, EVENT_KINDS as KIND } from "../events.ts";
import { FEED, LAST_TRADE, type LevelField, type TradeField } from "../formula/graph.ts";
import type { KernelWriter, Quantity, SavedSpan, ScalarOperand } from "./code.ts";
import { Ladders } from "./ladders.ts";
import { type Field, type MemoryLayout, powerOfTwo } from "./memory.ts";

export const STATUS = Object.fromEntries(STATUSES.map((name, i) => [name, i])) as Record<Status, number>;

/** Longer than any silence, and far from overflowing. */
const FOR_EVER = 2 ** 62;

/** One event, taken apart. */
export type EventFields = Record<"time" | "price" | "size" | "kind" | "flags" | "instrument" | "column", Quantity>;
export type BestLevels = Record<LevelField, Field>;

export interface BookSettings {
  readonly staleAfter: number;
  readonly trustBeyondSnapshot: boolean;
  readonly maxLevels: number;
}

const SINCE_LAST_ROW = ["tradeCount", "tradeVolume", "buyVolume", "sellVolume", "tradeValue"] as const;

const INSTRUMENT = {
  /** Some event has come; a snapshot has; a trade has. */
  heard: "int64",
  started: "int64",
  traded: "int64",
  /** When the feed, the best level, the quotes and the deeper levels were last known to be current. */
  heardAt: "int64",
  bestAt: "int64",
  quoteAt: "int64",
  depthAt: "int64",
  /** The longest that they may stay so: `staleAfter`, unless rows hold until the next. */
  patience: "int64",
  /** The quotes are newer than the levels. */
  quotesLead: "int64",
  depthLost: "int64",
  halted: "int64",
  late: "int64",
  priceOnly: "int64",
  /** Since the last row: the series broke off; or there was a hole in the feed, the best level, or the deeper ones. */
  seriesBroke: "int64",
  feedBroke: "int64",
  bestBroke: "int64",
  depthBroke: "int64",
} as const;

export const bestLevels = (memory: MemoryLayout, depth: number): BestLevels => {
  const array = (): Field => memory.records("scratch", depth, ["float64"])[0];
  return { bidPrices: array(), bidSizes: array(), askPrices: array(), askSizes: array() };
};

export class Books {
  readonly trades: Record<TradeField, Field>;
  /** Instrument after instrument, `columnsEach` apart. */
  readonly columns: Field;
  readonly columnsEach: number;
  readonly #count: number;
  readonly #settings: BookSettings;
  readonly #ladders: Ladders;
  readonly #own: Record<keyof typeof INSTRUMENT, Field>;
  readonly #stateBytes: number;

  constructor(memory: MemoryLayout, columnCounts: readonly number[], settings: BookSettings) {
    const count = columnCounts.length;
    this.#count = count;
    this.#settings = settings;
    this.#own = memory.struct("state", count, INSTRUMENT);
    this.trades = memory.struct("state", count, {
      tradeCount: "float64",
      tradeVolume: "float64",
      buyVolume: "float64",
      sellVolume: "float64",
      tradeValue: "float64",
      tradePrice: "float64",
      tradeSize: "float64",
      tradeSide: "float64",
    });
    this.columnsEach = powerOfTwo(Math.max(...columnCounts));
    [this.columns] = memory.records("state", count * this.columnsEach, ["float64"]);
    this.#ladders = new Ladders(memory, count, settings.maxLevels);
    this.#stateBytes = 8 * (memory.lengthOf("state") - this.#own.heard.at);
  }

  layout(memory: MemoryLayout): BooksLayout {
    const own = this.#own;
    const ladders = this.#ladders.layout(memory);
    const instruments = range(this.#count).map((i) => {
      const at = (field: Field): number => memory.offsetOf(field) + 8 * i * field.stride;
      const state: [number, number][] = [
        [at(own.heard), 8 * own.heard.stride],
        [at(this.trades.tradeCount), 8 * this.trades.tradeCount.stride],
        [memory.offsetOf(this.columns) + 8 * i * this.columnsEach, 8 * this.columnsEach],
        [ladders[2 * i].count, 2 * (ladders[1].count - ladders[0].count)],
      ];
      const [heardAt, patience, feedBroke, seriesBroke] = [
        own.heardAt,
        own.patience,
        own.feedBroke,
        own.seriesBroke,
      ].map(at);
      const flags = Object.fromEntries(BOOK_FLAGS.map((name) => [name, at(own[name])])) as InstrumentLayout["flags"];
      return { state, flags, columns: state[2][0], heardAt, patience, feedBroke, seriesBroke };
    });
    return { state: [memory.offsetOf(own.heard), this.#stateBytes], ladders, instruments };
  }

  /** All else starts as zeros. */
  reset(code: KernelWriter): void {
    code.each(0, this.columns.capacity, (column) => code.set(this.columns, Number.NaN, column));
    code.each(0, this.#count, (instrument) => code.set(this.#own.patience, this.#settings.staleAfter, instrument));
    code.each(0, 2 * this.#count, (ladder) => this.#ladders.clear(code, ladder, false));
  }

  spans(code: KernelWriter): SavedSpan[] {
    return this.#ladders.spans(code);
  }

  /** Whether an instrument has been silent for too long. */
  isSilent(code: KernelWriter, instrument: number, time: Quantity): Quantity {
    return this.#isOld(code, this.#own.heardAt, instrument, time);
  }

  /** Whether an instrument's series has broken off since the last row. Ask before `judge`. */
  hasEnded(code: KernelWriter, instrument: number): Quantity {
    return code.flag(this.#own.seriesBroke, instrument);
  }

  /** `refuse` is for a level that has no price or size. `onTrade` hears of each trade. */
  apply(code: KernelWriter, event: EventFields, refuse: () => void, onTrade: () => void): void {
    const own = this.#own;
    const { kind, instrument, time, price, size } = event;
    const set = (field: Field, value: ScalarOperand): void => code.set(field, value, instrument);
    const renew = (at: Field, broke: Field): void => {
      code.when(this.#isOld(code, at, instrument, time), () => set(broke, 1));
      set(at, time);
    };
    const confirm = (): void => {
      renew(own.bestAt, own.bestBroke);
      renew(own.depthAt, own.depthBroke);
    };
    const bothSides = (write: (ladder: Quantity, sign: number) => void): void => {
      write(instrument.mul(2), 1);
      write(instrument.mul(2).add(1), -1);
    };
    const dropQuotes = (): void => bothSides((ladder) => this.#ladders.setQuote(code, ladder, 0, 0));
    // The kinds of bids are odd, and each is followed by its ask's.
    const isBid = (): Quantity => kind.and(1).ne(0);
    const ladder = (): Quantity => instrument.mul(2).add(isBid().choose(0, 1));
    const rank = (): Quantity => price.mul(isBid().as("float64").mul(2).sub(1));
    const between = (first: number, last: number) => (): Quantity => kind.ge(first).and(kind.le(last));
    const is = (wanted: number) => (): Quantity => kind.eq(wanted);
    const ifNumbers = (write: () => void) => (): void => code.when(price.eq(price).and(size.eq(size)), write, refuse);

    const changeLevel = (): void => {
      confirm();
      set(own.quotesLead, 0);
      this.#ladders.change(code, ladder(), rank(), size, kind.ge(KIND.bidChange));
    };
    const quote = (): void => {
      const leads = event.flags.and(EVENT_FLAGS.outdated).eq(0);
      // Quotes vouch for the best level alone. Deeper ones age from the first quote that they have not caught up with.
      code.when(code.flag(own.quotesLead, instrument).not(), () => renew(own.depthAt, own.depthBroke));
      renew(own.bestAt, own.bestBroke);
      set(own.quoteAt, time);
      set(own.quotesLead, leads);
      this.#ladders.setQuote(code, ladder(), rank(), size);
    };
    const trade = (): void => {
      const add = (field: TradeField, amount: ScalarOperand): void =>
        code.increase(this.trades[field], amount, instrument);
      const [bought, sold] = [kind.eq(KIND.buy).as("float64"), kind.eq(KIND.sell).as("float64")];
      add("tradeCount", 1);
      add("tradeVolume", size);
      add("buyVolume", size.mul(bought));
      add("sellVolume", size.mul(sold));
      add("tradeValue", size.mul(price));
      set(this.trades.tradePrice, price);
      set(this.trades.tradeSize, size);
      set(this.trades.tradeSide, bought.sub(sold));
      set(own.traded, 1);
      onTrade();
    };
    const begin = (priceOnly: boolean): void => {
      confirm();
      set(own.started, 1);
      set(own.depthLost, 0);
      set(own.quotesLead, 0);
      set(own.priceOnly, Number(priceOnly));
    };
    const setPrice = (): void => {
      begin(true);
      bothSides((side, sign) => this.#ladders.setOnly(code, side, price.mul(sign)));
    };
    const clear = (): void => {
      begin(false);
      bothSides((side) => this.#ladders.clear(code, side, true));
    };
    const loseDepth = (): void => {
      set(own.depthLost, 1);
      set(own.depthBroke, 1);
      code.when(this.#hasQuotes(code, instrument).not(), () => set(own.feedBroke, 1));
    };
    const interrupt = (field: Field) => (): void => {
      set(field, 1);
      set(own.feedBroke, 1);
      dropQuotes();
    };
    const { staleAfter } = this.#settings;
    const hold = (): void => set(own.patience, price.gt(staleAfter).choose(FOR_EVER, staleAfter));

    renew(own.heardAt, own.feedBroke);
    set(own.heard, 1);
    code.cases(
      [between(KIND.bid, KIND.askChange), ifNumbers(changeLevel)],
      [between(KIND.bidQuote, KIND.askQuote), ifNumbers(quote)],
      [between(KIND.buy, KIND.trade), () => code.when(size.ge(0), trade, refuse)],
      [is(KIND.column), () => code.set(this.columns, price, instrument.mul(this.columnsEach).add(event.column))],
      [is(KIND.price), setPrice],
      [is(KIND.clear), clear],
      [is(KIND.truncate), () => bothSides((side) => this.#ladders.truncate(code, side))],
      [is(KIND.confirm), confirm],
      [is(KIND.lag), () => set(own.late, price.gt(staleAfter))],
      [is(KIND.period), hold],
      [is(KIND.gap), loseDepth],
      [is(KIND.break), interrupt(own.seriesBroke)],
      [is(KIND.halt), interrupt(own.halted)],
      [is(KIND.resume), () => set(own.halted, 0)],
    );
  }

  /** Copies an instrument's best levels. Returns a test of whether some of them are known, and when the best one last was. */
  copyBest(
    code: KernelWriter,
    instrument: number,
    depth: number,
    to: BestLevels,
  ): { knows(depth: number): Quantity; bestAt: Quantity } {
    const own = this.#own;
    const ladders = [2 * instrument, 2 * instrument + 1];
    const intact = code.flag(own.depthLost, instrument).not();
    const levelsKnow = intact
      .and(this.#ladders.knowsBest(code, ladders[0]))
      .and(this.#ladders.knowsBest(code, ladders[1]));
    // Levels that do not know their best one cannot overrule a quote.
    const byQuotes = code.flag(own.quotesLead, instrument).or(levelsKnow.not());
    const sides = [
      { prices: to.bidPrices, sizes: to.bidSizes },
      { prices: to.askPrices, sizes: to.askSizes },
    ];
    const [bids, asks] = ladders.map((ladder, i) => {
      const quoted = byQuotes.and(this.#ladders.hasQuote(code, ladder));
      return this.#ladders.copyBest(code, ladder, { quoted, intact }, depth, sides[i]);
    });
    const onlyQuotes = levelsKnow.not().and(this.#hasQuotes(code, code.int(instrument)));
    return {
      knows: (wanted) => bids(wanted).and(asks(wanted)),
      bestAt: onlyQuotes.choose(code.get(own.quoteAt, instrument), code.get(own.bestAt, instrument)),
    };
  }

  /** An instrument's status at each of these depths, and whether that has had a hole since the last row. */
  judge(
    code: KernelWriter,
    instrument: number,
    depths: readonly number[],
    time: Quantity,
    best: BestLevels,
  ): { status: Quantity; broke: Quantity }[] {
    const own = this.#own;
    const flag = (name: keyof typeof INSTRUMENT): Quantity => code.flag(own[name], instrument);
    const deepest = Math.max(...depths);
    const book = deepest > 0 ? this.copyBest(code, instrument, deepest, best) : undefined;
    const isOld = (at: Quantity): Quantity => time.sub(at).gt(code.get(own.patience, instrument));
    const [bid, ask] = [code.get(best.bidPrices), code.get(best.askPrices)];

    /** The first that holds decides. */
    const faultsAt = (depth: number): [Quantity, Status][] => {
      const common: [Quantity, Status][] = [
        [flag("halted").or(flag("late")), "stale"],
        [flag("heard").not(), "warming"],
        [flag("seriesBroke"), "gap"],
      ];
      if (!book || depth === FEED || depth === LAST_TRADE) {
        common.push([flag("depthLost").and(this.#hasQuotes(code, code.int(instrument)).not()), "gap"]);
        common.push([isOld(code.get(own.heardAt, instrument)), "stale"]);
        return depth === LAST_TRADE ? [...common, [flag("traded").not(), "warming"]] : common;
      }
      const unknown = book.knows(depth).not();
      common.push([unknown.and(flag("depthLost")), "gap"], [unknown.and(flag("started").not()), "warming"]);
      if (!this.#settings.trustBeyondSnapshot) common.push([unknown, "gap"]);
      return [
        ...common,
        [bid.add(ask).ne(bid.add(ask)), "non-finite"],
        [bid.ge(ask).and(flag("priceOnly").not()), "crossed"],
        [isOld(depth === 1 ? book.bestAt : code.get(own.depthAt, instrument)), "stale"],
      ];
    };
    const verdicts = depths.map((depth) => {
      const faults = faultsAt(depth);
      const [status] = code.either(
        faults.map(([holds]) => holds).reduce((a, b) => a.or(b)),
        () => [faults.reduceRight((otherwise, [holds, name]) => holds.choose(STATUS[name], otherwise), code.int(0))],
        () => [code.int(STATUS.ready)],
      );
      const holes = (["feedBroke", "bestBroke", "depthBroke"] as const).slice(0, 1 + Math.min(2, Math.max(0, depth)));
      return { status, broke: holes.map(flag).reduce((a, b) => a.or(b)) };
    });
    for (const name of ["seriesBroke", "feedBroke", "bestBroke", "depthBroke"] as const)
      code.set(own[name], 0, instrument);
    return verdicts;
  }

  /** Call it once a row has read them. */
  clearTrades(code: KernelWriter): void {
    for (const instrument of range(this.#count))
      for (const field of SINCE_LAST_ROW) code.set(this.trades[field], 0, instrument);
  }

  #hasQuotes(code: KernelWriter, instrument: Quantity): Quantity {
    return this.#ladders.hasQuote(code, instrument.mul(2)).and(this.#ladders.hasQuote(code, instrument.mul(2).add(1)));
  }

  #isOld(code: KernelWriter, at: Field, instrument: ScalarOperand, time: Quantity): Quantity {
    return time.sub(code.get(at, instrument)).gt(code.get(this.#own.patience, instrument));
  }
}
