// A stream's messages differ only in their numbers. A layout compares the other bytes eight at a time, and reads the
// numbers four digits at a time. It reads only what is plain, and leaves all else, and every fault, to the full parser.
import { POWERS_OF_TEN } from "../scanner.ts";

/** What a layout fills in. */
export interface MessageValues {
  readonly fields: Float64Array;
  /** Pairs of a price and a size. */
  levels: Float64Array;
  bidsStart: number;
  bidsEnd: number;
  asksStart: number;
  asksEnd: number;
  buyerIsMaker: boolean;
}

/** What a part that varies holds, where that is not a number: a number's is its place in `fields`. */
export const PART = { bids: -1, asks: -2, maker: -3, end: -4 } as const;

/** A part of a message that varies. */
export interface Part {
  readonly start: number;
  readonly end: number;
  readonly holds: number;
}

/** A layout may look at this many bytes after the message, of which the first must be no digit. */
export const SLACK_BYTES = 8;

const STEP_WORDS = 6;
const MISMATCH = -1;
const DOT = 0x2e;
const THREE_BYTES = 0xffffff;
/** Text as the little-endian word that holds it. */
const wordOf = (text: string): number => Buffer.from(text.padEnd(4, "\0")).readInt32LE();
const [TRUE, FALS, E] = ["true", "fals", "e"].map(wordOf);
const [EMPTY_LIST, FIRST_LEVEL, WITHIN_LEVEL, NEXT_LEVEL, LAST_LEVEL, QUOTE] = [
  "[]",
  '[["',
  '","',
  '"],[',
  '"]]',
  '"',
].map(wordOf);

const SLAB_BYTES = 1 << 14;

/** Layouts lie side by side in shared arrays. With hundreds of symbols, each array of its own would be a cache miss. */
class Slab {
  static #last = new Slab(0);
  readonly halves: Int32Array;
  readonly words: Float64Array;
  #used = 0;

  constructor(bytes: number) {
    this.words = new Float64Array(bytes / 8);
    this.halves = new Int32Array(this.words.buffer);
  }

