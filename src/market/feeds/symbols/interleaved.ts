// Plays a recording for each symbol, all by one clock.
import type { Feed } from "../../market.ts";
import { Lane } from "../lane.ts";
import { TimeQueue } from "../time-queue.ts";
import { type GroupMember, groupFeeds, type Turns } from "./group.ts";

/** Few, since there may be thousands of lanes. */
const AHEAD_EVENTS = 256;

class SymbolLane extends Lane {
  readonly member: GroupMember;
  #failure: { readonly error: unknown } | undefined;
  #onMessage: (() => void) | undefined;

  constructor(member: GroupMember, order: number, feed: Feed) {
    super(member.market, order, { aheadEvents: AHEAD_EVENTS, sharesClock: false });
    this.member = member;
    void this.#read(feed);
  }

  /** Whether it has another message. If not, its symbol has ended, or failed. */
  async hasMore(): Promise<boolean> {
    if (this.isEmpty && !this.hasEnded)
      await new Promise<void>((resolve) => {
        this.#onMessage = resolve;
      });
    if (!this.isEmpty) return true;
    if (this.#failure) this.member.fail(this.#failure.error);
    else this.member.end();
    return false;
  }

  async #read(feed: Feed): Promise<void> {
    const tell = (): void => {
      this.#onMessage?.();
      this.#onMessage = undefined;
    };
    try {
      await feed(this.market, () => {
        if (this.member.isOver) throw new Error("its symbol has failed");
        this.endMessage();
        tell();
      });
    } catch (error) {
      this.#failure = { error };
    }
    this.hasEnded = true;
    tell();
  }
}

/** Merges recorded feeds by receive time, and at a tie in their order. Each symbol gets the events that it would alone. */
export function interleaved(feeds: readonly Feed[], turns: Turns): Feed[] {
  return groupFeeds(feeds.length, async (members) => {
    const queue = new TimeQueue<SymbolLane>();
    // One at a time, since opening a file takes far more memory than reading on.
    for (const [order, member] of members.entries()) {
      const lane = new SymbolLane(member, order, feeds[order]);
      if (await lane.hasMore()) queue.add(lane);
    }
    for (let lane = queue.first; lane; lane = queue.first) {
      try {
        lane.writeOldest();
        lane.member.onTick();
      } catch (error) {
        lane.member.fail(error);
        lane.wake();
      }
      if (!lane.member.isOver && (!lane.isEmpty || (await lane.hasMore()))) queue.moveFirst();
      else queue.removeFirst();
      if (turns.isDue()) await turns.take();
    }
  });
}
