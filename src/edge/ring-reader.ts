import type { TickRing } from "./hot/ring.ts";
import type { Answer } from "./hot/signal-ring.ts";
import type { Tick } from "./hot/tick.ts";

/** So that a backlog does not keep the broker and the gates waiting. */
const TICKS_AT_A_TIME = 4096;

/** Ticks that were skipped, and how many of their signals were still to be had. They are counted over a thread's symbols. */
export interface Gap {
  readonly from: number;
  readonly until: number;
  readonly recovered: number;
  readonly lost: number;
}

export interface TickListener {
  tick(tick: Tick): void;
  /** The signal of a tick that is skipped, in its turn. */
  recovered(answer: Answer): void;
  /** The reader fell a whole ring behind a live feed. */
  missed(gap: Gap): void;
  /** While this is true, a feed that can wait gets no more room in the ring. */
  holdsFeed(): boolean;
}

/** Takes a thread's ticks in turn, and where it cannot keep up, their signals alone. */
export class RingReader {
  /** The next record to be read. */
  position = 0;
  readonly #ring: TickRing;
  readonly #listener: TickListener;
  /** For each symbol, the sequence number that should come next. */
  readonly #expected: number[] = [];
  #ticks = 0;
  #signals = 0;

  constructor(ring: TickRing, listener: TickListener) {
    this.#ring = ring;
    this.#listener = listener;
  }

  /** Says whether more is waiting. */
  readTowards(head: number): boolean {
    const ring = this.#ring;
    if (head - this.position > 0.75 * ring.capacity) {
      this.#skipTowards(head - ring.capacity / 2);
      return true;
    }
    for (const end = Math.min(head, this.position + TICKS_AT_A_TIME); this.position < end; this.position++) {
      const tick = ring.tickAt(this.position);
      // A stall of this thread can let the writer come round.
      if (ring.refresh() - this.position >= ring.capacity) return true;
      if (tick.isStandby) continue;
      if (tick.side !== 0) this.#signals++;
      // So that no label is measured across the ticks that were skipped.
      tick.afterBreak ||= tick.sequence !== (this.#expected[tick.symbol] ?? 0);
      this.#expected[tick.symbol] = tick.sequence + 1;
      this.#ticks = tick.count + 1;
      this.#listener.tick(tick);
    }
    if (!this.#listener.holdsFeed()) ring.markRead(this.position);
    return this.position < head;
  }

  /** Gives up ticks to catch up with a live feed, but takes their signals from the ring that holds only those. */
  #skipTowards(end: number): void {
    const ring = this.#ring;
    const ticksAtEnd = ring.tickAt(end).count;
    if (ring.refresh() - end >= ring.capacity) return;
    const [from, first] = [this.#ticks, this.#signals];
    let recovered = 0;
    for (; recovered < TICKS_AT_A_TIME; recovered++) {
      const next = ring.signals.from(this.#signals);
      if (!next || (next.index === this.#signals && next.record >= end)) {
        this.position = Math.max(this.position, end);
        this.#ticks = Math.max(this.#ticks, ticksAtEnd);
        break;
      }
      this.#signals = next.index + 1;
      this.position = next.record + 1;
      this.#ticks = next.count + 1;
      this.#listener.recovered(next.answer);
    }
    this.#listener.missed({ from, until: this.#ticks, recovered, lost: this.#signals - first - recovered });
  }
}
