import type { Feed } from "../../market.ts";
import { type LiveSource, sharedFeed } from "../live/channel.ts";
import type { LiveOptions } from "../live/options.ts";
import { serveChannels } from "../live/session.ts";
import { type LiveVenue, type Meaning, packed, type StreamEndpoint } from "../live/venue.ts";
import { startsWith } from "../scanner.ts";
import { type BinanceVenue, checkedSymbol } from "../venues.ts";
import { BinanceDecoder } from "./decoder.ts";
import { type DepthRules, SnapshotQueue } from "./snapshots.ts";

interface VenueRules extends DepthRules {
  readonly streamUrl: string;
  /** The streams to take from each path, over a connection of its own. */
  readonly routes: Readonly<Record<string, readonly string[]>>;
}

const BOOK_STREAMS = ["depth@100ms", "bookTicker"];
const FUTURES = {
  weightPerMinute: 2400,
  infoWeight: 1,
  tiers: [
    [1000, 20],
    [500, 10],
    [100, 5],
    [50, 2],
  ],
} as const;

const VENUES: Readonly<Record<BinanceVenue, VenueRules>> = {
  spot: {
    streamUrl: "wss://stream.binance.com:9443",
    depthUrl: "https://api.binance.com/api/v3/depth",
    routes: { "/stream": [...BOOK_STREAMS, "trade"] },
    weightPerMinute: 6000,
    infoWeight: 20,
    tiers: [
      [1000, 50],
      [500, 25],
      [100, 5],
    ],
  },
  usdm: {
    streamUrl: "wss://fstream.binance.com",
    depthUrl: "https://fapi.binance.com/fapi/v1/depth",
    routes: { "/public/stream": BOOK_STREAMS, "/market/stream": ["aggTrade"] },
    ...FUTURES,
  },
  // Unlike USD-M, its streams are not split between paths.
  coinm: {
    streamUrl: "wss://dstream.binance.com",
    depthUrl: "https://dapi.binance.com/dapi/v1/depth",
    routes: { "/stream": [...BOOK_STREAMS, "aggTrade"] },
    ...FUTURES,
  },
};

const STREAMS_PER_CONNECTION = 1024;
/** Of the names in an address or in one subscription. Binance documents no limit, but refuses long addresses. */
const MOST_CHARACTERS = 3800;
/** A connection may send 5 messages a second, and its pongs count. */
const REQUEST_GAP_MS = 350;
const WRAPPER = Buffer.from('{"stream":"');

export interface BinanceOptions extends LiveOptions {
  readonly symbol: string;
  readonly venue?: BinanceVenue;
  readonly streamUrl?: string;
  readonly depthUrl?: string;
}

/** The address holds the first symbols' streams, and the others are subscribed to. */
function endpointOf(url: string, symbols: readonly string[], streams: readonly string[]): StreamEndpoint {
  const bySymbol = symbols.map((symbol) => streams.map((stream) => `${symbol.toLowerCase()}@${stream}`));
  const [first, ...rest] = packed(bySymbol, (names) => JSON.stringify(names).length, MOST_CHARACTERS);
  return {
    url: `${url}?streams=${first.flat().join("/")}`,
    requests: rest.map((names, index) => JSON.stringify({ method: "SUBSCRIBE", params: names.flat(), id: index + 2 })),
  };
}

function interpret(message: Readonly<Record<string, unknown>>): Meaning {
  const { stream, data = message, error = message.msg } = message;
  if (error !== undefined)
    return { kind: "error", reason: `Binance answered ${JSON.stringify(message).slice(0, 200)}` };
  if ("result" in message) return { kind: "other" };
  const { e, s } = { ...(data as Readonly<Record<string, unknown>>) };
  if (e === "serverShutdown") return { kind: "shutdown" };
  const symbol = stream ?? s;
  return { kind: "data", symbol: typeof symbol === "string" ? symbol : undefined };
}

function venueOf({ streamUrl, routes }: VenueRules, queue: SnapshotQueue, timeoutMs: number): LiveVenue {
  const streamsEach = Math.max(...Object.values(routes).map(({ length }) => length));
  return {
    name: "Binance",
    probe: JSON.stringify({ method: "LIST_SUBSCRIPTIONS", id: 1 }),
    requestGapMs: REQUEST_GAP_MS,
    sendsSnapshots: false,
    shareOf: () => streamsEach / STREAMS_PER_CONNECTION,
    endpoints(channels) {
      const symbols = channels.map(({ symbol }) => symbol);
      return Object.entries(routes).map(([path, streams]) => endpointOf(streamUrl + path, symbols, streams));
    },
    symbolStart: (bytes, start, end) => (startsWith(bytes, start, end, WRAPPER) ? start + WRAPPER.length : -1),
    interpret,
    askForSnapshot: (channel, context) => queue.fetch(channel, context, timeoutMs),
  };
}

/** Binance's live depth, best quotes and trades. It reconnects, and takes a snapshot whenever the book needs one. */
export function binanceFeed(options: BinanceOptions): Feed {
  const { venue = "spot" } = options;
  const symbol = checkedSymbol("binance", options);
  const { streamUrl = VENUES[venue].streamUrl, depthUrl = VENUES[venue].depthUrl } = options;
  const rules = { ...VENUES[venue], streamUrl, depthUrl };
  const source: LiveSource = {
    key: ["binance", venue, streamUrl, depthUrl],
    decoderFor: (market) => new BinanceDecoder(market),
    serve: (channels, timing) =>
      SnapshotQueue.using(rules, channels.length * timing.threads, (queue) =>
        serveChannels(venueOf(rules, queue, timing.silenceMs), channels, timing),
      ),
  };
  return sharedFeed(source, symbol, options);
}
