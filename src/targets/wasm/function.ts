import {
  type Code,
  type DefinedFunction,
  list,
  signed,
  sized,
  TYPE_CODES,
  unsigned,
  type ValueType,
} from "./encoding.ts";
import { op } from "./opcodes.ts";

const NO_RESULT = 0x40;

export const i32 = (value: number): Code => [op("i32.const"), signed(BigInt(value | 0))];
export const get = (local: number): Code => [op("local.get"), unsigned(local)];
export const set = (local: number, value: Code): Code => [op("local.set", value), unsigned(local)];
export const call = (callee: number, ...args: Code[]): Code => [op("call", ...args), unsigned(callee)];

/** A load or store at `offset` bytes past its first operand. It promises no alignment, which costs nothing. */
export const access = (name: string, offset: number, ...operands: Code[]): Code => [
  op(name, ...operands),
  0,
  unsigned(offset),
];

export const when = (condition: Code, body: Code): Code => [op("if", condition), NO_RESULT, body, op("end")];

export const branch = (condition: Code, then: Code, otherwise: Code): Code =>
  when(condition, [then, op("else"), otherwise]);

/** Runs `body` for as long as `condition`, which may begin with statements, leaves a value other than 0. */
export function repeatWhile(condition: Code, body: Code): Code {
  return [op("loop"), NO_RESULT, when(condition, [body, op("br"), 1]), op("end")];
}

/** The ranges may overlap. Both lie in the module's one memory. */
export const copyBytes = (to: Code, from: Code, bytes: Code): Code => [op("memory.copy", to, from, bytes), 0, 0];

export const emptyLoop: Code = [op("loop"), NO_RESULT, op("end")];

/** Unlike `select`, evaluates only the side that it takes. */
export function either(type: ValueType, condition: Code, then: Code, otherwise: Code): Code {
  return [op("if", condition), TYPE_CODES[type], then, op("else"), otherwise, op("end")];
}

/** `base + Σ index · step`, in 32 bits. */
export function stepped(base: Code, moves: readonly (readonly [index: Code, step: number])[]): Code {
  return moves.reduce((sum, [index, step]) => op("i32.add", sum, op("i32.mul", index, i32(step))), base);
}

/** The locals of a function whose parameters are all addresses. */
export class Locals {
  private readonly parameters: readonly ValueType[];
  private readonly locals: ValueType[] = [];

  constructor(addresses: number) {
    this.parameters = Array(addresses).fill("i32");
  }

  declare(type: ValueType): number {
    return this.parameters.length + this.locals.push(type) - 1;
  }

  /** Runs `body` a positive number of times, or as often as some code says. */
  repeat(count: number | { readonly atRunTime: Code }, body: Code): Code {
    const left = this.declare("i32");
    const again = [set(left, op("i32.sub", get(left), i32(1))), op("br_if", get(left)), 0];
    const loop = [op("loop"), NO_RESULT, body, again, op("end")];
    if (typeof count === "number") return count > 0 ? [set(left, i32(count)), loop] : [];
    return [set(left, count.atRunTime), when(op("i32.gt_s", get(left), i32(0)), loop)];
  }

  finish(code: Code, results: readonly ValueType[] = []): DefinedFunction {
    const locals = list(this.locals.map((type) => [1, TYPE_CODES[type]]));
    return { parameters: this.parameters, results, body: sized([locals, code, op("end")]) };
  }
}
