import type { Feed } from "../../market.ts";
import { type LiveSource, type SymbolChannel, sharedFeed } from "../live/channel.ts";
import type { LiveOptions } from "../live/options.ts";
import { serveChannels } from "../live/session.ts";
import type { LiveVenue, Meaning } from "../live/venue.ts";
import { startsWith } from "../scanner.ts";
import { type BybitVenue, checkedSymbol } from "../venues.ts";
import { BybitDecoder } from "./decoder.ts";

const STREAM_URL = "wss://stream.bybit.com";
/** Shallower topics are sent more often. */
const DEPTHS = [50, 200, 1000];
const DEEPEST = DEPTHS[DEPTHS.length - 1];
/** Of all the topics on one connection. */
const MOST_CHARACTERS = 21_000;
const HEARTBEAT_MS = 20_000;
const TOPIC = Buffer.from('{"topic":"');
const QUOTE = 0x22;
const DOT = 0x2e;

export interface BybitOptions extends LiveOptions {
  readonly symbol: string;
  readonly venue?: BybitVenue;
  readonly streamUrl?: string;
}

const depthFor = (levels: number): number => DEPTHS.find((depth) => depth >= levels) ?? DEEPEST;
const bookTopic = (symbol: string, depth: number): string => `orderbook.${depth}.${symbol}`;
const topicsOf = (symbol: string, depth: number): string[] => [
  bookTopic(symbol, depth),
  bookTopic(symbol, 1),
  `publicTrade.${symbol}`,
];

/** One unknown topic fails a whole request, and on spot a request holds at most 10. So each is for one symbol. */
const request = (op: "subscribe" | "unsubscribe", symbol: string, args: readonly string[]): string =>
  JSON.stringify({ req_id: symbol, op, args });

/** After the topic's last dot. */
function symbolStart(bytes: Uint8Array, start: number, end: number): number {
  if (!startsWith(bytes, start, end, TOPIC)) return -1;
  let found = -1;
  for (let at = start + TOPIC.length; at < end && bytes[at] !== QUOTE; at++) if (bytes[at] === DOT) found = at + 1;
  return found;
}

function interpret({ topic, success, op, req_id, ret_msg }: Readonly<Record<string, unknown>>): Meaning {
  if (typeof topic === "string") return { kind: "data", symbol: topic.slice(topic.lastIndexOf(".") + 1) };
  const reason = String(ret_msg).slice(0, 200);
  if (success !== false || op === "unsubscribe" || reason.includes("already subscribed")) return { kind: "other" };
  const symbol = req_id || /(?:orderbook\.\d+|publicTrade)\.([\w-]+)/.exec(reason)?.[1];
  if (op === "subscribe" && typeof symbol === "string") return { kind: "refused", symbol, reason };
  return { kind: "error", reason: `Bybit answered ${reason}` };
}

function venueAt(url: string): LiveVenue {
  const subscribed = new Map<SymbolChannel, number>();
  const chooseDepth = (channel: SymbolChannel): number => {
    const depth = depthFor(channel.depth);
    subscribed.set(channel, depth);
    return depth;
  };
  return {
    name: "Bybit",
    probe: JSON.stringify({ op: "ping" }),
    heartbeatMs: HEARTBEAT_MS,
    requestGapMs: 0,
    sendsSnapshots: true,
    shareOf: (symbol) => JSON.stringify(topicsOf(symbol, DEEPEST)).length / MOST_CHARACTERS,
    endpoints: (channels) => [
      {
        url,
        requests: channels.map((one) => request("subscribe", one.symbol, topicsOf(one.symbol, chooseDepth(one)))),
      },
    ],
    symbolStart,
    interpret,
    async askForSnapshot(channel, context) {
      const { symbol } = channel;
      const before = subscribed.get(channel) ?? DEEPEST;
      const depth = chooseDepth(channel);
      context.send(request("unsubscribe", symbol, [bookTopic(symbol, before)]));
      context.send(request("subscribe", symbol, [bookTopic(symbol, depth)]));
      if (depth === before) return;
      // A decoder that is content would wait for the old topic for ever.
      for (const reader of channel.readers) if (!reader.decoder.needsSnapshot) reader.markLost();
    },
  };
}

/** A release may read more levels than the topic has. */
class LiveBybitDecoder extends BybitDecoder {
  override get needsSnapshot(): boolean {
    return super.needsSnapshot || this.lacksLevels(DEEPEST);
  }
}

/** Bybit's live depth, best quotes and trades. It reconnects, and subscribes again whenever the book needs a snapshot. */
export function bybitFeed(options: BybitOptions): Feed {
  const { venue = "spot", streamUrl = STREAM_URL } = options;
  const url = `${streamUrl}/v5/public/${venue}`;
  const source: LiveSource = {
    key: ["bybit", url],
    decoderFor: (market) => new LiveBybitDecoder(market),
    serve: (channels, timing) => serveChannels(venueAt(url), channels, timing),
  };
  return sharedFeed(source, checkedSymbol("bybit", options), options);
}
