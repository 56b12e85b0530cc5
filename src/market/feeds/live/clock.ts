import { now } from "../../../data/time.ts";
import { type Instant, timestampOf } from "../../market.ts";

/** A release can give a pipeline an interval at any time, so the timer never sleeps for longer. */
const LONGEST_SLEEP_MS = 250;

const received = { seconds: 0, nanos: 0 };

/** Call it when bytes have come. Messages that came together take one reading of the clock. */
export function readClock(): void {
  const { seconds, nanos } = now();
  if (seconds === received.seconds && nanos < received.nanos) return;
  if (seconds < received.seconds) return;
  received.seconds = seconds;
  received.nanos = nanos;
}

/** No two messages of a thread get the same time, so their recordings merge in the order in which they were taken. */
export function nextReceiveTime(): Instant {
  if (++received.nanos === 1e9) {
    received.seconds++;
    received.nanos = 0;
  }
  return received;
}

export interface Sampled {
  /** In nanoseconds, if its pipeline samples by the clock. */
  readonly rowInterval: number | undefined;
  tickByClock(): void;
}

/** A row by the clock comes with the first event after its time, so a quiet market needs one. One timer serves all. */
class RowTimer {
  readonly #members = new Set<Sampled>();
  #timer: NodeJS.Timeout | undefined;
  #last = 0n;

  add(member: Sampled): void {
    this.#members.add(member);
    if (this.#timer) return;
    this.#last = timestampOf(now());
    this.#timer = setTimeout(() => this.#wake());
  }

  delete(member: Sampled): void {
    this.#members.delete(member);
    if (this.#members.size > 0) return;
    clearTimeout(this.#timer);
    this.#timer = undefined;
  }

  #wake(): void {
    readClock();
    const time = timestampOf(received);
    const isDue = new Map<number, boolean>();
    let next = time + BigInt(LONGEST_SLEEP_MS * 1e6);
    for (const member of this.#members) {
      const { rowInterval } = member;
      if (!rowInterval) continue;
      if (!isDue.has(rowInterval)) {
        const interval = BigInt(Math.round(rowInterval));
        const row = time - (time % interval);
        isDue.set(rowInterval, row > this.#last);
        if (row + interval < next) next = row + interval;
      }
      if (isDue.get(rowInterval)) member.tickByClock();
    }
    this.#last = time;
    if (this.#members.size === 0) return;
    clearTimeout(this.#timer);
    this.#timer = setTimeout(() => this.#wake(), Math.max(1, Math.ceil(Number(next - timestampOf(now())) / 1e6)));
  }
}

export const rowTimer: RowTimer = new RowTimer();
