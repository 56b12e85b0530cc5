import { located } from "../../../data/place.ts";
import { endOfLine, wholeLines } from "../lines.ts";
import { absentSymbol, OTHER, SymbolFinder } from "./finder.ts";

const SPACE = 0x20;

/** Lets one symbol's messages through. The others become blank lines, so that lines keep their numbers. */
export class SymbolSieve {
  readonly #symbol: string;
  readonly #finder: SymbolFinder;
  #hasSifted = false;
  #hasFound = false;

  constructor(symbol: string) {
    this.#symbol = symbol;
    this.#finder = new SymbolFinder([symbol]);
  }

  async *sift(chunks: AsyncIterable<Buffer>): AsyncGenerator<Buffer, void> {
    let line = 1;
    this.#hasSifted = true;
    for await (const piece of wholeLines(chunks, () => line)) {
      const bytes = Buffer.from(piece);
      try {
        for (let start = 0, end = 0; start < bytes.length; start = end + 1, line++) {
          end = endOfLine(bytes, start);
          const found = this.#finder.find(bytes, start, end);
          if (found === OTHER) bytes.fill(SPACE, start, end);
          this.#hasFound ||= found >= 0;
        }
      } catch (error) {
        throw located(error, `line ${line}`);
      }
      yield bytes;
    }
  }

  finish(): void {
    if (this.#hasSifted && !this.#hasFound) throw absentSymbol(this.#symbol);
  }
}
