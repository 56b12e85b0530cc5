// Reads recordings that hold the messages of many symbols once, and gives each its own.
import { located } from "../../../data/place.ts";
import { readBytesInPlace } from "../../../data/unpack.ts";
import { refuseColumns } from "../columns.ts";
import type { Exchange, ExchangeRecording } from "../exchanges.ts";
import { endOfLine, wholeLines } from "../lines.ts";
import { absentSymbol, EVERY, SymbolFinder } from "./finder.ts";
import type { GroupMember, Turns } from "./group.ts";

const BYTE_ORDER_MARK = Buffer.from("\ufeff");

export class Router {
  readonly #symbols: readonly string[];
  readonly #members: readonly GroupMember[];
  readonly #finder: SymbolFinder;
  readonly #lines: readonly ExchangeRecording["lines"][];
  readonly #isNamed: Uint8Array;
  #path = "";
  #line = 1;
  /** For each symbol, where its last line lay if that could not be read. Its next line shows whether that is a fault. */
  readonly #faultPlaces = new Map<number, string>();

  constructor(exchange: Exchange, symbols: readonly string[], members: readonly GroupMember[]) {
    this.#symbols = symbols;
    this.#members = members;
    this.#finder = new SymbolFinder(symbols);
    this.#lines = members.map(
      ({ market }, i) => exchange.open(refuseColumns(market), { symbol: symbols[i] }, undefined).lines,
    );
    this.#isNamed = new Uint8Array(members.length);
  }

  async play(paths: readonly string[], turns: Turns): Promise<void> {
    for (const path of paths)
      await this.#playFile(path, turns).catch((error: unknown) => Promise.reject(located(error, path)));
    for (const [index, member] of this.#members.entries()) {
      const { fault } = this.#lines[index];
      if (fault) member.fail(located(fault, this.#placeOf(index)));
      else if (!this.#isNamed[index]) member.fail(absentSymbol(this.#symbols[index]));
    }
  }

  async #playFile(path: string, turns: Turns): Promise<void> {
    this.#path = path;
    this.#line = 1;
    for await (const bytes of wholeLines(readBytesInPlace(path), () => this.#line)) {
      let start = this.#line === 1 && BYTE_ORDER_MARK.equals(bytes.subarray(0, 3)) ? 3 : 0;
      while (start < bytes.length) {
        start = this.#playSome(bytes, start, turns);
        if (turns.isOwed) await turns.take();
      }
    }
  }

  /** Returns where it stopped. */
  #playSome(bytes: Buffer, start: number, turns: Turns): number {
    try {
      do {
        const end = endOfLine(bytes, start);
        const found = this.#finder.find(bytes, start, end);
        if (found >= 0) {
          this.#isNamed[found] = 1;
          this.#give(found, bytes, start, end);
        } else if (found === EVERY) {
          for (let index = 0; index < this.#members.length; index++) this.#give(index, bytes, start, end);
        }
        start = end + 1;
        this.#line++;
      } while (!turns.isDue() && start < bytes.length);
    } catch (error) {
      throw located(error, `line ${this.#line}`);
    }
    return start;
  }

  #give(index: number, bytes: Buffer, start: number, end: number): void {
    const member = this.#members[index];
    if (member.isOver) return;
    const lines = this.#lines[index];
    try {
      if (lines.takeLine(bytes, start, end)) member.onTick();
      if (lines.fault) this.#faultPlaces.set(index, this.#placeOf(index));
      else if (this.#faultPlaces.size > 0) this.#faultPlaces.delete(index);
    } catch (error) {
      member.fail(located(error, this.#placeOf(index)));
    }
  }

  #placeOf(index: number): string {
    return this.#faultPlaces.get(index) ?? `${this.#path}: line ${this.#line}`;
  }
}
