import { defined, invariant } from "../../base/errors.ts";
import { leastBy, unique } from "../../base/lists.ts";
import { bytesPer, sizeOf } from "../../base/tensor.ts";
import { baseOf, mapOf, type Node, type NodeOf, topological, usersOf } from "../../graph/node.ts";
import type { Ops } from "../../graph/ops.ts";
import { countFlops } from "../../graph/work.ts";
import type { Handover } from "./cut.ts";
import type { Ring } from "./rings.ts";
import { BLOCK, type OpenState, ScanSteps } from "./scan-steps.ts";

/** Where every row of a recurrence is wanted, every row of every open window must be kept. */
const MAX_HISTORY_BYTES = 4 << 20;

/** A result of the scans for the window that ends with the next tick: a final `state`, or each step's `row`. */
export interface OpenResult {
  readonly input: NodeOf<"input">;
  readonly state?: OpenState;
  readonly row?: Node;
  /** The same, computed afresh. */
  readonly cold: Node;
}

/** Some steps of one window, up to the rings' newest row. Between two layers, their products share a pass over the weights. */
export interface Stretch {
  readonly steps: number;
  readonly states: readonly Pick<OpenState, "input" | "next">[];
  /** Each input has a row of its table for each step. */
  readonly tables: readonly Handover[];
  /** For each result that has a row for each step: those of these steps. */
  readonly rows: readonly Node[];
}

/**
 * A recurrence over a window starts afresh in each, so no state carries over from tick to tick. But every row belongs
 * to `length` windows at once, each of another age, and a block of them can take their step on it together: a matrix
 * product where there were matrix-vector products.
 */
export interface OpenWindows {
  readonly length: number;
  readonly states: readonly OpenState[];
  /** What depends on a window's age. The input is `BLOCK` rows of the value, from the number of the block's step on. */
  readonly tables: readonly Handover[];
  readonly results: readonly OpenResult[];
  /** For a window that cannot wait for its block: the longest stretch first, and a single step last. */
  readonly stretches: readonly Stretch[];
  /** The given outputs, in terms of those results. */
  readonly outputs: readonly Node[];
}

export function openWindows(
  outputs: readonly Node[],
  rings: readonly Ring[],
  ops: Ops,
  banned: ReadonlySet<Node> = new Set(),
): OpenWindows | undefined {
  const order = topological(outputs);
  const work = (scan: NodeOf<"scan">): number => scan.length * countFlops(scan.body);
  const scans = order.filter(
    (node): node is NodeOf<"scan"> =>
      node.op === "scan" && node.length >= BLOCK && node.states > 0 && work(node) > 0 && !banned.has(node),
  );
  if (scans.length === 0) return undefined;
  const { length } = leastBy(scans, (scan) => -work(scan));
  const block = new ScanSteps({ length, count: BLOCK, across: "windows" }, rings, ops);
  const users = usersOf(order);
  const opened = scans.filter((scan) => scan.length === length && block.take(scan));
  if (opened.length === 0)
    return openWindows(outputs, rings, ops, new Set([...banned, ...scans.filter((scan) => scan.length === length)]));

  const stand = new Map(
    opened
      .flatMap((scan) => users.get(scan) ?? [])
      .map((result) => [result, ops.input("result", result.dtype, result.shape)]),
  );
  const rest = ops.substitute(outputs, stand);
  const needed = new Set(topological(rest));
  const wanted = [...stand].filter(([, input]) => needed.has(input)) as [NodeOf<"result">, NodeOf<"input">][];
  const isStack = ({ index, inputs: [scan] }: NodeOf<"result">): boolean => index >= (scan as NodeOf<"scan">).states;
  const tooLarge = wanted.find(
    ([result]) => isStack(result) && length * sizeOf(result.shape) * bytesPer(result.dtype) > MAX_HISTORY_BYTES,
  );
  if (tooLarge) return openWindows(outputs, rings, ops, new Set([...banned, tooLarge[0].inputs[0]]));

  const outputOf = ({ taken }: ScanSteps, { index, inputs: [scan] }: NodeOf<"result">): Node =>
    defined(taken.get(scan)).outputs[index];
  const results = wanted.map(([result, input]): OpenResult => {
    if (isStack(result)) return { input, row: outputOf(block, result), cold: result };
    return { input, state: defined(block.taken.get(result.inputs[0])).states[result.index], cold: result };
  });
  const stretches = [BLOCK, 1].map((count): Stretch => {
    const stretch = new ScanSteps({ length, count, across: "steps" }, rings, ops);
    invariant(
      opened.every((scan) => stretch.take(scan)),
      "a window can take alone the steps that its block can",
    );
    const rows = wanted.flatMap(([result]) => (isStack(result) ? outputOf(stretch, result) : []));
    return { steps: count, states: stretch.states, tables: stretch.tables, rows };
  });
  return { length, states: block.states, tables: block.tables, results, stretches, outputs: rest };
}

/**
 * The results from one scan, each step of which goes through all the layers. For many windows at once, that keeps their
 * rows in the cache, where a scan for each layer would write them all out.
 */
export function inOneScan(open: OpenWindows, rings: readonly Ring[], ops: Ops): Handover[] {
  const { length, states, results } = open;
  const step = defined(open.stretches.find(({ steps }) => steps === 1));
  const outputs = [...step.states.map(({ next }) => next), ...step.rows];
  const operands = [...outputs, ...topological(outputs).flatMap((node) => (node.op === "view" ? [] : node.inputs))];
  const ringRows = unique(operands.filter((x) => rings.some(({ older }) => older === baseOf(x))));
  const sequences = [
    ...ringRows.map((row) => {
      const coordinates = mapOf(row).coordinates.map(({ offset, steps }, axis) =>
        axis === 0 ? { offset: offset - (length - 1), steps: [1, ...steps] } : { offset, steps: [0, ...steps] },
      );
      return ops.view(baseOf(row), { shape: [length, ...row.shape], coordinates });
    }),
    ...step.tables.map(({ input, value }) =>
      ops.reshape(ops.slice(value, 0, BLOCK - 1, length), [length, ...input.shape]),
    ),
  ];
  const leaves = [...step.states.map(({ input }) => input), ...ringRows, ...step.tables.map(({ input }) => input)];
  const scanned = ops.scan(
    length,
    states.map(({ first }) => first),
    sequences,
    (now) => {
      const given = [...now.states, ...now.rows];
      const next = ops.substitute(outputs, new Map(leaves.map((leaf, i) => [leaf, given[i]])));
      return { states: next.slice(0, states.length), rows: next.slice(states.length) };
    },
  );
  const stacks = results.filter(({ state }) => !state);
  return results.map((result) => {
    const { input, state } = result;
    const value = state ? scanned.states[states.indexOf(state)] : scanned.rows[stacks.indexOf(result)];
    return { input, value: ops.reshape(value, input.shape) };
  });
}
