// Takes events until a row is due.
import { NO_ROW } from "../../runtime/pipeline-manifest.ts";
import { EVENT_BYTES, EVENT_FLAGS, EVENT_KINDS } from "../events.ts";
import type { Books, EventFields } from "./books.ts";
import type { KernelWriter, Quantity } from "./code.ts";
import type { HostCells, RowClock } from "./host.ts";
import type { Field, MemoryLayout } from "./memory.ts";

/** When a row is made, if not after each message. */
export type RowSampling = { readonly nanos: number } | { readonly trades: number } | { readonly volume: number };

/** A clock that is being corrected steps back a little. More than this is data in the wrong order. */
const MAX_STEP_BACK_NS = 1e9;
const NANOS_PER_SECOND = 1e9;
/** Between the years 1823 and 2116, no difference of two times overflows. */
const MAX_TIME = 2 ** 62;

export const FAILURES = {
  kind: "an event has an unknown kind",
  instrument: "an event names an instrument that the pipeline does not have",
  column: "an event names a column that the pipeline does not read",
  order: "an event's time goes back by over a second; events must be in order",
  time: "an event's time is not in nanoseconds since 1970, between the years 1823 and 2116",
  number: "a level or a quote has NaN for its price or size, or a trade has a size that is NaN or negative",
} as const;

const failureNumber = (name: keyof typeof FAILURES): number => Object.keys(FAILURES).indexOf(name) + 1;

/** The greatest multiple of `step` that is not above `value`. */
export const floorTo = (value: Quantity, step: number): Quantity =>
  value.sub(value.apply("rem", step).add(step).apply("rem", step));

export class Intake {
  /** 1 if the events made a row. */
  readonly due: Field;
  readonly clock: RowClock;
  readonly #result: Field;
  readonly #cells: HostCells;
  readonly #books: Books;
  readonly #columnCounts: readonly number[];
  readonly #columnLimits: Field;
  readonly #sampling: RowSampling | undefined;
  readonly #own: Record<"started" | "now" | "origin" | "nextRow" | "amount", Field>;

