import { createReadStream } from "node:fs";
import { PretickError } from "../../base/errors.ts";
import { located, requireReadable } from "../../data/place.ts";
import { EVENT_BYTES, EVENT_FLAGS, EVENT_KINDS, EVENT_OFFSETS, eventTag } from "../events.ts";
import type { Feed, Market } from "../market.ts";

const SECOND = 1_000_000_000n;
const PIECE_BYTES = EVENT_BYTES << 15;

/** Tells the market what a decoder would have. */
export function noteEvent(market: Market, kind: number, price: number): void {
  if (kind === EVENT_KINDS.price) market.priceOnly = true;
  else if (kind === EVENT_KINDS.period && price > 0) market.resolution = price;
  else if (kind >= EVENT_KINDS.buy && kind <= EVENT_KINDS.trade) market.trades++;
}

/** Plays events that are decoded already, of all the pipeline's instruments: their bytes, or a file of them. */
export function eventsFeed(source: Uint8Array | string): Feed {
  return async ({ events, instruments }, onTick) => {
    let index = 0;
    let last: bigint | undefined;
    const play = (view: DataView, at: number): void => {
      if (at + EVENT_BYTES > view.byteLength) throw new PretickError(`it is cut short of ${EVENT_BYTES} bytes`);
      const time = view.getBigInt64(at + EVENT_OFFSETS.time, true);
      const price = view.getFloat64(at + EVENT_OFFSETS.price, true);
      const instrument = view.getUint16(at + EVENT_OFFSETS.instrument, true);
      const kind = view.getUint8(at + EVENT_OFFSETS.kind);
      const flags = view.getUint8(at + EVENT_OFFSETS.flags);
      if (instrument >= instruments.length) throw new PretickError(`the pipeline has no instrument ${instrument}`);
      if (last !== undefined && time < last) throw new PretickError(`the time goes back by ${last - time} ns`);
      if (time !== last) events.advance({ seconds: Number(time / SECOND), nanos: Number(time % SECOND) }, instrument);
      last = time;
      events.write(eventTag(kind, instrument, flags), price, view.getFloat64(at + EVENT_OFFSETS.size, true));
      events.setColumn(view.getUint16(at + EVENT_OFFSETS.column, true));
      noteEvent(instruments[instrument], kind, price);
      if (flags & EVENT_FLAGS.end) onTick();
    };
    if (typeof source === "string") requireReadable(source);
    const pieces = typeof source === "string" ? createReadStream(source, { highWaterMark: PIECE_BYTES }) : [source];
    try {
      for await (const { buffer, byteOffset, length } of pieces) {
        const view = new DataView(buffer, byteOffset, length);
        for (let at = 0; at < length; at += EVENT_BYTES, index++) play(view, at);
      }
    } catch (error) {
      throw located(error, `event ${index}`);
    }
  };
}
