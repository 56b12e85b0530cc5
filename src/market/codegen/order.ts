// Ranks and quantiles of one series over one window.
import type { Node } from "../../graph/node.ts";
import type { OrderQuery, Rounding, Window } from "../formula/graph.ts";
import type { KernelWriter, Quantity, SavedSpan } from "./code.ts";
import { RowRing } from "./row-ring.ts";
import { SORTED_FIELDS, SortedValues } from "./sorted-values.ts";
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
      query === "rank"
        ? below.add(sorted.countAtMost(code, value)).add(1).as("float64").mul(0.5)
        : sorted.at(code, ROUND[query.rounding](last.mul(query.quantile)).as("int64")),
    );
  }

  spans(code: KernelWriter): SavedSpan[] {
    return [...this.#ring.spans(code), ...this.#sorted.spans(code)];
  }
}
