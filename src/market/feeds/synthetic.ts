import { range } from "../../base/lists.ts";
import { seededUniform } from "../../base/random.ts";
import type { Feed } from "../market.ts";
import { BinanceRecording } from "./binance/recording.ts";
import { mergedFeed } from "./merged.ts";

const START_NS = 1_700_000_000_000_000_000n;
const SYMBOL = "SYNTHETIC";
const TICK_SIZE = 0.01;
const MAX_JUMP_TICKS = 250;
const LEVELS = 20;
const MEAN_GAP_MS = 4;
/** How long the hidden pressure, which tilts the book and then moves the price, takes to fade. */
const PRESSURE_MS = 60;
const DEPTH_EVERY_MS = 100;
const CHUNK_BYTES = 1 << 18;

/** Invented messages in the form of a Binance recording, with a planted signal. They say nothing of any real market. */
export function* syntheticLines(seconds: number, seed = 1): Generator<string> {
  const uniform = seededUniform(seed);
  const noise = (): number => Math.sqrt(12) * (uniform() - 0.5);
  const price = (ticks: number): string => (ticks * TICK_SIZE).toFixed(2);
  let [millis, id, depthId, depthAt, bid, pressure] = [0, 1, 1, 0, 6_000_000, 0];
  let [bidSize, askSize] = ["5.000", "5.000"];
  let published: string[][][] = [[], []];
  const line = (message: object): string =>
    `${START_NS + BigInt(Math.round(millis * 1e6))} ${JSON.stringify(message)}\n`;
  const side = (best: number, step: number, size: string): string[][] =>
    Array.from({ length: LEVELS }, (_, level) => [price(best + level * step), level ? `${5 + level}.000` : size]);
  const publish = (): string[][][] => {
    const before = published;
    published = [side(bid, -1, bidSize), side(bid + 1, 1, askSize)];
    return published.map((levels, i) => {
      const gone = before[i].filter(([old]) => !levels.some(([kept]) => kept === old));
      return [...gone.map(([old]) => [old, "0"]), ...levels];
    });
  };

  const [bids, asks] = publish();
  yield line({ lastUpdateId: id, bids, asks });
  while (millis < seconds * 1000) {
    const gap = -MEAN_GAP_MS * Math.log(1 - uniform());
    const decay = Math.exp(-gap / PRESSURE_MS);
    millis += gap;
    pressure = pressure * decay + Math.sqrt(1 - decay ** 2) * noise();
    if (uniform() < 0.25) {
      const sold = pressure + noise() < 0;
      yield line({ e: "trade", s: SYMBOL, p: price(sold ? bid : bid + 1), q: uniform().toFixed(3), m: sold });
      if (uniform() < 0.4 * pressure ** 2) bid += Math.round((sold ? -1 : 1) * MAX_JUMP_TICKS * uniform());
    }
    const tilt = 0.98 * Math.tanh(0.8 * pressure + 0.3 * noise());
    [bidSize, askSize] = [(5 + 5 * tilt).toFixed(3), (5 - 5 * tilt).toFixed(3)];
    yield line({ u: ++id, s: SYMBOL, b: price(bid), B: bidSize, a: price(bid + 1), A: askSize });
    if (millis < depthAt) continue;
    const [b, a] = publish();
    yield line({ e: "depthUpdate", s: SYMBOL, U: depthId + 1, u: id, b, a });
    [depthId, depthAt] = [id, millis + DEPTH_EVERY_MS];
  }
}

/** Plays a recording for each of the pipeline's instruments, from seeds that count up. */
function inventedFeed(seed: number, chunksOf: (seed: number) => Iterable<Buffer>): Feed {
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
  return inventedFeed(seed, function* (own) {
    for (const line of syntheticLines(Infinity, own)) yield Buffer.from(line);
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
