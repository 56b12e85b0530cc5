import { PretickError } from "../../base/errors.ts";
import { located, requireReadable } from "../../data/place.ts";
import type { DataOptions } from "../../data/table.ts";
import { RECORDING_SIGN, readBytes, readBytesInPlace, readHead } from "../../data/unpack.ts";
import type { Market } from "../market.ts";
import { refuseColumns } from "./columns.ts";
import { EXCHANGES, type Exchange, type ExchangeRecording } from "./exchanges.ts";
import type { FileReading } from "./file-reading.ts";
import { checkedForMixUp } from "./mix-up.ts";
import { NodeRecordingPlayer } from "./node-recording/player.ts";
import type { PlayOptions, RecordingPosition } from "./play-options.ts";
import { SymbolSieve } from "./symbols/sieve.ts";
import type { TablePlayer } from "./tables.ts";

const MESSAGE = /^\s*[\d.]*\s*\{/;
/** A flat object with a key for its time. An exchange's messages are nested, or have keys of one letter. */
const TABLE_ROW = /^\s*\{(?![^\n]*[{[])[^\n]*"(ts|t|unix|ts_\w+|[^"]*([Tt]ime|[Dd]ate(?!Id)|TIME|DATE)[^"]*)"\s*:/;
/** The key of an event's type, or of the answer to a subscription. */
const MESSAGE_KEY = /"(e|conn_id)"\s*:/;

export const headOf = async (path: string): Promise<string> => (await readHead(path, 4096)).toString();

/** Whose messages a file holds, by its start. Undefined for a table. */
export function exchangeOf(head: string): Exchange | undefined {
  if (!MESSAGE.test(head) || (TABLE_ROW.test(head) && !MESSAGE_KEY.test(head))) return undefined;
  const exchange = EXCHANGES.find(({ sign }) => sign.test(head));
  if (exchange) return exchange;
  throw new PretickError("its lines are neither flat rows with a time nor the messages of a known exchange");
}

/** The decoders are kept from file to file, since one may continue another's book. */
export async function playRecordings(
  paths: readonly string[],
  options: DataOptions,
  market: Market,
  onTick: () => void,
  { onReading, census, after, only, named }: PlayOptions,
): Promise<RecordingPosition> {
  const recordings = new Map<Exchange, ExchangeRecording>();
  const sieve = only === undefined ? undefined : new SymbolSieve(only);
  let node: NodeRecordingPlayer | undefined;
  let tables: TablePlayer | undefined;
  const play = async (path: string): Promise<FileReading> => {
    const head = await headOf(path);
    if (head.startsWith(RECORDING_SIGN)) {
      node ??= new NodeRecordingPlayer([{ markets: [market], onTick, symbol: only ?? options.symbol, census }], after);
      return node.play(path);
    }
    const exchange = exchangeOf(head);
    if (!exchange) {
      // Loading the readers of tables takes as long as decoding some minutes of messages.
      tables ??= new (await import("./tables.ts")).TablePlayer(options, market, onTick, { census, after });
      return tables.play(path, head);
    }
    const recording = recordings.get(exchange) ?? exchange.open(refuseColumns(market), options, after);
    recordings.set(exchange, recording);
    // Hundreds of symbols may each have a file open, and their player lets the event loop turn.
    const chunks = market.merging?.sharesClock === false ? readBytesInPlace(path) : readBytes(path);
    // A file from which the reader chooses a symbol may well begin with another.
    const chooses = exchange.choosesSymbol && options.symbol !== undefined;
    const checked = named && !chooses ? checkedForMixUp(chunks, market.name, named) : chunks;
    await recording.play(census?.sift(chunks, options.symbol) ?? sieve?.sift(chunks) ?? checked, onTick);
    return { layout: exchange.name, holds: "messages" };
  };
  for (const path of paths) requireReadable(path);
  const readings: FileReading[] = [];
  for (const path of paths)
    readings.push(await play(path).catch((error: unknown) => Promise.reject(located(error, path))));
  sieve?.finish();
  await tables?.finish(paths.length);
  for (const [at, reading] of readings.entries()) onReading?.(reading, paths[at]);
  const positions = [...recordings.values()].map((recording) => recording.position());
  return Object.assign({ databento: tables?.databento?.position, node: node?.position }, ...positions);
}
