import { invariant } from "../base/errors.ts";
import { range } from "../base/lists.ts";
import type { DType, Scalar } from "../base/tensor.ts";
import { isComparison } from "../graph/elementwise.ts";
import type { Address, Arm, Carried, Expression, Instruction, Kernel, Pointer, Statement, Value } from "./ir.ts";

/** A number stands for a literal of the other operands' type. */
export type Term = Value | number;

interface Block {
  readonly statements: Statement[];
  readonly known: Map<string, Value>;
}

function requireCondition({ dtype, vector }: Value): void {
  invariant(!vector && (dtype === "bool" || dtype === "int32"), "a condition is a scalar bool or int32");
}

function requireSameTypes(a: readonly Value[], b: readonly Value[]): void {
  const alike = ({ dtype, vector }: Value, i: number): boolean => dtype === b[i].dtype && vector === b[i].vector;
  invariant(a.length === b.length && a.every(alike), "values that meet after a branch or a pass have the same types");
}

function threaded(values: readonly Value[], initial: readonly Value[], next: readonly Value[]): Carried[] {
  return values.map((value, i) => ({ value, initial: initial[i], next: next[i] }));
}

/**
 * Writes one kernel. Asking twice for the same value gives the first answer, which is all that register tiling needs:
 * describe each element of a tile by itself, and the loads that they have in common are shared.
 */
export class Emitter {
  readonly lanes: number;
  private readonly pointers: readonly Pointer[];
  private readonly blocks: Block[] = [{ statements: [], known: new Map() }];
  private readonly literals = new Map<Value, Scalar>();
  private nextId = 0;

  constructor(lanes: number, pointers: readonly Pointer[]) {
    this.lanes = lanes;
    this.pointers = pointers;
  }

  finish(): Kernel {
    return { pointers: this.pointers, body: this.blocks[0].statements };
  }

  literal(dtype: DType, value: Scalar): Value {
    const result = this.define(Object.is(value, -0) ? "-0" : `${value}`, dtype, false, { kind: "literal", value });
    this.literals.set(result, value);
    return result;
  }

  /** The value of a literal, or undefined for any other value. */
  literalValue(value: Value): Scalar | undefined {
    return this.literals.get(value);
  }

  load(address: Address, vector: boolean): Value {
    const { dtype, written } = this.pointers[address.pointer];
    const place = `${address.pointer}+${address.offset}+${address.terms.map(([{ id }, step]) => `${id}*${step}`)}`;
    return this.define(written ? `fresh ${this.nextId}` : `load ${place}`, dtype, vector, { kind: "load", address });
  }

  store(address: Address, value: Value, lanes = 1): void {
    this.append({ kind: "store", address, value, lanes });
  }

  /** Copies `count` elements between ranges that may overlap. */
  move(to: Address, from: Address, count: Value): void {
    this.append({ kind: "move", to, from, count });
  }

  prefetch(address: Address): void {
    this.append({ kind: "prefetch", address });
  }

  /** Scalars among vector operands are splatted. */
  apply(instruction: Instruction, ...terms: Term[]): Value {
    const typed = (instruction === "select" ? terms.slice(1) : terms).find((term) => typeof term !== "number");
    const dtype = typed?.dtype ?? "float32";
    const values = terms.map((term) => (typeof term === "number" ? this.literal(dtype, term) : term));
    const vector = values.some((value) => value.vector);
    const args = vector ? values.map((value) => this.splat(value)) : values;
    return this.instruction(instruction, isComparison(instruction) ? "bool" : dtype, vector, args);
  }

  convert(how: "cast" | "bitcast", value: Value, dtype: DType): Value {
    return value.dtype === dtype ? value : this.instruction(how, dtype, value.vector, [value]);
  }

  splat(value: Value): Value {
    return value.vector ? value : this.instruction("splat", value.dtype, true, [value]);
  }

  firstLane(value: Value): Value {
    return this.instruction("firstLane", value.dtype, false, [value]);
  }

  /** `pick` numbers the lanes of `a` from 0 and those of `b` from `lanes`. */
  shuffle(a: Value, b: Value, pick: (lane: number) => number): Value {
    const picks = range(this.lanes).map(pick);
    return this.define(`shuffle ${a.id} ${b.id} ${picks}`, a.dtype, true, { kind: "shuffle", a, b, picks });
  }

  /** Runs `pass` `count` times, threading values through it. A single pass has no loop and no counter. */
  loop(
    count: Term,
    initial: readonly Value[],
    pass: (counter: Value | undefined, carried: readonly Value[]) => readonly Value[],
  ): readonly Value[] {
    if (count === 1) return pass(undefined, initial);
    const counter = this.fresh("int64", false);
    const values = initial.map(({ dtype, vector }) => this.fresh(dtype, vector));
    const [body, next] = this.inBlock(() => pass(counter, values));
    this.append({ kind: "loop", counter, count, carried: threaded(values, initial, next), body });
    return values;
  }

  /** Runs `pass` while `test` gives true, threading values through both. `pass` may use the values of `test`. */
  while(
    initial: readonly Value[],
    test: (carried: readonly Value[]) => Value,
    pass: (carried: readonly Value[]) => readonly Value[],
  ): readonly Value[] {
    const values = initial.map(({ dtype, vector }) => this.fresh(dtype, vector));
    const [head, [condition, [body, next]]] = this.inBlock(
      () => [test(values), this.inBlock(() => pass(values))] as const,
    );
    requireCondition(condition);
    requireSameTypes(values, next);
    this.append({ kind: "while", carried: threaded(values, initial, next), test: head, condition, body });
    return values;
  }

  /** Runs one side, and gives its values. Both sides give values of the same types. */
  branch(condition: Value, whenTrue: () => readonly Value[], whenFalse: () => readonly Value[]): readonly Value[] {
    requireCondition(condition);
    const [first, second] = [whenTrue, whenFalse].map((side): Arm => {
      const [body, results] = this.inBlock(side);
      return { body, results };
    });
    requireSameTypes(first.results, second.results);
    const results = first.results.map(({ dtype, vector }) => this.fresh(dtype, vector));
    this.append({ kind: "branch", condition, results, whenTrue: first, whenFalse: second });
    return results;
  }

  /** The statements that `write` adds, whose values nothing after it can see, and what it returns. */
  private inBlock<T>(write: () => T): [Statement[], T] {
    const statements: Statement[] = [];
    this.blocks.push({ statements, known: new Map() });
    const result = write();
    this.blocks.pop();
    return [statements, result];
  }

  private instruction(instruction: Instruction, dtype: DType, vector: boolean, args: readonly Value[]): Value {
    return this.define(`${instruction} ${args.map(({ id }) => id)}`, dtype, vector, {
      kind: "apply",
      instruction,
      args,
    });
  }

  private define(description: string, dtype: DType, vector: boolean, expression: Expression): Value {
    const key = `${description} ${dtype} ${vector}`;
    const known = this.blocks.find((block) => block.known.has(key))?.known.get(key);
    if (known) return known;
    const value = this.fresh(dtype, vector);
    this.blocks[this.blocks.length - 1].known.set(key, value);
    this.append({ kind: "define", value, expression });
    return value;
  }

  private fresh(dtype: DType, vector: boolean): Value {
    return { id: this.nextId++, dtype, vector };
  }

  private append(statement: Statement): void {
    this.blocks[this.blocks.length - 1].statements.push(statement);
  }
}