  constructor(
    memory: MemoryLayout,
    cells: HostCells,
    books: Books,
    columnCounts: readonly number[],
    sampling?: RowSampling,
  ) {
    this.due = memory.word();
    this.#result = memory.result;
    this.#cells = cells;
    this.#books = books;
    this.#columnCounts = columnCounts;
    [this.#columnLimits] = memory.constants(columnCounts.map((count) => [count]));
    this.#sampling = sampling;
    this.#own = memory.struct("state", 1, {
      started: "int64",
      now: "int64",
      origin: "int64",
      nextRow: "int64",
      amount: "float64",
    });
    const { rowNumber, elapsed } = memory.struct("state", 1, { rowNumber: "int64", elapsed: "float64" });
    this.clock = { time: cells.time, sinceOrigin: cells.sinceOrigin, rowNumber, elapsed };
  }

  /** The last event's time. */
  get now(): Field {
    return this.#own.now;
  }

  reset(code: KernelWriter): void {
    code.set(this.#own.now, -MAX_TIME);
    code.set(this.#own.nextRow, MAX_TIME);
  }

  write(code: KernelWriter): void {
    const cells = this.#cells;
    const count = code.get(cells.eventCount);
    code.set(this.#result, NO_ROW);
    const [next] = code.while(
      [code.get(cells.eventIndex)],
      (index) => index.lt(count).and(code.get(this.#result).eq(NO_ROW)),
      (index) => {
        const event = this.#read(code, index);
        const take = (): Quantity[] => {
          this.#take(code, event);
          return [index.add(1)];
        };
        const sampling = this.#sampling;
        if (!sampling || !("nanos" in sampling)) return take();
        const closesRow = event.time.gt(code.get(this.#own.nextRow)).and(event.time.lt(MAX_TIME));
        const closeRow = (): Quantity[] => {
          this.#closeInterval(code, event.time, sampling.nanos);
          return [index];
        };
        return code.either(closesRow, closeRow, take);
      },
    );
    code.set(cells.eventIndex, next);
    code.set(this.due, code.get(this.#result).eq(0));
  }

  #read(code: KernelWriter, index: Quantity): EventFields {
    const word = (i: number): Quantity =>
      code.get({ address: this.#cells.events, dtype: "int64" }, index.mul(EVENT_BYTES / 8).add(i));
    const tags = word(3);
    const tag = (shift: number, bits: number): Quantity => tags.apply("shr", shift).and(2 ** bits - 1);
    return {
      time: word(0),
      price: word(1).bits("float64"),
      size: word(2).bits("float64"),
      kind: tag(0, 8),
      flags: tag(8, 8),
      instrument: tag(16, 16),
      column: tag(32, 16),
    };
  }

  #take(code: KernelWriter, given: EventFields): void {
    const now = code.get(this.#own.now);
    const { kind, instrument, column, time } = given;
    const fail = (name: keyof typeof FAILURES) => (): void => code.set(this.#result, failureNumber(name));
    const lacksColumn = (): Quantity =>
      kind.eq(EVENT_KINDS.column).and(column.as("float64").ge(code.get(this.#columnLimits, instrument)));
    code.cases(
      [() => kind.gt(Math.max(...Object.values(EVENT_KINDS))), fail("kind")],
      [() => instrument.ge(this.#columnCounts.length), fail("instrument")],
      [lacksColumn, fail("column")],
      [() => time.ge(MAX_TIME).or(time.le(-MAX_TIME)), fail("time")],
      [() => time.lt(now.sub(MAX_STEP_BACK_NS)), fail("order")],
      ["otherwise", () => this.#apply(code, { ...given, time: time.max(now) }, fail("number"))],
    );
  }

  #apply(code: KernelWriter, event: EventFields, refuse: () => void): void {
    const own = this.#own;
    const sampling = this.#sampling;
    const { time } = event;
    code.set(own.now, time);
    code.when(code.flag(own.started).not(), () => {
      const origin = floorTo(time, NANOS_PER_SECOND);
      code.set(own.started, 1);
      code.set(own.origin, origin);
      code.set(this.#cells.origin, origin.apply("div", NANOS_PER_SECOND));
      if (sampling && "nanos" in sampling) code.set(own.nextRow, floorTo(time.add(sampling.nanos - 1), sampling.nanos));
    });
    const count = (): void => {
      if (!sampling || "nanos" in sampling) return;
      code.when(event.instrument.eq(0), () => code.increase(own.amount, "trades" in sampling ? 1 : event.size));
    };
    const apply = (): void => this.#books.apply(code, event, refuse, count);
    if (sampling && "nanos" in sampling) {
      // Here a timer sends the time, which says nothing of the feed.
      code.when(event.kind.ne(EVENT_KINDS.time), apply);
      return;
    }
    apply();
    const ends = event.flags.and(EVENT_FLAGS.end).ne(0).and(code.get(this.#result).eq(NO_ROW));
    const enough = sampling && code.get(own.amount).ge("trades" in sampling ? sampling.trades : sampling.volume);
    code.when(enough ? ends.and(enough) : ends, () => {
      if (sampling) code.set(own.amount, 0);
      this.#beginRow(code, time);
    });
  }

  /** After one stale row, the rest of a silence has none. */
  #closeInterval(code: KernelWriter, eventTime: Quantity, interval: number): void {
    const time = code.get(this.#own.nextRow);
    const resumed = floorTo(eventTime.add(interval - 1), interval);
    code.set(this.#own.nextRow, this.#books.isSilent(code, 0, time).choose(resumed, time.add(interval)));
    this.#beginRow(code, time);
  }

  #beginRow(code: KernelWriter, time: Quantity): void {
    const { clock } = this;
    const number = code.get(clock.rowNumber);
    code.set(clock.elapsed, number.eq(0).choose(0, time.sub(code.get(clock.time))));
    code.set(clock.rowNumber, number.add(1));
    code.set(clock.time, time);
    code.set(clock.sinceOrigin, time.sub(code.get(this.#own.origin)));
    code.set(this.#result, 0);
  }
}
