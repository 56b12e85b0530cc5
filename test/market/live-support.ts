import { onTestFinished, vi } from "vitest";
import type { LiveOptions } from "../../src/market/feeds/live/options.ts";
import { recordedFeed } from "../../src/market/feeds/recorded.ts";
import { type Feed, timestampOf } from "../../src/market/market.ts";
import { scratchFile } from "../support/scratch.ts";
import { type Event, Listener, type ReferenceBook } from "./support.ts";

export const eventually = (check: () => unknown) => vi.waitFor(check, { timeout: 30_000, interval: 5 });

export function statusOf(book: ReferenceBook): string {
  if (book.halted) return "stale";
  if (book.broken) return "gap";
  return book.started ? "ready" : "warming";
}

/** A live feed at work, with all that it has done. */
export class Watched {
  readonly listener: Listener;
  readonly statuses: string[] = [];
  readonly messages: Event[][] = [];
  readonly lines: string[] = [];
  failure: string | undefined;
  readonly ended: Promise<unknown>;

  constructor(feed: Feed, depth = 5) {
    this.listener = new Listener(depth);
    const { market } = this.listener;
    market.tap = (bytes, start, end) =>
      this.lines.push(`${timestampOf(market)} ${Buffer.from(bytes.subarray(start, end))}\n`);
    const look = ({ book, message }: Listener): void => {
      this.messages.push(message);
      if (this.status !== statusOf(book)) this.statuses.push(statusOf(book));
    };
    this.ended = this.listener.play(feed, look).catch(({ message }: Error) => {
      this.failure = message;
    });
  }

  get status(): string | undefined {
    return this.statuses.at(-1);
  }

  /** The messages that a recording of it has made so far, live and replayed. */
  async liveAndReplayed(): Promise<[Event[][], Event[][]]> {
    const live = [...this.messages];
    const feed = recordedFeed([scratchFile("tapped", this.lines.join(""))]);
    return [live, await new Listener(this.listener.market.depth).play(feed, ({ message }) => message)];
  }
}

/** For feeds that end with the test. */
export function liveOptions(): LiveOptions & { readonly errors: string[]; stop(): void } {
  const controller = new AbortController();
  const errors: string[] = [];
  const stop = (): void => controller.abort();
  onTestFinished(stop);
  return { signal: controller.signal, retryMs: 5, onError: ({ message }) => errors.push(message), errors, stop };
}
