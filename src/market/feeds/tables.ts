// Plays the recordings that are rows or records, and not an exchange's own messages.
import { PretickError } from "../../base/errors.ts";
import { TableInstruments } from "../../data/series/instruments.ts";
import { type DataOptions, openTable, type Table } from "../../data/table.ts";
import { readBytes } from "../../data/unpack.ts";
import type { Market } from "../market.ts";
import { WatchedDatabento, WatchedTable } from "../replay/watched.ts";
import { playBars } from "./bars.ts";
import { refuseColumns } from "./columns.ts";
import { isDatabento, playDatabentoCsv } from "./databento/csv.ts";
import { DbnReader } from "./databento/dbn.ts";
import type { FileReading } from "./file-reading.ts";
import { HftbacktestPlayer, isHftbacktest } from "./hftbacktest.ts";
import { isLobster, playLobster } from "./lobster.ts";
import type { PlayOptions } from "./play-options.ts";
import { isTardis, playTardis, type TardisFile } from "./tardis.ts";

/** Files that are known before they are opened as a table. `head` is the start of the content. */
interface FileFormat {
  matches(path: string, head: string): boolean;
  play(path: string): Promise<FileReading>;
}

/** Tables whose rows need a decoder of their own. Those that need only the roles of their columns are in layouts.ts. */
interface TableFormat {
  matches(table: Table): boolean;
  play(table: WatchedTable, path: string): Promise<FileReading> | FileReading;
}

export class TablePlayer {
  databento: WatchedDatabento | undefined;
  #hftbacktest: HftbacktestPlayer | undefined;
  /** Set aside, to be played together: its trades and its books are in separate files. */
  readonly #tardis: TardisFile[] = [];
  readonly #options: DataOptions;
  readonly #market: Market;
  readonly #onTick: () => void;
  readonly #playing: PlayOptions;
  readonly #instruments: TableInstruments;

  readonly #fileFormats: readonly FileFormat[] = [
    { matches: (_, head) => head.startsWith("DBN"), play: (path) => this.#playDbn(path) },
    { matches: isLobster, play: (path) => this.#playLobster(path) },
  ];
  readonly #tableFormats: readonly TableFormat[] = [
    { matches: isDatabento, play: (table) => this.#playDatabento(table) },
    { matches: isHftbacktest, play: (table) => this.#playHftbacktest(table) },
    { matches: isTardis, play: (table, path) => this.#setTardisAside(table, path) },
  ];

  constructor(options: DataOptions, market: Market, onTick: () => void, playing: PlayOptions) {
    this.#options = options;
    this.#playing = playing;
    this.#instruments = new TableInstruments(options);
    this.#market = market;
    this.#onTick = onTick;
  }

  async play(path: string, head: string): Promise<FileReading> {
    const options = this.#options;
    const fileFormat = this.#fileFormats.find(({ matches }) => matches(path, head));
    if (fileFormat) return fileFormat.play(path);
    const table = (await openTable(path, { decimal: options.decimal })).withHeader(options.header);
    const tableFormat = this.#tableFormats.find(({ matches }) => matches(table));
    if (tableFormat) return tableFormat.play(new WatchedTable(table), path);
    const context = { path, instruments: this.#instruments, census: this.#playing.census };
    return playBars(table, options, this.#market, this.#onTick, context);
  }

  /** Call it after the last of the recording's `files`. */
  async finish(files: number): Promise<void> {
    if (this.#tardis.length === 0) return;
    if (this.#tardis.length < files) throw new PretickError("Tardis files cannot be played with other kinds");
    await playTardis(this.#tardis, this.#options, this.#market, this.#onTick);
  }

  async #playDbn(path: string): Promise<FileReading> {
    await new DbnReader(this.#databentoDecoder(), this.#options.symbol).play(readBytes(path), this.#onTick);
    return this.#databentoDecoder().reading("DBN");
  }

  async #playLobster(path: string): Promise<FileReading> {
    await playLobster(path, refuseColumns(this.#market), this.#onTick);
    return { layout: "LOBSTER", holds: "orders" };
  }

  async #playDatabento(columns: WatchedTable): Promise<FileReading> {
    await playDatabentoCsv(columns, this.#options, this.#databentoDecoder(), this.#onTick);
    return this.#databentoDecoder().reading("table", columns);
  }

  async #playHftbacktest(columns: WatchedTable): Promise<FileReading> {
    const isResumed = this.#playing.after !== undefined;
    this.#hftbacktest ??= new HftbacktestPlayer(refuseColumns(this.#market), this.#onTick, isResumed);
    return { layout: "hftbacktest", ...(await this.#hftbacktest.play(columns)) };
  }

  #setTardisAside(columns: WatchedTable, path: string): FileReading {
    const has = (name: string): boolean => columns.find(name) >= 0;
    refuseColumns(this.#market);
    this.#tardis.push({ path, table: columns.countBy(this.#playing.census, this.#options) });
    const holds = has("bid_price") ? "quotes" : has("side") && !has("is_snapshot") ? "trades" : "levels";
    return { layout: "Tardis", holds, columns };
  }

  #databentoDecoder(): WatchedDatabento {
    if (this.databento) return this.databento;
    const { after } = this.#playing;
    this.databento = new WatchedDatabento(this.#market, this.#playing.census);
    if (after) this.databento.resume(after.databento);
    return this.databento;
  }
}
