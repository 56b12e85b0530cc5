// Plays the recordings that are rows or records, and not an exchange's own messages.
import { PretickError } from "../../base/errors.ts";
import { TableInstruments } from "../../data/series/instruments.ts";
import { type DataOptions, openTable } from "../../data/table.ts";
import { readBytes } from "../../data/unpack.ts";
import type { Market } from "../market.ts";
import { WatchedDatabento, WatchedTable } from "../replay/watched.ts";
import { playBars } from "./bars.ts";
import { refuseColumns } from "./columns.ts";
import { isDatabento, playDatabentoCsv } from "./databento/csv.ts";
import { DbnReader } from "./databento/dbn.ts";
import { isLobster, playLobster } from "./lobster.ts";
import type { PlayOptions, Reading } from "./play-options.ts";
import { isTardis, playTardis, type TardisFile } from "./tardis.ts";

export class TablePlayer {
  databento: WatchedDatabento | undefined;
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
  async play(path: string, head: string): Promise<Reading> {
    const [options, market, onTick] = [this.#options, this.#market, this.#onTick];
    const { census } = this.#playing;
    if (head.startsWith("DBN")) {
      await new DbnReader(this.#databentoDecoder(), options.symbol).play(readBytes(path), onTick);
      return this.#databentoDecoder().reading("DBN");
    }
    if (isLobster(path)) {
      await playLobster(path, refuseColumns(market), onTick);
      return { layout: "LOBSTER", holds: "orders" };
    }

    const table = (await openTable(path, { decimal: options.decimal })).withHeader(options.header);
    const columns = new WatchedTable(table);
    if (isDatabento(table)) {
      await playDatabentoCsv(columns, options, this.#databentoDecoder(), onTick);
      return this.#databentoDecoder().reading("table", columns);
    }
    if (!isTardis(table))
      return playBars(table, options, market, onTick, { path, instruments: this.#instruments, census });
    refuseColumns(market);
    this.#tardis.push({ path, table: columns.countBy(census, options) });
    const holds = table.find("bid_price") >= 0 ? "quotes" : table.find("side") < 0 ? "levels" : "trades";
    return { layout: "Tardis", holds: table.find("is_snapshot") >= 0 ? "levels" : holds, columns };
  }

  /** Call it after the last of the recording's `files`. */
  async finish(files: number): Promise<void> {
    if (this.#tardis.length === 0) return;
    if (this.#tardis.length < files) throw new PretickError("Tardis files cannot be played with other kinds");
    await playTardis(this.#tardis, this.#options, this.#market, this.#onTick);
  }

  #databentoDecoder(): WatchedDatabento {
    if (this.databento) return this.databento;
    const { after } = this.#playing;
    this.databento = new WatchedDatabento(this.#market, this.#playing.census);
    if (after) this.databento.resume(after.databento);
    return this.databento;
  }
}
