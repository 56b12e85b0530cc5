import { PretickError } from "../../../base/errors.ts";
import type { DatabentoRecord } from "./record.ts";

/** By calendar, open interest or volume, as in ES.v.0. Such a symbol passes from one contract to the next. */
const CONTINUOUS = /\.[cnv]\.\d+$/;
/** CME Globex, whose ids last as long as their contracts. */
const GLOBEX = 1;
const DAY_SECONDS = 86_400;
const LISTED = 8;

/** The symbols of an id, on a day that is counted from 1970. */
export type SymbolsOf = (id: number, day: number) => readonly string[];

/** Picks one instrument's records out of each file. An id holds for one day, so symbols are what is followed. */
export class DatabentoInstruments {
  /** Names the instrument of the last record that was accepted. It changes at a roll. */
  series = "";
  #wanted: string | undefined;
  #symbolsOf: SymbolsOf = () => [];
  /** This file's instrument, and the first few others. */
  #chosen: string | undefined;
  readonly #others = new Set<string>();
  /** The series of each id that has come today; empty if it is not wanted. */
  readonly #today = new Map<number, string>();
  #day = Number.NaN;
  #lastId = -1;
  /** The day on which an id without a symbol was picked out. */
  #pickedOn: number | undefined;
  #metOthers = false;

  startFile(wanted: string | undefined, symbolsOf: SymbolsOf): void {
    this.#wanted ??= wanted;
    this.#symbolsOf = symbolsOf;
    this.#chosen = undefined;
    this.#others.clear();
    this.forgetIds();
  }

  endFile(): void {
    if (this.series || this.#others.size === 0) return;
    const others = [...this.#others].join(", ") + (this.#others.size === LISTED ? " and perhaps more" : "");
    throw new PretickError(`data.symbol is "${this.#wanted}", but it holds only ${others}`);
  }

  /** Call it when ids get other symbols within a day. */
  forgetIds(): void {
    this.#today.clear();
    this.#lastId = -1;
  }

  accepts(record: DatabentoRecord): boolean {
    const day = Math.floor(record.seconds / DAY_SECONDS);
    if (day !== this.#day) this.forgetIds();
    this.#day = day;
    if (record.instrument === this.#lastId) return true;
    let series = this.#today.get(record.instrument);
    if (series === undefined) {
      series = this.#seriesOf(record);
      this.#today.set(record.instrument, series);
    }
    if (!series) return false;
    this.series = series;
    this.#lastId = record.instrument;
    return true;
  }

  #seriesOf({ instrument, publisher }: DatabentoRecord): string {
    const wanted = this.#wanted;
    const id = String(instrument);
    const symbols = this.#symbolsOf(instrument, this.#day);
    const name = symbols.find((symbol) => symbol === (wanted ?? this.#chosen)) ?? symbols[0] ?? id;
    if (wanted !== undefined && wanted !== name && wanted !== id) {
      this.#metOthers = true;
      if (this.#others.size < LISTED) this.#others.add(name);
      return "";
    }
    this.#chosen ??= name;
    if (wanted === undefined && name !== this.#chosen) {
      throw new PretickError(`it holds both "${this.#chosen}" and "${name}"; choose one with data.symbol`);
    }
    if (CONTINUOUS.test(name)) return `contract ${id}`;
    if (wanted !== undefined) this.#wanted = name;
    if (symbols.length === 0 && publisher !== GLOBEX) this.#requireOneDay(id);
    return name;
  }

  #requireOneDay(id: string): void {
    this.#pickedOn ??= this.#day;
    if (!this.#metOthers || this.#pickedOn === this.#day) return;
    throw new PretickError(`the id ${id} may be another instrument's on this day; export the data with its symbols`);
  }
}