  /** A slab, and where that many of its words are free. */
  static take(words: number): readonly [Slab, number] {
    if (Slab.#last.#used + words > Slab.#last.words.length) Slab.#last = new Slab(Math.max(SLAB_BYTES, 8 * words));
    const slab = Slab.#last;
    slab.#used += words;
    return [slab, slab.#used - words];
  }
}

export class MessageLayout {
  /**
   * For each run of constant bytes: its length, a mask and a value for each half of its last, incomplete word, and
   * what the part after it holds.
   */
  readonly #steps: Int32Array;
  /** The runs' whole words. JavaScript's quickest 64-bit comparison is that of floats. */
  readonly #words: Float64Array;
  readonly #firstStep: number;
  readonly #firstWord: number;

  /** From a message and its parts that vary, in order. */
  constructor(bytes: Uint8Array, start: number, end: number, parts: readonly Part[]) {
    const steps: number[] = [];
    const words: number[] = [];
    let at = start;
    for (const part of [...parts, { start: end, end, holds: PART.end }]) {
      const length = part.start - at;
      const whole = length & ~7;
      const run = Buffer.concat([bytes.subarray(at, part.start)], whole + 8);
      const mask = Buffer.alloc(8).fill(0xff, 0, length - whole);
      for (let word = 0; word < whole; word += 8) words.push(run.readDoubleLE(word));
      steps.push(length, mask.readInt32LE(0), run.readInt32LE(whole), mask.readInt32LE(4), run.readInt32LE(whole + 4));
      steps.push(part.holds);
      at = part.end;
    }
    const [slab, first] = Slab.take(steps.length / 2 + words.length);
    this.#steps = slab.halves;
    this.#words = slab.words;
    this.#firstStep = 2 * first;
    this.#firstWord = first + steps.length / 2;
    slab.halves.set(steps, this.#firstStep);
    slab.words.set(words, this.#firstWord);
  }

  /** Returns whether the message has this layout. If not, `values` may hold anything. */
  read(view: DataView, at: number, end: number, values: MessageValues): boolean {
    const steps = this.#steps;
    const words = this.#words;
    const { fields } = values;
    let word = this.#firstWord;
    let levelCount = 0;
    for (let step = this.#firstStep; ; step += STEP_WORDS) {
      const runEnd = (at + steps[step]) | 0;
      if (runEnd > end) return false;
      for (; ((at + 8) | 0) <= runEnd; at = (at + 8) | 0) if (view.getFloat64(at, true) !== words[word++]) return false;
      if ((view.getInt32(at, true) & steps[step + 1]) !== steps[step + 2]) return false;
      if ((view.getInt32((at + 4) | 0, true) & steps[step + 3]) !== steps[step + 4]) return false;
      const holds = steps[step + 5];
      if (holds >= 0) {
        at = readNumber(view, runEnd, fields, holds);
      } else if (holds === PART.end) {
        return runEnd === end;
      } else if (holds === PART.maker) {
        at = readMaker(view, runEnd, values);
      } else {
        at = readSide(view, runEnd, end, values, levelCount, holds === PART.bids);
        levelCount = holds === PART.bids ? values.bidsEnd : values.asksEnd;
      }
      if (at < 0) return false;
    }
  }
}

function readMaker(view: DataView, at: number, values: MessageValues): number {
  const word = view.getInt32(at, true);
  values.buyerIsMaker = word === TRUE;
  if (word === TRUE) return at + 4;
  return word === FALS && view.getUint8(at + 4) === E ? at + 5 : MISMATCH;
}

function readSide(
  view: DataView,
  at: number,
  end: number,
  values: MessageValues,
  start: number,
  isBids: boolean,
): number {
  const { levels } = values;
  let count = start;
  let word = view.getInt32(at, true);
  if ((word & 0xffff) === EMPTY_LIST) {
    at += 2;
  } else {
    if ((word & THREE_BYTES) !== FIRST_LEVEL) return MISMATCH;
    for (at += 3; ; at += 5) {
      if (at >= end || count === levels.length) return MISMATCH;
      at = readNumber(view, at, levels, count++);
      if (at < 0 || (view.getInt32(at, true) & THREE_BYTES) !== WITHIN_LEVEL) return MISMATCH;
      at = readNumber(view, at + 3, levels, count++);
      if (at < 0) return MISMATCH;
      word = view.getInt32(at, true);
      if (word !== NEXT_LEVEL || view.getUint8(at + 4) !== QUOTE) break;
    }
    if ((word & THREE_BYTES) !== LAST_LEVEL) return MISMATCH;
    at += 3;
  }
  if (isBids) {
    values.bidsStart = start;
    values.bidsEnd = count;
  } else {
    values.asksStart = start;
    values.asksEnd = count;
  }
  return at;
}

/** Returns where the number ends. Whole digits divided by an exact power of ten round just as `Number` does. */
function readNumber(view: DataView, start: number, target: Float64Array, index: number): number {
  let at = start;
  let digits = 0;
  let decimalsStart = 0;
  for (;;) {
    const word = view.getInt32(at, true) ^ 0x30303030;
    // A byte was a digit if it is now below 10. A carry spoils only the bytes after one that was not.
    const others = ((word + 0x76767676) | 0 | word) & 0x80808080;
    if (others === 0) {
      digits = digits * 10_000 + valueOfDigits(word);
      at = (at + 4) | 0;
      continue;
    }
    const bits = 24 - Math.clz32(others & (0 - others));
    if (bits > 0) digits = digits * POWERS_OF_TEN[bits >> 3] + valueOfDigits(word << (32 - bits));
    at = (at + (bits >> 3)) | 0;
    if (((word >> bits) & 0xff) !== (DOT ^ 0x30) || decimalsStart > 0) break;
    at = (at + 1) | 0;
    decimalsStart = at;
  }
  const decimals = decimalsStart > 0 ? at - decimalsStart : 0;
  if (at === start || digits > Number.MAX_SAFE_INTEGER || decimals > 22) return MISMATCH;
  target[index] = digits / POWERS_OF_TEN[decimals];
  return at;
}

/** Of four digits, one to a byte, with the first in the lowest. */
function valueOfDigits(word: number): number {
  const pairs = (Math.imul(word, 2561) >> 8) & 0x00ff00ff;
  return Math.imul(pairs, 6553601) >> 16;
}
