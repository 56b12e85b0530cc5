// The feed of a node whose events come from an engine, through a ring.
import { statSync } from "node:fs";
import { dirname } from "node:path";
import { performance } from "node:perf_hooks";
import { setImmediate as nextTurn, setTimeout as sleep } from "node:timers/promises";
import { PretickError } from "../../base/errors.ts";
import type { Feed } from "../../market/market.ts";
import { EVERY_SYMBOL } from "./layout.ts";
import { MAX_MESSAGE_EVENTS, MessageReader } from "./message-reader.ts";
import { Recipient } from "./recipient.ts";
import { RingFile } from "./ring-file.ts";

/** The event loop turns this often, for the node's commands and a handler's sockets. */
const TURN_MILLIS = 1;
/** For a thread without a CPU of its own. */
const NAP_MILLIS = 0.2;
/** Asking whether the sender lives takes system calls, so that waits for a silence this long. */
const SILENCE_MILLIS = 20;
const WARN_EVERY_MILLIS = 1000;
const MESSAGES_TOGETHER = 256;

export interface RingFeedOptions {
  readonly path: string;
  /** Those of this thread. A pipeline without `symbols` has one, which may have no name. */
  readonly symbols: readonly (string | undefined)[];
  readonly hasSymbols: boolean;
  /** Does the thread's other work, or rests for at most that long. */
  idle(millis: number): void;
  warn(message: string): void;
}

/** A feed for each symbol. They never end: when a sender has gone, they wait for the next. */
export function ringFeeds(options: RingFeedOptions): Feed[] {
  const { path, symbols } = options;
  if (!path || !statSync(dirname(path), { throwIfNoEntry: false })?.isDirectory())
    throw new PretickError(`the feed ring:${path} must name a file in a folder that exists`);
  const recipients: Recipient[] = [];
  const failures: ((error: unknown) => void)[] = [];
  const follower = new Follower(options, recipients);
  return symbols.map(
    (_, i): Feed =>
      (market, onTick) =>
        new Promise((_, fail) => {
          recipients[i] = new Recipient(market, onTick, fail);
          if (failures.push(fail) < symbols.length) return;
          follower.run().catch((error) => {
            for (const failOne of failures) failOne(error);
          });
        }),
  );
}

/** Follows one sender after another. */
class Follower {
  readonly #options: RingFeedOptions;
  readonly #recipients: readonly Recipient[];
  /** The ring that was there before the node. What it holds by the start is history, and must not make signals. */
  readonly #earlier: RingFile | undefined;
  /** For each of the ring's names, who takes its messages. */
  #routes: readonly (readonly Recipient[])[] = [];
  #warnAt = 0;
  #unwarned = 0;

  constructor(options: RingFeedOptions, recipients: readonly Recipient[]) {
    this.#options = options;
    this.#recipients = recipients;
    this.#earlier = RingFile.open(options.path, "events");
  }

  async run(): Promise<never> {
    const { path, warn } = this.#options;
    for (let file = this.#earlier; ; file = RingFile.open(path, "events")) {
      if (file && !(file === this.#earlier && file.ending)) {
        const ending = await this.#follow(file);
        for (const recipient of this.#recipients) recipient.lose();
        warn(`the sender of the ring ${path} has ${ending}`);
      }
      do await sleep(SILENCE_MILLIS);
      while (file && !file.isReplaced);
      file?.close();
    }
  }

  /** Resolves to how the sender ended, once all that it sent is taken. */
  async #follow(file: RingFile): Promise<string> {
    const { idle } = this.#options;
    const reader = new MessageReader(file.addressOf(0), file.capacity);
    this.#routes = this.#routesFor(file.names);
    if (file === this.#earlier) reader.skip();
    file.requestSnapshots();
    let ending: string | undefined;
    for (let turnAt = 0, lookAt = 0; ; ) {
      const hasTaken = this.#takeMessages(reader, file);
      const now = performance.now();
      if (hasTaken) {
        lookAt = now + SILENCE_MILLIS;
        // A burst's answer, and a handler's promises, wait for a microtask.
        await undefined;
      } else if (ending) return ending;
      else if (now < lookAt) idle(NAP_MILLIS);
      else {
        ending = file.ending ?? (file.isReplaced ? "been replaced" : undefined);
        lookAt = now + SILENCE_MILLIS;
      }
      if (now < turnAt) continue;
      await nextTurn();
      turnAt = performance.now() + TURN_MILLIS;
    }
  }

  #routesFor(names: readonly string[]): Recipient[][] {
    const { path, symbols, hasSymbols, warn } = this.#options;
    if (!hasSymbols && (names.length === 0 || (names.length === 1 && symbols[0] === undefined)))
      return [[...this.#recipients]];
    const known = new Set<string | undefined>(names);
    const absent = symbols.filter((symbol) => !known.has(symbol));
    if (absent[0] !== undefined) warn(`the ring ${path} does not name ${absent.join(", ")}`);
    else if (absent.length > 0) warn(`the ring ${path} has several symbols, and the pipeline's file names none`);
    const bySymbol = new Map(symbols.map((symbol, i) => [symbol, this.#recipients.slice(i, i + 1)]));
    return names.length === 0 ? [[]] : names.map((name) => bySymbol.get(name) ?? []);
  }

  /** Tells whether anything came. */
  #takeMessages(reader: MessageReader, file: RingFile): boolean {
    const all = this.#recipients;
    for (let taken = 0; taken < MESSAGES_TOGETHER; taken++) {
      const arrival = reader.read();
      if (arrival === "nothing") return taken > 0;
      if (arrival === "message") this.#deliver(reader, file);
      else if (arrival === "lost")
        this.#lose(all, file, `${reader.missed} events were overwritten before they were read`);
      else if (arrival === "mixed")
        this.#lose(all, file, "a message changes its symbol before an event has the flag end");
      else this.#lose(all, file, `a message has more than ${MAX_MESSAGE_EVENTS} events`);
    }
    return true;
  }

  #deliver(reader: MessageReader, file: RingFile): void {
    const { symbol } = reader;
    const recipients = symbol === EVERY_SYMBOL ? this.#recipients : this.#routes[symbol];
    if (!recipients) {
      this.#lose(this.#recipients, file, `a message is for symbol ${symbol >>> 0}, which the ring does not name`);
      return;
    }
    for (let i = 0; i < recipients.length; i++) {
      const refusal = recipients[i].take(reader);
      if (refusal)
        this.#lose(
          [recipients[i]],
          file,
          `a message for ${file.names[symbol] ?? "the pipeline"} is refused: ${refusal}`,
        );
    }
  }

  #lose(recipients: readonly Recipient[], file: RingFile, reason: string): void {
    const { path, warn } = this.#options;
    for (const recipient of recipients) recipient.lose();
    file.requestSnapshots();
    const now = performance.now();
    if (now < this.#warnAt) {
      this.#unwarned++;
      return;
    }
    const others = this.#unwarned > 0 ? `; ${this.#unwarned} more losses went unreported` : "";
    warn(`the ring ${path} has a gap, since ${reason}${others}`);
    this.#warnAt = now + WARN_EVERY_MILLIS;
    this.#unwarned = 0;
  }
}
