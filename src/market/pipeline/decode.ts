import { EVENT_BYTES, EventBuffer } from "../events.ts";
import { createMarkets } from "../market.ts";
import type { PipelinePlan } from "./load.ts";
import { asOneFeed, type Feeds } from "./playing.ts";

const EVENTS_TOGETHER = 1 << 14;

/** Plays feeds without a pipeline, and hands their events over in pieces, each valid during the call. */
export async function decodeInPieces(
  plan: PipelinePlan,
  feeds: Feeds,
  take: (events: Uint8Array) => void,
): Promise<void> {
  const flush = (): void => {
    take(events.bytes.subarray(0, events.count * EVENT_BYTES));
    events.clear();
  };
  const events: EventBuffer = new EventBuffer(new Uint8Array(EVENTS_TOGETHER * EVENT_BYTES), flush);
  await asOneFeed(feeds)(createMarkets(events, plan.manifest.instruments)[0], () => events.endMessage());
  flush();
}

/** The events of some feeds, for any pipeline with the same instruments and columns. */
export async function decode(plan: PipelinePlan, feeds: Feeds): Promise<Uint8Array> {
  const pieces: Uint8Array[] = [];
  await decodeInPieces(plan, feeds, (events) => pieces.push(events.slice()));
  return Buffer.concat(pieces);
}
