/** Some tokenizers spell a token by what precedes it, as with the space before a word. */
const CONTEXT_TOKENS = 4;
const REPLACEMENT = "\uFFFD";

/** Turns tokens into text as they come. It holds back half a character, and what may be the start of a stop string. */
export class Transcript {
  /** All that has been released. */
  text = "";
  stopped = false;
  readonly #decode: (tokens: readonly number[]) => string;
  readonly #stops: readonly string[];
  /** Tokens that are spelt already, and then those that wait for the rest of a character. */
  #spelt: number[];
  #waiting: number[] = [];
  #held = "";

  constructor(decode: (tokens: readonly number[]) => string, prompt: readonly number[], stops: readonly string[]) {
    this.#decode = decode;
    this.#stops = stops;
    this.#spelt = prompt.slice(-CONTEXT_TOKENS);
  }

  /** Returns the text that this token releases. */
  push(token: number): string {
    this.#waiting.push(token);
    const added = this.#added();
    if (added.endsWith(REPLACEMENT)) return "";
    if (added !== "") this.#spelt = this.#waiting;
    this.#waiting = [];
    return this.#release(added, false);
  }

  /** Returns what was held back. */
  finish(): string {
    return this.stopped ? "" : this.#release(this.#added(), true);
  }

  #added(): string {
    return this.#decode([...this.#spelt, ...this.#waiting]).slice(this.#decode(this.#spelt).length);
  }

  #release(added: string, all: boolean): string {
    const held = this.#held + added;
    const found = this.#stops.map((stop) => held.indexOf(stop)).filter((at) => at >= 0);
    this.stopped = found.length > 0;
    let end = this.stopped ? Math.min(...found) : all ? held.length : 0;
    const mayStop = (rest: string): boolean => this.#stops.some((stop) => stop.startsWith(rest));
    while (!this.stopped && end < held.length && !mayStop(held.slice(end))) end++;
    this.#held = held.slice(end);
    this.text += held.slice(0, end);
    return held.slice(0, end);
  }
}
