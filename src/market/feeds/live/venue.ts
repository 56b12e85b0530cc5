// What differs between exchanges, for the connections that they all share.
import type { SymbolChannel } from "./channel.ts";

export interface StreamEndpoint {
  readonly url: string;
  /** The subscriptions that the address does not hold. */
  readonly requests: readonly string[];
}

/** What a message says, if it does not start as those of a stream do. */
export type Meaning =
  /** Without a symbol, it is that of the connection's only one. */
  | { readonly kind: "data"; readonly symbol: string | undefined }
  | { readonly kind: "refused"; readonly symbol: string; readonly reason: string }
  | { readonly kind: "error"; readonly reason: string }
  | { readonly kind: "shutdown" | "other" };

export interface ConnectionRules {
  /** The server answers it, so a quiet connection can be told from a dead one. */
  readonly probe: string;
  /** How often the server wants the probe on a busy connection too. */
  readonly heartbeatMs?: number;
  /** The least time between two subscriptions on a connection. */
  readonly requestGapMs: number;
}

/** What a venue may use to mend a book. */
export interface SyncContext {
  /** Aborts when the connection ends. */
  readonly closed: AbortSignal;
  send(request: string): void;
  /** Gives a snapshot to the readers that need one. */
  deliver(channel: SymbolChannel, snapshot: Buffer): void;
}

export interface LiveVenue extends ConnectionRules {
  readonly name: string;
  /** Whether a subscription brings a snapshot by itself. */
  readonly sendsSnapshots: boolean;
  /** The part of a connection's limit that a symbol takes, from 0 to 1. */
  shareOf(symbol: string): number;
  /** The connections that these symbols need. One symbol's subscriptions on one of them are made together. */
  endpoints(channels: readonly SymbolChannel[]): StreamEndpoint[];
  /** Where the symbol starts in the usual message, or -1. */
  symbolStart(bytes: Uint8Array, start: number, end: number): number;
  interpret(message: Readonly<Record<string, unknown>>): Meaning;
  askForSnapshot(channel: SymbolChannel, context: SyncContext): Promise<void>;
}

/** Splits items, in order, into the fewest runs whose sizes add up to no more than `most`. */
export function packed<Item>(items: readonly Item[], sizeOf: (item: Item) => number, most: number): Item[][] {
  const runs: Item[][] = [];
  let used = Infinity;
  for (const item of items) {
    const size = sizeOf(item);
    if (used + size > most) {
      runs.push([]);
      used = 0;
    }
    runs[runs.length - 1].push(item);
    used += size;
  }
  return runs;
}
