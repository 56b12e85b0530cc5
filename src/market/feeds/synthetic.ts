import { setImmediate } from "node:timers/promises";
import { range } from "../../base/lists.ts";
import type { Feed } from "../market.ts";
import { BinanceRecording } from "./binance/recording.ts";
import { mergedFeed } from "./merged.ts";
import { SYNTHETIC, SyntheticMarket, sizeAt } from "./synthetic-market.ts";

const START_NS = BigInt(SYNTHETIC.startSeconds) * 1_000_000_000n;
const SYMBOL = "SYNTHETIC";
/** A thread that plays the endless feed must still be able to import a module. */
const LINES_PER_TURN = 16;
const CHUNK_BYTES = 1 << 18;

/** Invented messages in the form of a Binance recording, with a planted signal. They say nothing of any real market. */
export function* syntheticLines(seconds: number, seed = 1): Generator<string> {
  const state = new SyntheticMarket(seed);
  const price = (ticks: number): string => (ticks / SYNTHETIC.ticksPerUnit).toFixed(2);
  let [id, depthId] = [1, 1];
  let published: string[][][] = [[], []];
  const line = (message: object): string =>
    `${START_NS + BigInt(Math.round(state.millis * 1e6))} ${JSON.stringify(message)}\n`;
  const side = (best: number, step: number, size: number): string[][] =>
    Array.from({ length: SYNTHETIC.levels }, (_, level) => [
      price(best + level * step),
      sizeAt(level, size).toFixed(3),
    ]);
  const publish = (): string[][][] => {
    const before = published;
    published = [side(state.bid, -1, state.bidSize), side(state.bid + 1, 1, state.askSize)];
    return published.map((levels, i) => {
      const gone = before[i].filter(([old]) => !levels.some(([kept]) => kept === old));
      return [...gone.map(([old]) => [old, "0"]), ...levels];
    });
  };

  const [bids, asks] = publish();
  yield line({ lastUpdateId: id, bids, asks });
  while (state.millis < seconds * 1000) {
    state.step();
    const { tradeSide, tradeTicks, tradeSize, bid } = state;
    if (tradeSide !== 0)
      yield line({ e: "trade", s: SYMBOL, p: price(tradeTicks), q: tradeSize.toFixed(3), m: tradeSide < 0 });
    const [B, A] = [state.bidSize.toFixed(3), state.askSize.toFixed(3)];
    yield line({ u: ++id, s: SYMBOL, b: price(bid), B, a: price(bid + 1), A });
    if (!state.hasDepth) continue;
    const [b, a] = publish();
    yield line({ e: "depthUpdate", s: SYMBOL, U: depthId + 1, u: id, b, a });
    depthId = id;
  }
}

/** Plays a recording for each of the pipeline's instruments, from seeds that count up. */
function inventedFeed(seed: number, chunksOf: (seed: number) => Iterable<Buffer> | AsyncIterable<Buffer>): Feed {
  function single(own: number): Feed {
    return (market, onTick) => new BinanceRecording(market).play(chunksOf(own), onTick);
  }
  return (market, onTick) => {
    if (market.merging) return single(seed)(market, onTick);
    const feeds = market.instruments.map(({ name, index }) => [name, single(seed + index)]);
    return mergedFeed(Object.fromEntries(feeds))(market, onTick);
  };
}

/** Made as it is played, so it never ends. */
export function endlessFeed(seed = 1): Feed {
  return inventedFeed(seed, async function* (own) {
    let count = 0;
    for (const line of syntheticLines(Infinity, own)) {
      yield Buffer.from(line);
      if (++count % LINES_PER_TURN === 0) await setImmediate();
    }
  });
}

/** Each recording is made once, before it is played, so that making it is not timed. */
export function syntheticFeed(seconds = 300, seed = 1): Feed {
  const recordings = new Map<number, Buffer[]>();
  function chunksOf(own: number): Buffer[] {
    let chunks = recordings.get(own);
    if (!chunks) {
      const bytes = Buffer.from([...syntheticLines(seconds, own)].join(""));
      chunks = range(Math.ceil(bytes.length / CHUNK_BYTES)).map((at) =>
        bytes.subarray(at * CHUNK_BYTES, (at + 1) * CHUNK_BYTES),
      );
      recordings.set(own, chunks);
    }
    return chunks;
  }
  chunksOf(seed);
  return inventedFeed(seed, chunksOf);
}
