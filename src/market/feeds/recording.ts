import { PretickError } from "../../base/errors.ts";
import { located, requireReadable } from "../../data/place.ts";
import type { DataOptions } from "../../data/table.ts";
import { readBytes, readHead } from "../../data/unpack.ts";
import type { Feed, Market } from "../market.ts";
import { BinanceRecording } from "./binance/recording.ts";
import { refuseColumns } from "./columns.ts";
import type { PlayOptions, Reading, ReadingListener, RecordingPosition } from "./play-options.ts";
import type { TablePlayer } from "./tables.ts";

const BYBIT_MESSAGE = /^\s*\{\s*"topic"\s*:/;
const MESSAGE = /^\s*[\d.]*\s*\{/;
/** A flat object with a key for its time. Binance's messages are nested, or have keys of one letter. */
const TABLE_ROW = /^\s*\{(?![^\n]*[{[])[^\n]*"(ts|t|unix|ts_\w+|[^"]*([Tt]ime|[Dd]ate(?!Id)|TIME|DATE)[^"]*)"\s*:/;
const BINANCE_EVENT = /"e"\s*:/;

/** Plays files one after another, each in the format that its content shows, as fast as they can be read. */
export function recordedFeed(paths: readonly string[], options: DataOptions = {}, onReading?: ReadingListener): Feed {
  return async (market, onTick) => {
    await playRecordings(paths, options, market, onTick, { onReading });
  };
}

/** The decoders are kept from file to file, since one may continue another's book. */
export async function playRecordings(
  paths: readonly string[],
  options: DataOptions,
  market: Market,
  onTick: () => void,
  { onReading, census, after }: PlayOptions,
): Promise<RecordingPosition> {
  let binance: BinanceRecording | undefined;
  let tables: TablePlayer | undefined;
  const play = async (path: string): Promise<Reading> => {
    const head = (await readHead(path, 4096)).toString();
    if (BYBIT_MESSAGE.test(head)) {
      throw new PretickError("it holds Bybit's messages, which cannot be read; save its quotes or trades as a table");
    }
    if (!MESSAGE.test(head) || (TABLE_ROW.test(head) && !BINANCE_EVENT.test(head))) {
      // Loading the readers of tables takes as long as decoding some minutes of messages.
      tables ??= new (await import("./tables.ts")).TablePlayer(options, market, onTick, { census, after });
      return tables.play(path, head);
    }
    if (!binance) {
      binance = new BinanceRecording(refuseColumns(market));
      if (after) binance.decoder.resume(after.binance);
    }
    await binance.play(census?.sift(readBytes(path), options.symbol) ?? readBytes(path), onTick);
    return { layout: "Binance", holds: "messages" };
  };
  for (const path of paths) requireReadable(path);
  const readings: Reading[] = [];
  for (const path of paths)
    readings.push(await play(path).catch((error: unknown) => Promise.reject(located(error, path))));
  await tables?.finish(paths.length);
  for (const [at, reading] of readings.entries()) onReading?.(reading, paths[at]);
  return { binance: binance?.decoder.position, databento: tables?.databento?.position };
}
