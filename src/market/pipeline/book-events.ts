import { LEVEL_BYTES } from "../../runtime/pipeline-manifest.ts";
import { EVENT_BYTES, EVENT_FLAGS, EventBuffer, eventTag, EVENT_KINDS as KIND } from "../events.ts";
import type { Market } from "../market.ts";
import type { HeldBooks } from "./books.ts";

/** More than an instrument needs beside its levels and columns. */
const OTHER_EVENTS = 16;

/** Events, without times, that bring any pipeline's books to where these are. Then come those of `rest`. */
export function booksAsEvents(
  { memory, layout }: HeldBooks,
  markets: readonly Market[],
  rest: Uint8Array,
): Uint8Array<ArrayBuffer> {
  const float = (offset: number): number => memory.floats[offset / 8];
  const word = (offset: number): number => memory.halves[offset / 4];
  let most = 0;
  for (const { count } of layout.ladders) most += word(count);
  for (const { columnNames } of markets) most += OTHER_EVENTS + columnNames.length;
  const bytes = new Uint8Array(most * EVENT_BYTES + rest.length);
  const events = new EventBuffer(bytes, () => {});
  for (const { index, columnNames, resolution } of markets) {
    const { flags: own, columns } = layout.instruments[index];
    if (!word(own.heard)) continue;
    const write = (kind: number, price = 0, size = 0, flags = 0): void =>
      events.write(eventTag(kind, index, flags), price, size);
    // The kind of an ask follows that of its bid, and its rank is minus its price.
    const sides = [1, -1].map((sign, side) => ({ ...layout.ladders[2 * index + side], sign, side }));
    if (resolution > 1e6) write(KIND.period, resolution);
    write(word(own.halted) ? KIND.halt : KIND.resume);
    if (word(own.priceOnly)) write(KIND.price, word(sides[0].count) > 0 ? float(sides[0].levels) : Number.NaN);
    else {
      if (word(own.started)) write(KIND.clear);
      // Truncating says that nothing is known beyond the worst level, so for a moment that is one at the edge.
      const cut = sides.filter(({ knownFrom }) => Number.isFinite(float(knownFrom)));
      for (const { side, sign, knownFrom } of cut) write(KIND.bid + side, sign * float(knownFrom), 1);
      if (cut.length > 0) write(KIND.truncate);
      for (const { side, sign, knownFrom } of cut) write(KIND.bid + side, sign * float(knownFrom), 0);
      for (const { side, sign, count, levels } of sides)
        for (let at = levels, end = levels + LEVEL_BYTES * word(count); at < end; at += LEVEL_BYTES)
          if (float(at + 8) > 0) write(KIND.bid + side, sign * float(at), float(at + 8));
    }
    const flags = word(own.quotesLead) ? 0 : EVENT_FLAGS.outdated;
    for (const { side, sign, quoteRank, quoteSize } of sides)
      if (float(quoteSize) > 0) write(KIND.bidQuote + side, sign * float(quoteRank), float(quoteSize), flags);
    if (word(own.depthLost)) write(KIND.gap);
    if (word(own.late)) write(KIND.lag, Infinity);
    for (const column of columnNames.keys()) {
      write(KIND.column, float(columns + 8 * column));
      events.setColumn(column);
    }
  }
  bytes.set(rest, events.count * EVENT_BYTES);
  return bytes.subarray(0, events.count * EVENT_BYTES + rest.length);
}
