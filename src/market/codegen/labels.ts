// Labels are computed over a finished table. Each row holds what they read of it, and later rows are its future.
import { defined } from "../../base/errors.ts";
import { unique } from "../../base/lists.ts";
import { type Node, topological, uniformValue } from "../../graph/node.ts";
import type { Domain, FeatureGraph, Window } from "../formula/graph.ts";
import { writeMap } from "./arithmetic.ts";
import type { KernelWriter, Quantity } from "./code.ts";
import { reload } from "./features.ts";
import type { HostCells } from "./host.ts";

interface Future {
  readonly node: Node;
  readonly series: Node;
  readonly window: Window;
}

export class LabelCode {
  /** What the labels read of each row. It is NaN in the table unless it is warm. */
  readonly inputs: readonly Node[];
  /** For each of these, the table counts how often it has started. A future must lie in the same stretch. */
  readonly domains: readonly Domain[];
  readonly #graph: FeatureGraph;
  readonly #labels: readonly Node[];
  /** The nodes that read the future, operands first. */
  readonly #order: readonly Node[];
  readonly #futures: readonly Future[];

  constructor(graph: FeatureGraph, labels: readonly Node[]) {
    this.#graph = graph;
    this.#labels = labels;
    const isPresent = (node: Node): boolean => !graph.factsOf(node).future;
    this.#order = topological(labels, isPresent);
    this.#futures = this.#order.flatMap((node) => {
      const primitive = graph.primitives.get(node);
      return primitive?.kind === "future" ? [{ node, series: primitive.operands[0], window: primitive.window }] : [];
    });
    const read = [...labels, ...this.#order.flatMap(graph.operandsOf)];
    this.inputs = unique(read.filter((node) => isPresent(node) && uniformValue(node) === undefined));
    this.domains = unique(this.#futures.map(({ series }) => graph.factsOf(series).domain));
  }

  /** The table's columns are the times, the inputs, the domains' counts, and the labels. */
  write(code: KernelWriter, cells: HostCells): void {
    const first = 1;
    const rows = code.get(cells.labelRows);
    const stride = code.get(cells.labelStride);
    const table = { address: cells.labelTable, dtype: "float64" } as const;
    const cell = (column: number, row: Quantity): Quantity => code.get(table, stride.mul(column).add(row));
    const timeAt = (row: Quantity): Quantity => cell(0, row).bits("int64");
    const input = (node: Node, row: Quantity): Quantity => {
      if (!this.inputs.includes(node)) return reload(code, node, new Map());
      const value = cell(first + this.inputs.indexOf(node), row);
      return node.dtype === "bool" ? value.gt(0) : value;
    };
    const lastRow = rows.sub(1);

    const pass = (row: Quantity, labelled: Quantity, ...cursors: Quantity[]): Quantity[] => {
      const values = new Map<Node, Quantity>();
      const computed = (node: Node): Quantity => values.get(node) ?? input(node, row);
      let known = labelled.eq(row);
      const moved = this.#futures.map(({ node, series, window }, i) => {
        // A price holds until a later row shows that nothing came in between, so that row must be in the stretch too.
        const [proof] =
          "rows" in window
            ? [row.add(window.rows)]
            : code.while(
                [cursors[i].max(row)],
                (later) => later.lt(rows).and(timeAt(later.min(lastRow)).sub(timeAt(row)).le(window.nanos)),
                (later) => [later.add(1)],
              );
        const starts = first + this.inputs.length + this.domains.indexOf(this.#graph.factsOf(series).domain);
        const unbroken = cell(starts, proof.min(lastRow)).eq(cell(starts, row));
        const value = input(series, ("rows" in window ? proof : proof.sub(1)).min(lastRow));
        values.set(node, unbroken.and(proof.lt(rows)).choose(value, Number.NaN));
        known = known.and(proof.lt(rows).or(unbroken.not()));
        return proof;
      });
      for (const node of this.#order)
        if (node.op === "map") values.set(node, writeMap(code, node, node.inputs.map(computed)));
      const firstLabel = first + this.inputs.length + this.domains.length;
      for (const [i, label] of this.#labels.entries())
        code.set(table, computed(label), stride.mul(firstLabel + i).add(row));
      return [labelled.add(known.as("int64")), ...moved];
    };
    const zeros = [code.int(0), ...this.#futures.map(() => code.int(0))];
    code.set(cells.labelledRows, defined(code.reduce(0, rows, zeros, pass).at(0)));
  }
}
