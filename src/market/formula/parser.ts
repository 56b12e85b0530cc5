// Reads a formula straight into the graph. A function's definition asks for its arguments, so it decides how each is read.
import { parseDuration } from "../../base/duration.ts";
import { PretickError } from "../../base/errors.ts";
import type { Node } from "../../graph/node.ts";
import type { FormulaCall, FormulaFunctions } from "./call.ts";
import { type BinaryOperator, not, OPERATORS } from "./elementwise.ts";
import { FEED, type FeatureGraph, type Window } from "./graph.ts";

const MAX_NESTING = 200;
const MAX_COUNT = 5000;
const MAX_WINDOW_ROWS = 1 << 22;
const MAX_DAYS = 10_000;
const NANOS_PER_DAY = 86_400e9;

const NAME = /[A-Za-z_$][\w$]*/y;
const NUMBER = /(\d+\.?\d*|\.\d+)(e[+-]?\d+)?/iy;
const QUOTED = /"[^"]*"|'[^']*'/y;

/** All that a formula can name. */
export interface Vocabulary {
  readonly graph: FeatureGraph;
  readonly instruments: readonly string[];
  readonly functions: FormulaFunctions;
  /** The names that were defined before it. */
  readonly names: readonly string[];
  /** What one of those means on an instrument. */
  resolve(name: string, instrument: number, nesting: number): Node | undefined;
}

/** A mistake, with the formula and a mark under its place. */
export class FormulaError extends PretickError {
  constructor(reason: string, text: string, at: number) {
    super(`${reason}\n  ${text}\n  ${" ".repeat(at)}^`);
  }
}

/** The number of single letters to add, drop or change. */
function editDistance(a: string, b: string): number {
  let row = Array.from({ length: b.length + 1 }, (_, j) => j);
  for (let i = 0; i < a.length; i++) {
    const next = [i + 1];
    for (let j = 0; j < b.length; j++) next.push(Math.min(next[j] + 1, row[j + 1] + 1, row[j] + Number(a[i] !== b[j])));
    row = next;
  }
  return row[b.length];
}

function suggestion(name: string, known: readonly string[]): string {
  const plain = (text: string): string => text.toLowerCase().replaceAll("_", "");
  const distances = known.map((other) => editDistance(plain(name), plain(other)));
  const least = Math.min(...distances);
  return least <= 2 ? `; did you mean ${known[distances.indexOf(least)]}?` : `, only ${known.join(", ")}`;
}

export class Parser {
  readonly #vocabulary: Vocabulary;
  readonly #text: string;
  #at: number;
  #instrument: number;
  #nesting: number;
  /** Where it first reads the future. */
  #futureAt: number | undefined;

  constructor(vocabulary: Vocabulary, text: string, start: number, instrument: number, nesting: number) {
    this.#vocabulary = vocabulary;
    this.#text = text;
    this.#at = start;
    this.#instrument = instrument;
    this.#nesting = nesting;
  }

  parse(mayReadFuture: boolean): Node {
    const node = this.#formula();
    const next = this.#peek();
    if (next === ")") this.#fail("its brackets do not match");
    if (next === "=") this.#fail("write == to compare, or NAME = at the start to give a name");
    if (next !== "") this.#fail("expected an operator, or the end of the formula");
    if (!mayReadFuture && this.#futureAt !== undefined)
      this.#fail("this reads the future, which only a label may do", this.#futureAt);
    return node;
  }

  #formula(): Node {
    return this.#chain(OPERATORS.or, () => this.#chain(OPERATORS.and, () => this.#negation()));
  }

