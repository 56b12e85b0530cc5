// Sums, moments and extremes over a window, by two stacks: constant time on average, and nothing is ever subtracted.
import { unique } from "../../base/lists.ts";
import type { Node } from "../../graph/node.ts";
import type { Window, WindowFold } from "../formula/graph.ts";
import type { KernelWriter, Quantity, SavedSpan } from "./code.ts";
import type { Field } from "./memory.ts";
import { type Extent, RowRing } from "./row-ring.ts";
import type { Stateful, StatefulSetting } from "./stateful.ts";

type Summary = readonly Quantity[];

/** One operand on one row. */
interface Entry {
  readonly value: Quantity;
  /** Less the pivot. */
  deviation(): Quantity;
}

interface Monoid {
  readonly identity: readonly number[];
  of(entries: readonly Entry[], row: Quantity): Summary;
  join(older: Summary, newer: Summary): Summary;
}

const adding = (term: (...entries: Entry[]) => Quantity): Monoid => ({
  identity: [0],
  of: (entries) => [term(...entries)],
  join: ([older], [newer]) => [older.add(newer)],
});

const extreme = (identity: number, pick: "min" | "max"): Monoid => ({
  identity: [identity],
  of: ([{ value }]) => [value],
  join: ([older], [newer]) => [older[pick](newer)],
});

/** The older row wins a tie. */
const placeOf = (identity: number, pick: "min" | "max"): Monoid => ({
  identity: [identity, 0],
  of: ([{ value }], row) => [value, row.as("float64")],
  join: ([older, olderRow], [newer, newerRow]) => [
    older[pick](newer),
    (pick === "min" ? newer.lt(older) : newer.gt(older)).choose(newerRow, olderRow),
  ],
});

const MONOIDS: Record<Exclude<WindowFold, "count" | "pivot">, Monoid> = {
  sum: adding(({ value }) => value),
  deviations: adding((x) => x.deviation()),
  products: adding((x, y) => x.deviation().mul(y.deviation())),
  min: extreme(Infinity, "min"),
  max: extreme(-Infinity, "max"),
  argMin: placeOf(Infinity, "min"),
  argMax: placeOf(-Infinity, "max"),
};

export interface FoldUse {
  readonly node: Node;
  readonly fold: WindowFold;
  readonly operands: readonly Node[];
}

interface Summarized extends FoldUse {
  readonly monoid: Monoid;
  /** For each row of the front: the summary from there to the front's end. */
  readonly front: readonly Field[];
  /** The summary of the rows since. */
  readonly back: readonly Field[];
}

/**
 * All the folds of one window. Its rows are an older front and a newer back, so its summary joins two that are at hand.
 * Once the front has run out, the whole window becomes the front. Its newest row, the last to leave, gives the pivots.
 */
export class Folds implements Stateful {
  readonly operands: readonly Node[];
  readonly results: readonly Node[];
  readonly size: number;
  readonly #uses: readonly FoldUse[];
  readonly #summarized: readonly Summarized[];
  readonly #byRows: boolean;
  readonly #ring: RowRing;
  readonly #pivots: readonly Field[];
  readonly #frontEnd: Field;

  constructor(setting: StatefulSetting, window: Window, uses: readonly FoldUse[]) {
    const cell = (): Field => setting.memory.cell("state", "float64");
    const kept = uses.flatMap((use) =>
      use.fold === "count" || use.fold === "pivot" ? [] : [{ ...use, monoid: MONOIDS[use.fold] }],
    );
    this.operands = unique(uses.flatMap(({ operands }) => operands));
    this.results = uses.map(({ node }) => node);
    this.size = 30 + 20 * uses.length;
    this.#uses = uses;
    this.#byRows = "rows" in window;
    const width = kept.reduce((sum, { monoid }) => sum + monoid.identity.length, this.operands.length);
    this.#ring = new RowRing(setting, window, width);
    const free = this.#ring.fields.slice(this.operands.length);
    this.#summarized = kept.map((use) => ({
      ...use,
      front: free.splice(0, use.monoid.identity.length),
      back: use.monoid.identity.map(cell),
    }));
    this.#pivots = this.operands.map(cell);
    this.#frontEnd = setting.memory.cell("state", "int64");
  }

  restart(code: KernelWriter): void {
    this.#ring.restart(code);
    code.set(this.#frontEnd, -2);
    // A window of rows that is not full yet reads these.
    if (this.#byRows)
      for (const field of this.#summarized.flatMap(({ front }) => front)) code.set(field, Number.NaN, -1);
  }

  step(code: KernelWriter, operands: readonly Quantity[]): Quantity[] {
    const extent = this.#ring.push(code, operands);
    return code.withSizeOf(this.#ring.fields.at(0), () => this.#fold(code, operands, extent));
  }

  spans(code: KernelWriter): SavedSpan[] {
    return this.#ring.spans(code);
  }

  #fold(code: KernelWriter, operands: readonly Quantity[], { row, head }: Extent): Quantity[] {
    const load = (fields: readonly Field[], index?: Quantity): Quantity[] =>
      fields.map((field) => code.get(field, index));
    const extendBack = (): void => {
      const pivots = load(this.#pivots);
      for (const use of this.#summarized) {
        const joined = use.monoid.join(load(use.back), this.#summaryOf(use, operands, pivots, row));
        for (const [i, field] of use.back.entries()) code.set(field, joined[i]);
      }
    };
    code.when(head.le(code.get(this.#frontEnd)), extendBack, () =>
      this.#rebuildFront(code, operands, row, head.max(0)),
    );

    return this.#uses.map(({ node, fold, operands: [first] }) => {
      if (fold === "count") return head.lt(0).choose(Number.NaN, row.sub(head).add(1).as("float64"));
      if (fold === "pivot") return code.get(this.#pivots[this.operands.indexOf(first)]);
      const { monoid, front, back } = this.#summarized.find((use) => use.node === node) as Summarized;
      const [value, place] = monoid.join(load(front, head), load(back));
      return place ? place.sub(head.as("float64")) : value;
    });
  }

  #summaryOf(use: Summarized, values: readonly Quantity[], pivots: readonly Quantity[], row: Quantity): Summary {
    const entries = use.operands.map((operand) => {
      const i = this.operands.indexOf(operand);
      return { value: values[i], deviation: () => values[i].sub(pivots[i]) };
    });
    return use.monoid.of(entries, row);
  }

  #rebuildFront(code: KernelWriter, pivots: readonly Quantity[], newest: Quantity, oldest: Quantity): void {
    const uses = this.#summarized;
    const identities = uses.flatMap(({ monoid }) => monoid.identity.map((value) => code.real(value)));
    code.set(this.#frontEnd, newest);
    for (const [i, field] of this.#pivots.entries()) code.set(field, pivots[i]);
    for (const [i, field] of uses.flatMap(({ back }) => back).entries()) code.set(field, identities[i]);
    code.while(
      [newest, ...identities],
      (row) => row.ge(oldest),
      (row, ...later) => {
        const values = this.operands.map((_, i) => code.get(this.#ring.fields[i], row));
        const summaries = uses.flatMap((use) => {
          const joined = use.monoid.join(this.#summaryOf(use, values, pivots, row), later.splice(0, use.front.length));
          for (const [i, field] of use.front.entries()) code.set(field, joined[i], row);
          return joined;
        });
        return [row.sub(1), ...summaries];
      },
    );
  }
}
