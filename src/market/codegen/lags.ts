// A series' value some rows or some time ago.
import type { Node } from "../../graph/node.ts";
import type { KernelWriter, Quantity, SavedSpan } from "./code.ts";
import type { Field } from "./memory.ts";
import { RecordRing } from "./ring.ts";
import { RowRing } from "./row-ring.ts";
import type { Stateful, StatefulSetting } from "./stateful.ts";

export interface LagUse {
  readonly node: Node;
  /** In rows, or in nanoseconds. */
  readonly distance: number;
}

/** All the lags of one series share its history. */
abstract class Lags {
  readonly operands: readonly Node[];
  readonly results: readonly Node[];
  readonly size: number;
  protected readonly distances: readonly number[];

  constructor(series: Node, uses: readonly LagUse[]) {
    this.operands = [series];
    this.results = uses.map(({ node }) => node);
    this.size = 20 + 10 * uses.length;
    this.distances = uses.map(({ distance }) => distance);
  }
}

export class RowLags extends Lags implements Stateful {
  readonly #ring: RowRing;

  constructor(setting: StatefulSetting, series: Node, uses: readonly LagUse[]) {
    super(series, uses);
    this.#ring = new RowRing(setting, { rows: Math.max(...this.distances) + 1 }, 1);
  }

  restart(code: KernelWriter): void {
    this.#ring.restart(code);
    code.set(this.#ring.fields[0], Number.NaN, -1);
  }

  step(code: KernelWriter, values: readonly Quantity[]): Quantity[] {
    const { row } = this.#ring.push(code, values);
    return this.distances.map((rows) => code.get(this.#ring.fields[0], row.sub(rows).max(-1)));
  }

  spans(code: KernelWriter): SavedSpan[] {
    return this.#ring.spans(code);
  }
}

/** Keeps only the changes. The first is a NaN from before all time. */
export class TimeLags extends Lags implements Stateful {
  readonly #setting: StatefulSetting;
  readonly #ring: RecordRing;
  readonly #changes: Record<"value" | "time", Field>;
  readonly #newest: Field;
  /** For each lag, the change that held then. */
  readonly #heads: readonly Field[];
  readonly #oldest: Field;

  constructor(setting: StatefulSetting, series: Node, uses: readonly LagUse[]) {
    super(series, uses);
    const { memory } = setting;
    const nanos = Math.max(...this.distances);
    this.#setting = setting;
    this.#ring = new RecordRing(memory, setting.reserve({ nanos }, 2), ["float64", "int64"], true);
    const [value, time] = this.#ring.fields;
    this.#changes = { value, time };
    this.#newest = memory.cell("state", "int64");
    this.#heads = uses.map(() => memory.cell("state", "int64"));
    this.#oldest = this.#heads[this.distances.indexOf(nanos)];
  }

  restart(code: KernelWriter): void {
    this.#rewind(code, code.real(Number.NaN));
  }

  step(code: KernelWriter, [value]: readonly Quantity[]): Quantity[] {
    const changes = this.#changes;
    const now = code.get(this.#setting.clock.time);
    const last = code.get(changes.value, code.get(this.#newest));
    code.when(last.bits("int64").ne(value.bits("int64")), () => {
      // After a quiet spell it goes back to the start, so that a calm series touches little memory.
      code.when(code.get(this.#oldest).eq(code.get(this.#newest)), () => this.#rewind(code, last));
      const next = code.get(this.#newest).add(1);
      code.set(changes.value, value, next);
      code.set(changes.time, now, next);
      code.set(this.#newest, next);
      this.#ring.makeRoom(code, code.get(this.#oldest), next, this.#setting.overflow);
    });
    const newest = code.get(this.#newest);
    return this.#heads.map((field, i) => {
      const [head] = code.while(
        [code.get(field)],
        (change) => change.lt(newest).and(code.get(changes.time, change.add(1)).le(now.sub(this.distances[i]))),
        (change) => [change.add(1)],
      );
      code.set(field, head);
      return code.get(changes.value, head);
    });
  }

  spans(code: KernelWriter): SavedSpan[] {
    return this.#ring.spans(code, code.get(this.#oldest), code.get(this.#newest).add(1));
  }

  #rewind(code: KernelWriter, value: Quantity): void {
    this.#ring.shrink(code);
    code.set(this.#changes.value, value);
    for (const field of [this.#newest, ...this.#heads]) code.set(field, 0);
  }
}
