import { AnswerDigest, type DigestedAnswer, type DigestedStretch } from "./digest.ts";

export interface DifferingStretch {
  /** Its first tick, and the one after its last. */
  readonly from: number;
  readonly until: number;
  /** When the first and the last were received, by the recording. */
  readonly times?: readonly [string, string];
  readonly reason: string;
}

const timeOf = (seconds: number, nanos: number): string => new Date(1e3 * seconds + nanos / 1e6).toISOString();

/** Compares one symbol's replayed answers with the stretches that the node digested. */
export class StretchCheck {
  equal = 0;
  differing = 0;
  replayed = 0;
  /** Without it, ticks are only counted. */
  compares = true;
  firstDifference: DifferingStretch | undefined;
  /** Replayed ticks that lie between two stretches, or before the first. */
  skipped = 0;
  readonly #stretches: readonly DigestedStretch[];
  #next = 0;
  #digest: AnswerDigest | undefined;
  #startedAt = "";
  #changedRelease = false;

  constructor(stretches: readonly DigestedStretch[]) {
    this.#stretches = stretches.toSorted((a, b) => a[1] - b[1]);
  }

  /** The tick after the last that the record has. */
  get recorded(): number {
    return this.#stretches.at(-1)?.[2] ?? 0;
  }

  get stretchesLeft(): number {
    return this.#stretches.length - this.#next;
  }

  add(answer: DigestedAnswer, release: string | undefined): void {
    const { sequence, seconds, nanos } = answer;
    const stretch = this.#stretches.at(this.#next);
    this.replayed = sequence + 1;
    if (!stretch || !this.compares) return;
    const [, from, until, text] = stretch;
    if (sequence < from) {
      this.skipped++;
      return;
    }
    if (!this.#digest) {
      this.#digest = new AnswerDigest(sequence, release);
      this.#startedAt = timeOf(seconds, nanos);
      this.#changedRelease = false;
    }
    this.#digest.add(answer);
    this.#changedRelease ||= release !== this.#digest.release;
    if (this.replayed < until) return;
    const found = this.#digest.text;
    if (found === text && this.#digest.from === from && !this.#changedRelease) this.equal += until - from;
    else {
      const reason = this.#changedRelease
        ? "the replay changes its release there, and the node did not"
        : `the record has the digest ${text}, and the replay gives ${found}`;
      this.differing += until - from;
      this.firstDifference ??= { from, until, times: [this.#startedAt, timeOf(seconds, nanos)], reason };
    }
    this.#digest = undefined;
    this.#next++;
  }

  /** Says that the stretches which are left should have come too. */
  failRest(reason: string): void {
    for (const [, from, until] of this.#stretches.slice(this.#next)) {
      this.differing += until - from;
      this.firstDifference ??= { from, until, reason };
    }
    this.#next = this.#stretches.length;
  }
}
