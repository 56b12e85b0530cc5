// Scalar control flow for a stream's routines.
import { Emitter, type Term } from "../emitter.ts";
import type { Address, Pointer, Routine, Step, Value } from "../ir.ts";
import { cast } from "../math.ts";
import type { Placement } from "../storage.ts";

export type Steps = readonly Step<Placement>[];

/** One number in a stream's memory. */
export type Word = Placement;

/** Over words, and numbers that stand for themselves. A comparison is 0 or 1. */
export type WordFormula = Word | number | ((scope: Scope) => Value);

interface Scope {
  readonly code: Emitter;
  read(word: Word): Value;
}

const valueIn = (scope: Scope, formula: WordFormula): Term =>
  typeof formula === "number" ? formula : typeof formula === "function" ? formula(scope) : scope.read(formula);

const integerIn = (scope: Scope, formula: WordFormula): Value => {
  const value = valueIn(scope, formula);
  return typeof value === "number" ? scope.code.literal("int32", value) : cast(scope.code, value, "int32");
};

const operator =
  (fn: "add" | "sub" | "min" | "max" | "mul" | "and" | "or" | "xor" | "shr" | "lt" | "le") =>
  (...operands: WordFormula[]): WordFormula =>
  (scope) =>
    operands.map((operand) => integerIn(scope, operand)).reduce((a, b) => scope.code.apply(fn, a, b));

export const [plus, minus, least, most] = [operator("add"), operator("sub"), operator("min"), operator("max")];
export const [both, either, below, atMost] = [operator("and"), operator("or"), operator("lt"), operator("le")];

export const [product, flipped, shifted] = [operator("mul"), operator("xor"), operator("shr")];

/** Also of a float, and then false for NaN. */
export const isZero =
  (formula: WordFormula): WordFormula =>
  (scope) =>
    scope.code.apply("eq", valueIn(scope, formula), 0);
export const nonzero = (formula: WordFormula): WordFormula => isZero(isZero(formula));

export const choose =
  (condition: WordFormula, whenTrue: WordFormula, whenFalse: WordFormula): WordFormula =>
  (scope) =>
    scope.code.apply(
      "select",
      cast(scope.code, integerIn(scope, condition), "bool"),
      integerIn(scope, whenTrue),
      integerIn(scope, whenFalse),
    );

/** Updates words all at once: each formula sees the old values. */
export function assign(...updates: (readonly [Word, WordFormula])[]): Steps {
  const args: Placement[] = [];
  const pointers: Pointer[] = [];
  const addressOf = ({ buffer, offset, cursors }: Word): Address => {
    const isIt = (arg: Placement): boolean => arg.buffer === buffer && arg.cursors === cursors;
    if (!args.some(isIt)) {
      args.push({ buffer, offset: 0, steps: [], repeats: [], cursors });
      pointers.push({ dtype: buffer.dtype, written: true });
    }
    return { pointer: args.findIndex(isIt), offset, terms: [] };
  };
  const code = new Emitter(1, pointers);
  const scope = { code, read: (word: Word): Value => code.load(addressOf(word), false) };
  const values = updates.map(([, formula]) => integerIn(scope, formula));
  for (const [i, [word]] of updates.entries()) code.store(addressOf(word), values[i]);
  return updates.length > 0 ? [{ kind: "call", kernel: code.finish(), args, cycles: 0 }] : [];
}

export const invoke = (routine: Routine<Placement> | undefined): Steps =>
  routine?.steps.length ? [{ kind: "invoke", routine }] : [];

/** A stream's bookkeeping, as generated code, so that every language that calls a model gets the same behaviour. */
export class Control {
  readonly buffer = { dtype: "int32" as const, size: 0, depth: 0 };
  /** A loop reads its count once, on entry, so all can share one word. */
  private readonly count = this.word();

  word(): Word {
    return { buffer: this.buffer, offset: this.buffer.size++, steps: [], repeats: [] };
  }

  /** The element of a new array that `index` says. */
  element(length: number, index: Word): Word {
    const first = this.word();
    this.buffer.size += length - 1;
    return { ...first, cursors: [[index, 1]] };
  }

  while(condition: WordFormula, ...body: Steps[]): Steps {
    const word = this.word();
    const test = assign([word, condition]);
    return [...test, { kind: "while", condition: word, body: [...body.flat(), ...test] }];
  }

  /** With a comparison for its count, this is a condition. */
  times(count: WordFormula, ...body: Steps[]): Steps {
    return body.flat().length > 0
      ? [...assign([this.count, count]), { kind: "times", count: this.count, body: body.flat() }]
      : [];
  }
}

/** `word + 1`, or 0 in place of `length`. */
export const nextAround = (word: Word, length: number): WordFormula =>
  choose(atMost(length - 1, word), 0, plus(word, 1));

/** A sum that is below twice `length`, modulo that. */
export const around = (sum: WordFormula, length: number): WordFormula =>
  choose(below(sum, length), sum, minus(sum, length));

/** A word that moves a pointer, with the greatest value that it can rightly have. */
export type Limit = readonly [Word, number];

/** Users can reach a stream's memory through their arrays' buffer. Whatever they write there must not move a pointer out of it. */
export const confine = (limits: readonly Limit[]): Steps =>
  assign(...limits.map(([word, limit]): [Word, WordFormula] => [word, most(0, least(word, limit))]));
