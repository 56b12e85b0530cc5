export interface Limits {
  readonly requestBytes: number;
  /** A request that would wait longer for its turn is refused. */
  readonly waitMillis: number;
  readonly sequences: number;
  readonly sequenceIdleMillis: number;
}

export const MEBIBYTE = 2 ** 20;

/** Node's timers fire at once if they are set for longer. */
export const LONGEST_TIMER_MILLIS = 2 ** 31 - 1;

export const DEFAULT_LIMITS: Limits = {
  requestBytes: 16 * MEBIBYTE,
  waitMillis: 250,
  sequences: 10_000,
  sequenceIdleMillis: 600_000,
};
