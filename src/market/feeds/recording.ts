import { PretickError } from "../../base/errors.ts";
import { located, requireReadable } from "../../data/place.ts";
import { TableInstruments } from "../../data/series/instruments.ts";
import { type DataOptions, openTable } from "../../data/table.ts";
import { readBytes, readHead } from "../../data/unpack.ts";
import type { Feed, Market } from "../market.ts";
import { playBars, type TableReading } from "./bars.ts";
import { BinanceRecording } from "./binance/recording.ts";
import { isDatabento, playDatabentoCsv } from "./databento/csv.ts";
import { DbnReader } from "./databento/dbn.ts";
import { DatabentoDecoder } from "./databento/records.ts";
import { isLobster, playLobster } from "./lobster.ts";
import { isTardis, playTardis, type TardisFile } from "./tardis.ts";

/** Hears how a table was understood, before its first tick. */
export type TableListener = (reading: TableReading, path: string) => void;

const BYBIT_MESSAGE = /^\s*\{\s*"topic"\s*:/;
const MESSAGE = /^\s*[\d.]*\s*\{/;
/** A flat object with a key for its time. Binance's messages are nested, or have keys of one letter. */
const TABLE_ROW = /^\s*\{(?![^\n]*[{[])[^\n]*"(ts|t|unix|ts_\w+|[^"]*([Tt]ime|[Dd]ate(?!Id)|TIME|DATE)[^"]*)"\s*:/;
const BINANCE_EVENT = /"e"\s*:/;

/** Plays files one after another, each in the format that its content shows, as fast as they can be read. */
export function recordedFeed(paths: readonly string[], options: DataOptions = {}, onTable?: TableListener): Feed {
  return async (market, onTick) => {
    const player = new Player(options, market, onTick, onTable);
    for (const path of paths) requireReadable(path);
    for (const path of paths) {
      await player.play(path).catch((error: unknown) => Promise.reject(located(error, path)));
    }
    if (player.tardis.length === 0) return;
    if (player.tardis.length < paths.length) throw new PretickError("Tardis files cannot be played with other kinds");
    await playTardis(player.tardis, options, market, onTick);
  };
}

/** Keeps the decoders from file to file, since one may continue another's book. */
class Player {
  /** Set aside, to be played together: its trades and its books are in separate files. */
  readonly tardis: TardisFile[] = [];
  readonly #options: DataOptions;
  readonly #market: Market;
  readonly #onTick: () => void;
  readonly #onTable: TableListener | undefined;
  readonly #instruments: TableInstruments;
  #binance: BinanceRecording | undefined;
  #databento: DatabentoDecoder | undefined;

  constructor(options: DataOptions, market: Market, onTick: () => void, onTable?: TableListener) {
    this.#options = options;
    this.#onTable = onTable;
    this.#instruments = new TableInstruments(options);
    this.#market = market;
    this.#onTick = onTick;
  }

  async play(path: string): Promise<void> {
    const [options, market, onTick] = [this.#options, this.#market, this.#onTick];
    const head = (await readHead(path, 4096)).toString();
    if (BYBIT_MESSAGE.test(head)) {
      throw new PretickError("it holds Bybit's messages, which cannot be read; save its quotes or trades as a table");
    }
    if (MESSAGE.test(head) && (!TABLE_ROW.test(head) || BINANCE_EVENT.test(head))) {
      this.#binance ??= new BinanceRecording(this.#withoutColumns());
      return this.#binance.play(readBytes(path), onTick);
    }
    if (head.startsWith("DBN"))
      return new DbnReader(this.#databentoDecoder(), options.symbol).play(readBytes(path), onTick);
    if (isLobster(path)) return playLobster(path, this.#withoutColumns(), onTick);

    const table = (await openTable(path, { decimal: options.decimal })).withHeader(options.header);
    if (isDatabento(table)) return playDatabentoCsv(table, options, this.#databentoDecoder(), onTick);
    if (!isTardis(table)) {
      const onReading = (reading: TableReading): void => this.#onTable?.(reading, path);
      return playBars(table, options, market, onTick, { path, instruments: this.#instruments, onReading });
    }
    this.#withoutColumns();
    this.tardis.push({ path, table });
  }

  #databentoDecoder(): DatabentoDecoder {
    this.#databento ??= new DatabentoDecoder(this.#market);
    return this.#databento;
  }

  #withoutColumns(): Market {
    const [name] = this.#market.columnNames;
    if (name !== undefined)
      throw new PretickError(`column(${name}) needs bars or a feature table, not a book's messages`);
    return this.#market;
  }
}
