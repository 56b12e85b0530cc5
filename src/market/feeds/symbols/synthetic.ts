// An invented market for each symbol. Hundreds could not be printed as messages and decoded in time, so it writes events.
import type { SideWriter } from "../../book/book.ts";
import type { Feed, Market } from "../../market.ts";
import { refuseColumns } from "../columns.ts";
import { SYNTHETIC, SyntheticMarket, sizeAt } from "../synthetic-market.ts";
import { type Timed, TimeQueue } from "../time-queue.ts";
import { type GroupMember, groupFeeds, type Turns } from "./group.ts";

const { startSeconds, ticksPerUnit, levels } = SYNTHETIC;

class Player implements Timed {
  readonly order: number;
  readonly member: GroupMember;
  seconds: number = startSeconds;
  nanos = 0;
  readonly #market: Market;
  readonly #state: SyntheticMarket;
  /** The best bid of the levels that were last written. */
  #shownBid: number | undefined = undefined;

  constructor(member: GroupMember, market: Market, seed: number, order: number) {
    this.order = order;
    this.member = member;
    this.#market = refuseColumns(market);
    this.#state = new SyntheticMarket(seed);
  }

  /** Plays the messages of its present time, and moves on to the next. */
  play(): void {
    const state = this.#state;
    const market = this.#market;
    const { member } = this;
    market.advance(this);
    if (state.tradeSide !== 0) {
      market.tradeBy(state.tradeSide, state.tradeSize, state.tradeTicks / ticksPerUnit);
      member.onTick();
    }
    if (this.#shownBid !== undefined) {
      market.setQuote(state.bid / ticksPerUnit, state.bidSize, (state.bid + 1) / ticksPerUnit, state.askSize);
      member.onTick();
    }
    if (state.hasDepth || this.#shownBid === undefined) {
      this.#writeLevels();
      member.onTick();
    }
    state.step();
    const nanos = Math.round(state.millis * 1e6);
    const seconds = Math.floor(nanos / 1e9);
    this.seconds = startSeconds + seconds;
    this.nanos = (nanos - 1e9 * seconds) | 0;
  }

  #writeLevels(): void {
    const { book } = this.#market;
    const { bid, bidSize, askSize } = this.#state;
    const before = this.#shownBid;
    if (before === undefined) book.clear();
    writeSide(book.bids, -1, before ?? bid, bid, bidSize);
    writeSide(book.asks, 1, (before ?? bid) + 1, bid + 1, askSize);
    book.confirm();
    if (before === undefined) book.markTruncated();
    this.#shownBid = bid;
  }
}

/** `step` leads away from the best level. Prices are in ticks. */
function writeSide(side: SideWriter, step: number, before: number, best: number, bestSize: number): void {
  for (let level = 0; level < levels; level++) {
    const now = level + (before - best) * step;
    if (now < 0 || now >= levels) side.set((before + level * step) / ticksPerUnit, 0);
  }
  for (let level = levels - 1; level >= 0; level--)
    side.set((best + level * step) / ticksPerUnit, sizeAt(level, bestSize));
}

/**
 * Endless feeds, to be played together. Each symbol's market is that of `endlessFeed` with its seed. The other
 * instruments are the same for all symbols, and count their seeds from `sharedSeed`.
 */
export function syntheticSymbols(seeds: readonly number[], sharedSeed: number, turns: Turns): Feed[] {
  return groupFeeds(seeds.length, async (members) => {
    const queue = new TimeQueue<Player>();
    let order = 0;
    for (const [i, member] of members.entries())
      for (const market of member.market.instruments)
        queue.add(new Player(member, market, market.index === 0 ? seeds[i] : sharedSeed + market.index - 1, order++));
    for (let player = queue.first; player; player = queue.first) {
      try {
        if (!player.member.isOver) player.play();
      } catch (error) {
        player.member.fail(error);
      }
      if (player.member.isOver) queue.removeFirst();
      else queue.moveFirst();
      if (turns.isDue()) await turns.take();
    }
  });
}
