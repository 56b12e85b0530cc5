import { once } from "node:events";
import { PretickError } from "../../../base/errors.ts";
import { SymbolTable } from "../symbols/table.ts";
import { endOf, report, type SymbolChannel } from "./channel.ts";
import { readClock } from "./clock.ts";
import type { LiveTiming } from "./options.ts";
import { Route } from "./route.ts";
import { type LiveVenue, type Meaning, packed, type SyncContext } from "./venue.ts";
import { backoff, Embargo, MAX_RETRY_MS, pause, sharedController } from "./waiting.ts";

/** Exchanges allow an address about one attempt to connect each second, over five minutes, so the first few are free. */
const FREE_RETRIES = 2;
const RETRIES_PER_CONNECTION = 1.5;

/** Serves channels over as few connections as the venue allows, and replaces those that end, until no reader is left. */
export async function serveChannels(
  venue: LiveVenue,
  all: readonly SymbolChannel[],
  timing: LiveTiming,
): Promise<void> {
  const groups = packed(all, ({ symbol }) => venue.shareOf(symbol), 1);
  const connections = timing.threads * groups.length * venue.endpoints([all[0]]).length;
  const embargo = new Embargo();
  async function serve(channels: readonly SymbolChannel[]): Promise<void> {
    const stopped = endOf(channels);
    for (let failures = 0; !stopped.aborted; failures++) {
      const opened = performance.now();
      const left = channels.filter(({ hasEnded }) => !hasEnded);
      await new Session(venue, left, timing, embargo).run(stopped);
      if (performance.now() - opened > MAX_RETRY_MS) failures = 0;
      for (const channel of left) channel.markLost();
      const fairShare = failures < FREE_RETRIES ? 0 : RETRIES_PER_CONNECTION * connections * timing.retryMs;
      await pause(Math.max(fairShare, backoff(timing.retryMs, failures)), stopped);
      await embargo.wait(stopped);
    }
  }
  await Promise.all(groups.map(serve));
}

/** The connections of some symbols, from when they open until one of them ends. */
class Session implements SyncContext {
  readonly closed: AbortSignal;
  readonly #closing = sharedController();
  readonly #venue: LiveVenue;
  readonly #channels: readonly SymbolChannel[];
  readonly #table: SymbolTable<SymbolChannel>;
  readonly #timing: LiveTiming;
  readonly #routes: readonly Route[];
  #unsubscribed: number;
  #isClosed = false;

  constructor(venue: LiveVenue, channels: readonly SymbolChannel[], timing: LiveTiming, embargo: Embargo) {
    this.closed = this.#closing.signal;
    this.#venue = venue;
    this.#channels = channels;
    this.#table = new SymbolTable(channels);
    this.#timing = timing;
    const options = {
      rules: venue,
      silenceMs: timing.silenceMs,
      overlapMs: timing.retryMs,
      embargo,
      closed: this.closed,
      onSubscribed: () => this.#unsubscribed--,
      onMessage: (bytes: Buffer, start: number, end: number) => this.#take(bytes, start, end),
      onEnd: (error?: Error) => this.#close(error),
    };
    this.#routes = venue.endpoints(channels).map((endpoint) => new Route(endpoint, options));
    this.#unsubscribed = this.#routes.length;
  }

  async run(stopped: AbortSignal): Promise<void> {
    const close = (): void => this.#close();
    // A symbol that says nothing may be quiet, or unknown. A snapshot tells which.
    const sweep = setInterval(() => {
      if (this.#unsubscribed > 0) return;
      for (const channel of this.#channels) if (!channel.isSyncing && channel.needsSnapshot) void this.#sync(channel);
    }, this.#timing.silenceMs / 2);
    stopped.addEventListener("abort", close);
    await once(this.closed, "abort");
    stopped.removeEventListener("abort", close);
    clearInterval(sweep);
  }

  send(request: string): void {
    this.#routes[0].send(request);
  }

  deliver(channel: SymbolChannel, snapshot: Buffer): void {
    if (this.#isClosed) return;
    readClock();
    const needy = channel.readers.filter(({ decoder }) => decoder.needsSnapshot);
    channel.take(snapshot, 0, snapshot.length, this.#isOpen, needy);
  }

  /** Over one connection, a symbol that speaks has all of its streams. */
  get #isOpen(): boolean {
    return this.#unsubscribed === 0 || this.#routes.length === 1;
  }

  #close(error?: Error): void {
    if (this.#isClosed) return;
    this.#isClosed = true;
    this.#closing.abort();
    if (error) report(this.#channels, error);
  }

  /** Returns whether the server is about to shut down. */
  #take(bytes: Buffer, start: number, end: number): boolean {
    if (this.#isClosed) return false;
    const at = this.#venue.symbolStart(bytes, start, end);
    const channel = at < 0 ? undefined : this.#table.find(bytes, at, end);
    if (!channel) return this.#takeUnusual(bytes, start, end);
    this.#give(channel, bytes, start, end);
    return false;
  }

  #give(channel: SymbolChannel, bytes: Buffer, start: number, end: number): void {
    channel.take(bytes, start, end, this.#isOpen);
    if (!channel.wantsSnapshot || channel.isSyncing) return;
    if (channel.hasSynced || !this.#venue.sendsSnapshots) void this.#sync(channel);
  }

  #takeUnusual(bytes: Buffer, start: number, end: number): boolean {
    const meaning = this.#meaningOf(bytes.toString("utf8", start, end));
    const channels = this.#channels;
    if (meaning.kind === "error") this.#close(new PretickError(meaning.reason));
    else if (meaning.kind === "shutdown") for (const channel of channels) this.#give(channel, bytes, start, end);
    else if (meaning.kind === "refused") {
      const { symbol, reason } = meaning;
      this.#table.named(symbol)?.fail(new PretickError(`${this.#venue.name} refuses the symbol ${symbol}: ${reason}`));
    } else if (meaning.kind === "data") {
      const channel = channels.length === 1 ? channels[0] : this.#table.named(meaning.symbol ?? "");
      if (channel) this.#give(channel, bytes, start, end);
    }
    return meaning.kind === "shutdown";
  }

  /** What cannot be read could be any symbol's message. */
  #meaningOf(text: string): Meaning {
    const unreadable: Meaning = { kind: "error", reason: `expected a JSON object, but found ${text.slice(0, 24)}` };
    let message: unknown;
    try {
      message = JSON.parse(text);
    } catch {
      return unreadable;
    }
    return typeof message === "object" && message ? this.#venue.interpret({ ...message }) : unreadable;
  }

  /** Pauses even after a success, because exchanges ban an address that asks too often. */
  async #sync(channel: SymbolChannel): Promise<void> {
    const { closed } = this;
    const { sendsSnapshots } = this.#venue;
    channel.isSyncing = true;
    for (let failures = 0; !closed.aborted && channel.needsSnapshot; failures++) {
      if (sendsSnapshots) channel.hasSynced = false;
      await this.#venue.askForSnapshot(channel, this).catch((error: Error) => closed.aborted || channel.report(error));
      await pause(backoff(this.#timing.retryMs, failures), closed);
      // The answer may be on its way. If it never comes, the sweep asks again.
      if (sendsSnapshots && !channel.hasSynced) break;
    }
    channel.isSyncing = false;
  }
}
