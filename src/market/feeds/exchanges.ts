// The exchanges whose own messages can be played.
import { PretickError } from "../../base/errors.ts";
import type { DataOptions } from "../../data/table.ts";
import type { Market } from "../market.ts";
import { BinanceRecording } from "./binance/recording.ts";
import { BybitDecoder } from "./bybit/decoder.ts";
import { CcxtDecoder } from "./ccxt/decoder.ts";
import { MessageLines } from "./lines.ts";
import type { RecordingPosition } from "./play-options.ts";
import type { MessageDecoder } from "./receiver.ts";

/** Plays one file after another with the same decoder. */
export interface ExchangeRecording {
  readonly lines: Pick<MessageLines<MessageDecoder>, "takeLine" | "fault" | "decoder">;
  play(chunks: AsyncIterable<Buffer>, onTick: () => void): Promise<void>;
  position(): RecordingPosition;
}

export interface Exchange {
  readonly name: string;
  /** Something that the start of its recordings holds, and that of others does not. */
  readonly sign: RegExp;
  /** Its reader skips messages about other symbols than `data.symbol`. */
  readonly choosesSymbol?: boolean;
  open(market: Market, options: DataOptions, after: RecordingPosition | undefined): ExchangeRecording;
}

function openBinance(market: Market, _: DataOptions, after: RecordingPosition | undefined): ExchangeRecording {
  const lines = new BinanceRecording(market);
  if (after) lines.decoder.resume(after.binance);
  return {
    lines,
    play: (chunks, onTick) => lines.play(chunks, onTick),
    position: () => ({ binance: lines.decoder.position }),
  };
}

function openBybit(market: Market, { symbol }: DataOptions, after: RecordingPosition | undefined): ExchangeRecording {
  const decoder = new BybitDecoder(market, symbol);
  const lines = new MessageLines(market, decoder);
  decoder.resume(after?.bybit);
  async function play(chunks: AsyncIterable<Buffer>, onTick: () => void): Promise<void> {
    await lines.play(chunks, onTick);
    if (decoder.symbol !== undefined) return;
    const about = symbol === undefined ? "" : ` and is about data.symbol, "${symbol}"`;
    throw new PretickError(`no message has the topic orderbook.DEPTH or publicTrade${about}`);
  }
  return { lines, play, position: () => ({ bybit: decoder.position }) };
}

function openCcxt(market: Market): ExchangeRecording {
  const lines = new MessageLines(market, new CcxtDecoder(market));
  return { play: (chunks, onTick) => lines.play(chunks, onTick), lines, position: () => ({}) };
}

/** The first that fits is taken. */
export const EXCHANGES: readonly Exchange[] = [
  { name: "ccxt", sign: /\{"(ccxt":|pretick":"\w+","exchange":"ccxt")/, open: openCcxt },
  {
    name: "Bybit",
    sign: /"topic"\s*:\s*"\w+\.|"(conn_id|cts)"\s*:|"pretick":"\w+","exchange":"bybit"/,
    choosesSymbol: true,
    open: openBybit,
  },
  {
    name: "Binance",
    // Gate uses some of these keys too, in messages that name a channel.
    sign: /^(?!.*"channel"\s*:)(.*"((stream|e|u|m|lastUpdateId)"\s*:|result"\s*:\s*null|pretick":"\w+","exchange":"binance")|\s*\d+\s*\{\s*"(asks|bids)")/s,
    open: openBinance,
  },
];

/** A decoder of the exchange that notes call by that name, which goes on from where another stood. */
export function resumeDecoder(name: string, market: Market, position: unknown): MessageDecoder {
  const exchange = EXCHANGES.find((one) => one.name.toLowerCase() === name);
  if (!exchange) throw new PretickError(`this Pretick cannot decode the messages of ${JSON.stringify(name)}`);
  try {
    return exchange.open(market, {}, { [name]: position }).lines.decoder;
  } catch (cause) {
    throw new PretickError(`the position of its ${exchange.name} decoder is damaged`, { cause });
  }
}
