// Writes scalar kernels over a pipeline's memory, so that they read like the programs that they are.
import { Emitter } from "../../kernels/emitter.ts";
import type { Address, Argument, Instruction, Pointer, Step, Value } from "../../kernels/ir.ts";
import type { Field, FieldType, MemoryLayout } from "./memory.ts";

/** A number stands for a literal of the other operand's type. */
export type ScalarOperand = Quantity | number;

/** A number or a truth value in the generated code. */
export class Quantity {
  readonly value: Value;
  readonly #emitter: Emitter;

  constructor(emitter: Emitter, value: Value) {
    this.#emitter = emitter;
    this.value = value;
  }

  apply(instruction: Instruction, ...others: ScalarOperand[]): Quantity {
    const terms = others.map((other) => (typeof other === "number" ? other : other.value));
    return new Quantity(this.#emitter, this.#emitter.apply(instruction, this.value, ...terms));
  }

  add(other: ScalarOperand): Quantity {
    return this.apply("add", other);
  }

  sub(other: ScalarOperand): Quantity {
    return this.apply("sub", other);
  }

  mul(other: ScalarOperand): Quantity {
    return this.apply("mul", other);
  }

  and(other: ScalarOperand): Quantity {
    return this.apply("and", other);
  }

  or(other: ScalarOperand): Quantity {
    return this.apply("or", other);
  }

  not(): Quantity {
    return this.apply("xor", 1);
  }

  eq(other: ScalarOperand): Quantity {
    return this.apply("eq", other);
  }

  ne(other: ScalarOperand): Quantity {
    return this.eq(other).not();
  }

  lt(other: ScalarOperand): Quantity {
    return this.apply("lt", other);
  }

  le(other: ScalarOperand): Quantity {
    return this.apply("le", other);
  }

  gt(other: ScalarOperand): Quantity {
    return this.#like(other).lt(this);
  }

  ge(other: ScalarOperand): Quantity {
    return this.#like(other).le(this);
  }

  /** These two say nothing of NaN. */
  max(other: ScalarOperand): Quantity {
    return this.apply("greater", other);
  }

  min(other: ScalarOperand): Quantity {
    return this.apply("lesser", other);
  }

  /** Two numbers are int64. */
  choose(whenTrue: ScalarOperand, whenFalse: ScalarOperand): Quantity {
    if (typeof whenTrue !== "number" || typeof whenFalse !== "number") return this.apply("select", whenTrue, whenFalse);
    return this.apply("select", new Quantity(this.#emitter, this.#emitter.literal("int64", whenTrue)), whenFalse);
  }

  as(dtype: FieldType | "float32"): Quantity {
    return new Quantity(this.#emitter, this.#emitter.convert("cast", this.value, dtype));
  }

  /** The same bits, as another type. */
  bits(dtype: FieldType): Quantity {
    return new Quantity(this.#emitter, this.#emitter.convert("bitcast", this.value, dtype));
  }

  #like(other: ScalarOperand): Quantity {
    return typeof other === "number"
      ? new Quantity(this.#emitter, this.#emitter.literal(this.value.dtype, other))
      : other;
  }
}

/** An array outside the pipeline's memory, whose address a cell holds. */
export interface Foreign {
  readonly address: Field;
  readonly dtype: FieldType | "float32";
}

const valuesOf = (quantities: readonly Quantity[]): Value[] => quantities.map(({ value }) => value);

/** One kernel. Every index into the pipeline's memory is masked, so no state, however damaged, reaches outside it. */
export class KernelWriter {
  readonly emitter: Emitter;
  readonly #memory: MemoryLayout;
  readonly #pointers: Pointer[] = [];
  readonly #arguments: Argument[] = [];
  readonly #numbers = new Map<string, number>();
  readonly #heldMasks = new Map<Field, Quantity>();

  constructor(memory: MemoryLayout) {
    this.#memory = memory;
    this.emitter = new Emitter(1, this.#pointers);
    // In WebAssembly the first pointer must never be null.
    this.#address(memory.result, 0);
  }

  finish(): Step[] {
    const kernel = this.emitter.finish();
    return kernel.body.length > 0 ? [{ kind: "call", kernel, args: this.#arguments, cycles: 0 }] : [];
  }

  wrap(value: Value): Quantity {
    return new Quantity(this.emitter, value);
  }

  int(value: number): Quantity {
    return this.wrap(this.emitter.literal("int64", value));
  }

  real(value: number): Quantity {
    return this.wrap(this.emitter.literal("float64", value));
  }

  get(field: Field | Foreign, index: ScalarOperand = 0): Quantity {
    return this.wrap(this.emitter.load(this.#address(field, index), false));
  }

  /** Whether a field is not 0. */
  flag(field: Field, index: ScalarOperand = 0): Quantity {
    return this.get(field, index).ne(0);
  }

  set(field: Field | Foreign, value: ScalarOperand, index: ScalarOperand = 0): void {
    const stored = typeof value === "number" ? this.emitter.literal(field.dtype, value) : value.as(field.dtype).value;
    this.emitter.store(this.#address(field, index), stored);
  }

  increase(field: Field, amount: ScalarOperand, index: ScalarOperand = 0): void {
    this.set(field, this.get(field, index).add(amount), index);
  }

  /** Moves whole records, given their first field. The caller keeps both ranges inside the array. */
  move(field: Field, to: Quantity, from: Quantity, count: Quantity): void {
    this.emitter.move(this.#address(field, to), this.#address(field, from), count.mul(field.stride).value);
  }

  when(condition: Quantity, whenTrue: () => void, whenFalse?: () => void): void {
    const arm = (write?: () => void) => (): Quantity[] => {
      write?.();
      return [];
    };
    this.either(condition, arm(whenTrue), arm(whenFalse));
  }

  /** Runs the first case whose condition holds. A condition is computed only if those before it failed. */
  cases(...[[condition, write], ...rest]: (readonly [(() => Quantity) | "otherwise", () => void])[]): void {
    if (condition === "otherwise") write();
    else this.when(condition(), write, rest.length > 0 ? () => this.cases(...rest) : undefined);
  }

  either(condition: Quantity, whenTrue: () => readonly Quantity[], whenFalse: () => readonly Quantity[]): Quantity[] {
    const results = this.emitter.branch(
      condition.value,
      () => valuesOf(whenTrue()),
      () => valuesOf(whenFalse()),
    );
    return this.#wrapAll(results);
  }

  while(
    initial: readonly Quantity[],
    test: (...carried: Quantity[]) => Quantity,
    pass: (...carried: Quantity[]) => readonly Quantity[],
  ): Quantity[] {
    const results = this.emitter.while(
      valuesOf(initial),
      (carried) => test(...this.#wrapAll(carried)).value,
      (carried) => valuesOf(pass(...this.#wrapAll(carried))),
    );
    return this.#wrapAll(results);
  }

  /** Threads values through the indices from `start` up to `end`. */
  reduce(
    start: ScalarOperand,
    end: ScalarOperand,
    initial: readonly Quantity[],
    pass: (index: Quantity, ...carried: Quantity[]) => readonly Quantity[],
  ): Quantity[] {
    const first = typeof start === "number" ? this.int(start) : start;
    const next = (index: Quantity, ...carried: Quantity[]): Quantity[] => [index.add(1), ...pass(index, ...carried)];
    return this.while([first, ...initial], (index) => index.lt(end), next).slice(1);
  }

  each(start: ScalarOperand, end: ScalarOperand, pass: (index: Quantity) => void): void {
    this.reduce(start, end, [], (index) => {
      pass(index);
      return [];
    });
  }

  /** The ring of this field must not grow during `write`, which then reads its size only once. */
  withSizeOf<T>(field: Field | undefined, write: () => T): T {
    if (!field?.mask || this.#heldMasks.has(field.mask)) return write();
    this.#heldMasks.set(field.mask, this.#maskOf(field, field.mask));
    const result = write();
    this.#heldMasks.delete(field.mask);
    return result;
  }

  #maskOf({ capacity }: Field, mask: Field): Quantity {
    return this.#heldMasks.get(mask) ?? this.get(mask).and(capacity - 1);
  }

  #wrapAll(values: readonly Value[]): Quantity[] {
    return values.map((value) => this.wrap(value));
  }

  #address(field: Field | Foreign, index: ScalarOperand): Address {
    const pointer = this.#pointerTo(field);
    const { at, stride, capacity } = "address" in field ? { at: 0, stride: 1, capacity: undefined } : field;
    if ("mask" in field && field.mask && index !== 0) {
      const place = this.#maskOf(field, field.mask).and(index);
      return { pointer, offset: at, terms: [[place.value, stride]] };
    }
    if (typeof index === "number")
      return { pointer, offset: at + (capacity ? index & (capacity - 1) : index) * stride, terms: [] };
    if (capacity === 1) return { pointer, offset: at, terms: [] };
    return { pointer, offset: at, terms: [[(capacity ? index.and(capacity - 1) : index).value, stride]] };
  }

  /** Each type in each region has a pointer of its own, which tells the C compiler what cannot overlap. */
  #pointerTo(field: Field | Foreign): number {
    const memory = this.#memory;
    const isConstant = "region" in field && field.region === "constants";
    const key = `${"address" in field ? memory.offsetOf(field.address) : field.region} ${field.dtype}`;
    if (!this.#numbers.has(key)) {
      const base: Pick<Argument, "space" | "offset"> =
        "address" in field
          ? { space: { addressAt: memory.offsetOf(field.address) }, offset: 0 }
          : { space: isConstant ? "weights" : "memory", offset: memory.startOf(field.region) };
      this.#arguments.push({ ...base, steps: [], cursors: [] });
      this.#numbers.set(key, this.#pointers.push({ dtype: field.dtype, written: !isConstant }) - 1);
    }
    return this.#numbers.get(key) as number;
  }
}

/** Joins kernels into routines. */
export class StepWriter {
  readonly #memory: MemoryLayout;

  constructor(memory: MemoryLayout) {
    this.#memory = memory;
  }

  kernel(write: (code: KernelWriter) => void): Step[] {
    const code = new KernelWriter(this.#memory);
    write(code);
    return code.finish();
  }

  /** `word` is 0 or 1. */
  when(word: Field, ...body: Step[][]): Step[] {
    return [{ kind: "times", count: this.#argument(word), body: body.flat() }];
  }

  while(word: Field, ...body: Step[][]): Step[] {
    return [{ kind: "while", condition: this.#argument(word), body: body.flat() }];
  }

  /** Calls the function whose address and two arguments lie at `target`. */
  call(target: Field, result: Field): Step[] {
    return [{ kind: "external", target: this.#argument(target), result: this.#argument(result) }];
  }

  #argument(field: Field): Argument {
    return { space: "memory", offset: this.#memory.offsetOf(field), steps: [], cursors: [] };
  }
}

/** Records of an array that a snapshot must hold. */
export interface SavedSpan {
  /** Their first field. */
  readonly field: Field;
  readonly from: Quantity;
  readonly count: Quantity;
}
