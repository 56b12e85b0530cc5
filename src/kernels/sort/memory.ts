// Arrays and counted loops, as the sorting kernels use them. Every index is an int64.
import type { Emitter, Term } from "../emitter.ts";
import type { Address, Value } from "../ir.ts";

export const int64 = (code: Emitter, term: Term | bigint): Value =>
  typeof term === "object" ? term : code.literal("int64", term);

/** Adds 1 where the condition holds, without a branch. */
export const countIf = (code: Emitter, count: Value, condition: Value): Value =>
  code.apply("add", count, code.convert("cast", condition, "int64"));

/** A loop that has a counter even if it makes a single pass. */
export function forEach(
  code: Emitter,
  count: Term,
  initial: readonly Value[],
  pass: (index: Value, carried: readonly Value[]) => readonly Value[],
): readonly Value[] {
  return code.loop(count, initial, (counter, carried) => pass(counter ?? int64(code, 0), carried));
}

/** The elements from some address on. */
export class MemorySpan {
  private readonly code: Emitter;
  private readonly start: Address;

  constructor(code: Emitter, start: Address) {
    this.code = code;
    this.start = start;
  }

  /** The span that starts `index` times `step` elements further on. */
  from(index: Term, step = 1): MemorySpan {
    const { offset, terms } = this.start;
    const moved =
      typeof index === "number" ? { offset: offset + index * step } : { terms: [...terms, [index, step] as const] };
    return new MemorySpan(this.code, { ...this.start, ...moved });
  }

  get(index: Term, vector = false): Value {
    return this.code.load(this.from(index).start, vector);
  }

  set(index: Term, value: Value): void {
    this.code.store(this.from(index).start, value, value.vector ? this.code.lanes : 1);
  }
}
