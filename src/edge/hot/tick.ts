// The record that a pipeline's thread leaves of each row.

import type { Scorer } from "../../market/pipeline/scorer.ts";
import type { Side } from "../../market/pipeline/side.ts";
import { MODEL_EVENTS, STATUSES, type Status } from "../../runtime/pipeline-manifest.ts";
import type { PricedTick } from "../outcomes.ts";
import type { Answer } from "./signal-ring.ts";

/** What a row meant for a model, whether one was asked, what its prices are worth, and whether its features only stand by. */
export const EVENT = { ...MODEL_EVENTS, asked: 4, priced: 8, afterBreak: 16, standby: 32 } as const;
/** The bits above those hold the status of a failed check. */
export const FAILURE_SHIFT = 6;

/** Where a record has each number. The times that its stages took are in milliseconds, or NaN if not measured. */
export const AT = {
  seconds: 0,
  nanos: 1,
  mid: 2,
  status: 3,
  score: 4,
  side: 5,
  events: 6,
  swap: 7,
  symbol: 8,
  sequence: 9,
  count: 10,
  featureSet: 11,
  answer: 12,
  features: 13,
  after: 14,
} as const;
/** Two cache lines. */
export const RECORD_LENGTH = 16;

/** The features of some records, each row in its record's place. The places of other features' records are unused. */
export interface RowTable {
  readonly width: number;
  readonly values: Float64Array;
}

/** Consecutive records, with a table for each set of features, by its number. */
export interface TickRecords {
  readonly records: Float64Array;
  readonly tables: ReadonlyMap<number, RowTable>;
}

const NO_ROWS: RowTable = { width: 0, values: new Float64Array() };

/** One record, decoded. Reading the next overwrites it. */
export class Tick implements PricedTick, Answer {
  symbol = 0;
  sequence = 0;
  /** How many ticks its thread had before it, of all symbols. */
  count = 0;
  /** The number of the features that made its row. */
  featureSet = 0;
  seconds = 0;
  nanos = 0;
  /** Nanoseconds since the second of the first record that was read. */
  time = 0;
  mid = Number.NaN;
  status: Status = "warming";
  score = Number.NaN;
  side: Side = 0;
  events = 0;
  priced = false;
  afterBreak = false;
  swap = 0;
  readonly nanosIn = { answer: Number.NaN, features: Number.NaN, model: Number.NaN, after: Number.NaN };
  row: Float64Array = new Float64Array();
  #epoch: number | undefined = undefined;
  readonly #rowsByWidth: Float64Array[] = [];

  /** Its features run beside those that answer, so it is a row but no tick. */
  get isStandby(): boolean {
    return (this.events & EVENT.standby) !== 0;
  }

  /** The place in the manifest's `failures`, from 1, of the check that failed; or 0. */
  get failure(): number {
    return this.events >> FAILURE_SHIFT;
  }

  /** Its features were ready, and all finite. */
  get isScorable(): boolean {
    if (!(this.events & EVENT.took)) return false;
    return this.status !== "non-finite" || this.row.every((value) => Number.isFinite(Math.fround(value)));
  }

  /** The live model ran on it. */
  get isAnswered(): boolean {
    return (this.events & EVENT.asked) !== 0 && (this.failure > 0 || this.isScorable);
  }

  read({ records, tables }: TickRecords, place: number): this {
    const at = place * RECORD_LENGTH;
    this.symbol = records[at + AT.symbol] | 0;
    this.sequence = records[at + AT.sequence];
    this.count = records[at + AT.count];
    this.featureSet = records[at + AT.featureSet] | 0;
    this.seconds = records[at + AT.seconds];
    this.nanos = records[at + AT.nanos];
    this.#epoch ??= this.seconds;
    this.time = (this.seconds - this.#epoch) * 1e9 + this.nanos;
    this.mid = records[at + AT.mid];
    this.status = STATUSES[records[at + AT.status] | 0];
    this.score = records[at + AT.score];
    this.side = (records[at + AT.side] | 0) as Side;
    this.events = records[at + AT.events] | 0;
    this.priced = (this.events & EVENT.priced) !== 0;
    this.afterBreak = (this.events & EVENT.afterBreak) !== 0;
    this.swap = records[at + AT.swap] | 0;
    this.nanosIn.features = 1e6 * records[at + AT.features];
    this.nanosIn.answer = 1e6 * records[at + AT.answer];
    this.nanosIn.model = this.nanosIn.answer - this.nanosIn.features;
    this.nanosIn.after = 1e6 * records[at + AT.after];
    const { width, values } = tables.get(this.featureSet) ?? NO_ROWS;
    this.#rowsByWidth[width] ??= new Float64Array(width);
    this.row = this.#rowsByWidth[width];
    for (let i = 0; i < width; i++) this.row[i] = values[place * width + i];
    return this;
  }

  /** Gives another model the reset and the row that the pipeline's own model got. */
  replayTo(scorer: Scorer): void {
    if (this.events & EVENT.reset) scorer.reset();
    if (this.events & EVENT.took) scorer.take(this.row);
  }
}
