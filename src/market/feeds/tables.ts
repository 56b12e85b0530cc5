// Plays the recordings that are rows or records, and not an exchange's own messages.
import { PretickError } from "../../base/errors.ts";
import { TableInstruments } from "../../data/series/instruments.ts";
import { type DataOptions, openTable } from "../../data/table.ts";
import { readBytes } from "../../data/unpack.ts";
import type { Market } from "../market.ts";
import { playBars, type TableReading } from "./bars.ts";
import { refuseColumns } from "./columns.ts";
import { isDatabento, playDatabentoCsv } from "./databento/csv.ts";
import { DbnReader } from "./databento/dbn.ts";
import { DatabentoDecoder } from "./databento/records.ts";
import { isLobster, playLobster } from "./lobster.ts";
import type { PlayOptions } from "./play-options.ts";
import { isTardis, playTardis, type TardisFile } from "./tardis.ts";

export class TablePlayer {
  databento: DatabentoDecoder | undefined;
  /** Set aside, to be played together: its trades and its books are in separate files. */
  readonly #tardis: TardisFile[] = [];
  readonly #options: DataOptions;
  readonly #market: Market;
  readonly #onTick: () => void;
  readonly #playing: PlayOptions;
  readonly #instruments: TableInstruments;

  constructor(options: DataOptions, market: Market, onTick: () => void, playing: PlayOptions) {
    this.#options = options;
    this.#playing = playing;
    this.#instruments = new TableInstruments(options);
    this.#market = market;
    this.#onTick = onTick;
  }

  /** `head` is the start of the file's content. */
  async play(path: string, head: string): Promise<void> {
    const [options, market, onTick] = [this.#options, this.#market, this.#onTick];
    if (head.startsWith("DBN"))
      return new DbnReader(this.#databentoDecoder(), options.symbol).play(readBytes(path), onTick);
    if (isLobster(path)) return playLobster(path, refuseColumns(market), onTick);

    const table = (await openTable(path, { decimal: options.decimal })).withHeader(options.header);
    if (isDatabento(table)) return playDatabentoCsv(table, options, this.#databentoDecoder(), onTick);
    if (!isTardis(table)) {
      const onReading = (reading: TableReading): void => this.#playing.onTable?.(reading, path);
      return playBars(table, options, market, onTick, { path, instruments: this.#instruments, onReading });
    }
    refuseColumns(market);
    this.#tardis.push({ path, table });
  }

  /** Call it after the last of the recording's `files`. */
  async finish(files: number): Promise<void> {
    if (this.#tardis.length === 0) return;
    if (this.#tardis.length < files) throw new PretickError("Tardis files cannot be played with other kinds");
    await playTardis(this.#tardis, this.#options, this.#market, this.#onTick);
  }

  #databentoDecoder(): DatabentoDecoder {
    if (this.databento) return this.databento;
    const { after } = this.#playing;
    this.databento = new DatabentoDecoder(this.#market);
    if (after) this.databento.resume(after.databento);
    return this.databento;
  }
}
