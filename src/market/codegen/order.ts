// Ranks and quantiles of one series over one window.
import type { Node } from "../../graph/node.ts";
import type { OrderQuery, Rounding, Window } from "../formula/graph.ts";
import type { KernelWriter, Quantity, SavedSpan } from "./code.ts";
import type { Field } from "./memory.ts";
import { RowRing } from "./row-ring.ts";
import { SORTED_FIELDS, SortedValues, search } from "./sorted-values.ts";
import type { Stateful, StatefulSetting } from "./stateful.ts";

export interface OrderUse {
  readonly node: Node;
  readonly query: OrderQuery;
}

const ROUND: Record<Rounding, (place: Quantity) => Quantity> = {
  down: (place) => place.apply("floor"),
  up: (place) => place.apply("ceil"),
  nearest: (place) => place.add(0.5).apply("floor"),
};

const placeOf = (last: Quantity, { quantile, rounding }: Exclude<OrderQuery, "rank">): Quantity =>
  ROUND[rounding](last.mul(quantile)).as("int64");

/** From 1, with ties averaged. */
const meanRank = (below: Quantity, atMost: Quantity): Quantity => below.add(atMost).add(1).as("float64").mul(0.5);

export class OrderStatistics implements Stateful {
  readonly operands: readonly Node[];
  readonly results: readonly Node[];
  readonly size: number;
  readonly #uses: readonly OrderUse[];
  readonly #window: Window;
  readonly #ring: RowRing;
  readonly #sorted: SortedValues;

  /** The series holds no NaN. */
  constructor(setting: StatefulSetting, window: Window, series: Node, uses: readonly OrderUse[]) {
    this.operands = [series];
    this.results = uses.map(({ node }) => node);
    this.#uses = uses;
    this.#window = window;
    this.#ring = new RowRing(setting, window, 1, SORTED_FIELDS);
    this.#sorted = new SortedValues(setting.memory, this.#ring.capacity);
    this.size = 200 + 20 * uses.length;
  }

  restart(code: KernelWriter): void {
    this.#ring.restart(code);
    this.#sorted.clear(code);
  }

  step(code: KernelWriter, [value]: readonly Quantity[]): Quantity[] {
    const sorted = this.#sorted;
    const window = this.#window;
    const { row, head, oldHead } = this.#ring.push(code, [value]);
    code.each(oldHead.max(0), head, (gone) => sorted.remove(code, code.get(this.#ring.fields[0], gone)));
    const below = sorted.insert(code, value);
    // Until a window of rows is full, the formula makes its values NaN.
    const last = "rows" in window ? code.real(window.rows - 1) : row.sub(head).as("float64");
    return this.#uses.map(({ query }) =>
      query === "rank" ? meanRank(below, sorted.countAtMost(code, value)) : sorted.at(code, placeOf(last, query)),
    );
  }

  spans(code: KernelWriter): SavedSpan[] {
    return [...this.#ring.spans(code), ...this.#sorted.spans(code)];
  }
}

/** Up to this many rows, one pass over them all without a branch is quicker than searching and moving. */
export const FEW_ROWS = 128;

/** The same for a short window of rows, which is one sorted array. It starts as infinities. */
export class ShortOrderStatistics implements Stateful {
  readonly operands: readonly Node[];
  readonly results: readonly Node[];
  readonly size = 60;
  readonly #uses: readonly OrderUse[];
  readonly #rows: number;
  readonly #ring: RowRing;
  readonly #sorted: Field;

  constructor(setting: StatefulSetting, rows: number, series: Node, uses: readonly OrderUse[]) {
    this.operands = [series];
    this.results = uses.map(({ node }) => node);
    this.#uses = uses;
    this.#rows = rows;
    this.#ring = new RowRing(setting, { rows }, 1, 1);
    [this.#sorted] = setting.memory.records("state", rows + 1, ["float64"]);
  }

  restart(code: KernelWriter): void {
    this.#ring.restart(code);
    code.each(0, this.#rows + 1, (i) => code.set(this.#sorted, Infinity, i));
  }

  step(code: KernelWriter, [value]: readonly Quantity[]): Quantity[] {
    const at = (i: Quantity): Quantity => code.get(this.#sorted, i);
    const { head } = this.#ring.push(code, [value]);
    const gone = head.gt(0).choose(code.get(this.#ring.fields[0], head.sub(1)), Infinity);
    code.reduce(0, this.#rows, [code.real(-Infinity), at(code.int(0))], (i, before, here) => {
      const after = at(i.add(1));
      const kept = here.lt(gone).choose(here, after);
      code.set(this.#sorted, kept.min(value).max(before), i);
      return [kept, after];
    });
    const count = (past: boolean): Quantity => search(code, code.int(this.#rows), at, value, past);
    return this.#uses.map(({ query }) =>
      query === "rank" ? meanRank(count(false), count(true)) : at(placeOf(code.real(this.#rows - 1), query)),
    );
  }

  spans(code: KernelWriter): SavedSpan[] {
    return this.#ring.spans(code);
  }
}
