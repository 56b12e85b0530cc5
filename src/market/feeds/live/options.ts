export interface LiveOptions {
  /** Ends the feed. */
  readonly signal?: AbortSignal;
  /** Hears of each failure that the feed goes on to retry. By default it is a process warning. */
  readonly onError?: (error: Error) => void;
  /** The first pause before trying again. It doubles while the failures go on. */
  readonly retryMs?: number;
  /** A connection or a request that is silent for this long, though it was asked to answer, is taken for dead. */
  readonly silenceMs?: number;
  /** How many threads or processes call the exchange like this one, and so share its limits. */
  readonly threads?: number;
}

/** What feeds must agree on to share connections. */
export type LiveTiming = Required<Pick<LiveOptions, "retryMs" | "silenceMs" | "threads">>;

export const timingOf = ({ retryMs = 1000, silenceMs = 10_000, threads = 1 }: LiveOptions): LiveTiming => ({
  retryMs,
  silenceMs,
  threads,
});