  #negation(): Node {
    if (this.#take("not") || this.#take("!"))
      return not(
        this.#vocabulary.graph.ops,
        this.#nested(() => this.#negation()),
      );
    const sum = (): Node => this.#chain(OPERATORS.sum, () => this.#chain(OPERATORS.product, () => this.#signed()));
    const left = sum();
    const compare = this.#operator(OPERATORS.comparison);
    if (!compare) return left;
    const right = sum();
    const at = this.#skipSpaces();
    if (this.#operator(OPERATORS.comparison)) this.#fail("comparisons do not chain: join them with and", at);
    return compare(this.#vocabulary.graph.ops, left, right);
  }

  #signed(): Node {
    const { ops } = this.#vocabulary.graph;
    const operand = (): Node => this.#nested(() => this.#signed());
    if (this.#take("-")) return ops.apply("neg", operand());
    if (this.#take("+")) return operand();
    const base = this.#nested(() => this.#primary());
    return this.#operator(OPERATORS.power)?.(ops, base, operand()) ?? base;
  }

  #chain(operators: Readonly<Record<string, BinaryOperator>>, operand: () => Node): Node {
    let node = operand();
    for (let next = this.#operator(operators); next; next = this.#operator(operators))
      node = next(this.#vocabulary.graph.ops, node, operand());
    return node;
  }

  #primary(): Node {
    const { graph } = this.#vocabulary;
    const start = this.#skipSpaces();
    if (this.#take("(")) {
      const node = this.#formula();
      this.#close(start);
      return node;
    }
    const number = this.#match(NUMBER);
    if (number !== undefined) {
      if (this.#match(NAME)) this.#fail("expected a number; a time can only be a window", start);
      return graph.real(Number(number));
    }
    const name = this.#match(NAME) ?? this.#fail("expected a number, a name or a bracket");
    const node = this.#text[this.#at] === "." ? this.#onInstrument(name, start) : this.#named(name, start);
    if (graph.factsOf(node).future) this.#futureAt ??= start;
    return node;
  }

  #onInstrument(name: string, start: number): Node {
    const { instruments } = this.#vocabulary;
    const outer = this.#instrument;
    this.#instrument = instruments.indexOf(name);
    if (this.#instrument < 0) {
      const known = instruments[0] ? suggestion(name, instruments) : ": list it under instruments";
      this.#fail(`there is no instrument ${name}${known}`, start);
    }
    this.#at++;
    const node = this.#nested(() => this.#primary());
    this.#instrument = outer;
    return node;
  }

  #named(name: string, start: number): Node {
    const { functions, names, resolve } = this.#vocabulary;
    const open = this.#skipSpaces();
    const bracketed = this.#take("(");
    const value = bracketed ? undefined : resolve(name, this.#instrument, this.#nesting);
    if (value) return value;
    if (!Object.hasOwn(functions, name)) {
      if (names.includes(name)) this.#fail(`${name} is a name, which takes no arguments`, start);
      this.#fail(
        `there is no such feature as ${name}${suggestion(name, [...names, ...Object.keys(functions)])}`,
        start,
      );
    }
    const node = functions[name](this.#call(bracketed, start));
    if (!bracketed) return node;
    if (this.#take(",") || (this.#text.slice(open + 1, this.#at).trim() === "" && this.#peek() !== ")")) {
      const at = this.#skipSpaces();
      this.#fail(`${name} has no use for ${this.#rawArgument() || "this comma"}`, at);
    }
    this.#close(open);
    return node;
  }

  #call(bracketed: boolean, nameAt: number): FormulaCall {
    const { graph } = this.#vocabulary;
    const instrument = this.#instrument;
    let count = 0;
    let start = nameAt;
    const hasArgument = (): boolean => bracketed && (count === 0 ? this.#peek() !== ")" : this.#peek() === ",");
    const refuse = (reason: string): never => this.#fail(reason, start);
    const begin = (expected: string): void => {
      if (bracketed && this.#peek() === "") this.#fail("its brackets do not match");
      if (!hasArgument()) this.#fail(`expected ${count > 0 ? "a comma, and " : ""}${expected}`);
      if (count++ > 0) this.#take(",");
      start = this.#skipSpaces();
    };
    const literal = <T>(expected: string, read: (text: string) => T | undefined): T => {
      begin(expected);
      const text = this.#rawArgument();
      return (text ? read(text) : undefined) ?? refuse(`expected ${expected}${text && `, not ${text}`}`);
    };
    const whole = (text: string, most: number): number | undefined =>
      Number.isInteger(Number(text)) && Number(text) >= 1 && Number(text) <= most ? Number(text) : undefined;
    const duration = (text: string): number | undefined => {
      const nanos = parseDuration(text) || undefined;
      return nanos && nanos > MAX_DAYS * NANOS_PER_DAY ? refuse(`a time may be at most ${MAX_DAYS} days`) : nanos;
    };
    const formula = (): Node => {
      begin("a formula");
      return this.#formula();
    };
    return {
      graph,
      ops: graph.ops,
      instrument,
      hasArgument,
      refuse,
      formula,
      series() {
        const node = formula();
        const { future, domain } = graph.factsOf(node);
        if (future) refuse("the future has no history: put future() around the whole of this function");
        // State needs a source, to tell it when to start again.
        return domain.sources.length > 0
          ? node
          : graph.ops.add(node, graph.read(graph.source(instrument, FEED), "valid"));
      },
      window: () =>
        literal(`a window: from 1 to ${MAX_WINDOW_ROWS} rows, or a time such as 100ms`, (text): Window | undefined => {
          const [rows, nanos] = [whole(text, MAX_WINDOW_ROWS), duration(text)];
          return rows ? { rows } : nanos ? { nanos } : undefined;
        }),
      duration: () => literal("a time above 0, such as 100ms", duration),
      count: () => literal(`a whole number from 1 to ${MAX_COUNT}`, (text) => whole(text, MAX_COUNT)),
      number: () => literal("a number", (text) => (Number.isFinite(Number(text)) ? Number(text) : undefined)),
      text: () => literal("a name", (text) => text),
    };
  }

  /** The text in quotes, or up to the next comma outside brackets. */
  #rawArgument(): string {
    const quoted = this.#match(QUOTED);
    if (quoted !== undefined) return quoted.slice(1, -1);
    const start = this.#at;
    for (let open = 0; this.#at < this.#text.length; this.#at++) {
      const char = this.#text[this.#at];
      if (open === 0 && (char === "," || char === ")")) break;
      open += Number(char === "(") - Number(char === ")");
    }
    return this.#text.slice(start, this.#at).trim();
  }

  #nested(read: () => Node): Node {
    if (++this.#nesting > MAX_NESTING) this.#fail(`it is nested more than ${MAX_NESTING} deep`);
    const node = read();
    this.#nesting--;
    return node;
  }

  #close(open: number): void {
    if (this.#peek() === "") this.#fail("its brackets do not match: this one is never closed", open);
    if (!this.#take(")")) this.#fail("expected an operator, or a closing bracket");
  }

  #operator(operators: Readonly<Record<string, BinaryOperator>>): BinaryOperator | undefined {
    const spelling = Object.keys(operators).find((token) => this.#take(token));
    return spelling === undefined ? undefined : operators[spelling];
  }

  /** A word is taken only whole. */
  #take(token: string): boolean {
    const end = this.#skipSpaces() + token.length;
    const partOfName = /\w\w/.test(this.#text.slice(end - 1, end + 1));
    if (!this.#text.startsWith(token, this.#at) || partOfName) return false;
    this.#at = end;
    return true;
  }

  #match(pattern: RegExp): string | undefined {
    pattern.lastIndex = this.#at;
    const found = pattern.exec(this.#text)?.[0];
    this.#at += found?.length ?? 0;
    return found;
  }

  #peek(): string {
    return this.#text.charAt(this.#skipSpaces());
  }

  #skipSpaces(): number {
    while (/\s/.test(this.#text.charAt(this.#at))) this.#at++;
    return this.#at;
  }

  #fail(reason: string, at = this.#at): never {
    throw new FormulaError(reason, this.#text, at);
  }
}
