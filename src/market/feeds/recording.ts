import { PretickError } from "../../base/errors.ts";
import { located, requireReadable } from "../../data/place.ts";
import type { DataOptions } from "../../data/table.ts";
import { readBytes, readHead } from "../../data/unpack.ts";
import type { Feed, Market } from "../market.ts";
import { BinanceRecording } from "./binance/recording.ts";
import { refuseColumns } from "./columns.ts";
import type { PlayOptions, RecordingPosition, TableListener } from "./play-options.ts";
import type { TablePlayer } from "./tables.ts";

const BYBIT_MESSAGE = /^\s*\{\s*"topic"\s*:/;
const MESSAGE = /^\s*[\d.]*\s*\{/;
/** A flat object with a key for its time. Binance's messages are nested, or have keys of one letter. */
const TABLE_ROW = /^\s*\{(?![^\n]*[{[])[^\n]*"(ts|t|unix|ts_\w+|[^"]*([Tt]ime|[Dd]ate(?!Id)|TIME|DATE)[^"]*)"\s*:/;
const BINANCE_EVENT = /"e"\s*:/;

/** Plays files one after another, each in the format that its content shows, as fast as they can be read. */
export function recordedFeed(paths: readonly string[], options: DataOptions = {}, onTable?: TableListener): Feed {
  return async (market, onTick) => {
    await playRecordings(paths, options, market, onTick, { onTable });
  };
}

/** The decoders are kept from file to file, since one may continue another's book. */
export async function playRecordings(
  paths: readonly string[],
  options: DataOptions,
  market: Market,
  onTick: () => void,
  { onTable, after }: PlayOptions,
): Promise<RecordingPosition> {
  let binance: BinanceRecording | undefined;
  let tables: TablePlayer | undefined;
  const play = async (path: string): Promise<void> => {
    const head = (await readHead(path, 4096)).toString();
    if (BYBIT_MESSAGE.test(head)) {
      throw new PretickError("it holds Bybit's messages, which cannot be read; save its quotes or trades as a table");
    }
    if (!MESSAGE.test(head) || (TABLE_ROW.test(head) && !BINANCE_EVENT.test(head))) {
      // Loading the readers of tables takes as long as decoding some minutes of messages.
      tables ??= new (await import("./tables.ts")).TablePlayer(options, market, onTick, { onTable, after });
      return tables.play(path, head);
    }
    if (!binance) {
      binance = new BinanceRecording(refuseColumns(market));
      if (after) binance.decoder.resume(after.binance);
    }
    return binance.play(readBytes(path), onTick);
  };
  for (const path of paths) requireReadable(path);
  for (const path of paths) await play(path).catch((error: unknown) => Promise.reject(located(error, path)));
  await tables?.finish(paths.length);
  return { binance: binance?.decoder.position, databento: tables?.databento?.position };
}
