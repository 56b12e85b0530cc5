// Decodes one instrument's recordings for python/pretick/_decoding.py, which runs the events as they come.

import { writeFileSync } from "node:fs";
import { nonFiniteFromText, nonFiniteToText } from "../../base/json-numbers.ts";
import type { DataOptions } from "../../data/table.ts";
import { EVENT_BYTES, EventBuffer } from "../../market/events.ts";
import type { NamedSymbols } from "../../market/feeds/mix-up.ts";
import { playRecordings } from "../../market/feeds/recording.ts";
import { createMarkets, type InstrumentNeeds } from "../../market/market.ts";
import { answerRequest } from "./request.ts";

interface DecodeRequest {
  readonly paths: readonly string[];
  readonly options: DataOptions;
  readonly instrument: InstrumentNeeds;
  /** Its events will be merged with another instrument's. */
  readonly merged: boolean;
  /** The one of the file's `symbols` that is chosen. */
  readonly only: string | null;
  readonly named: NamedSymbols;
  /** The position that an earlier request ended with. */
  readonly after: string | null;
}

/** Few enough to stay in the second-level cache. */
const EVENTS_TOGETHER = 1 << 13;
const STANDARD_OUTPUT = 1;

function send(bytes: Uint8Array): void {
  writeFileSync(STANDARD_OUTPUT, Uint32Array.of(bytes.length));
  writeFileSync(STANDARD_OUTPUT, bytes);
}

// The answer is frames, each after its length: the events, an empty one, and the decoders' position.
await answerRequest(async ({ paths, options, instrument, merged, only, named, after }: DecodeRequest) => {
  const flush = (): void => {
    if (events.count > 0) send(events.bytes.subarray(0, events.count * EVENT_BYTES));
    events.clear();
  };
  const events: EventBuffer = new EventBuffer(new Uint8Array(EVENTS_TOGETHER * EVENT_BYTES), flush);
  const [market] = createMarkets(events, [instrument]);
  // The pipe holds this reader back.
  if (merged) market.merging = { sharesClock: true, isAhead: false, turn: async () => {} };
  const position = await playRecordings(paths, options, market, () => events.endMessage(), {
    only: only ?? undefined,
    named,
    after: after === null ? undefined : JSON.parse(after, nonFiniteFromText),
  });
  flush();
  send(new Uint8Array());
  // A study needs these, and events do not say them.
  const { resolution, contractValue } = market;
  send(Buffer.from(JSON.stringify({ ...position, market: { resolution, contractValue } }, nonFiniteToText)));
});
