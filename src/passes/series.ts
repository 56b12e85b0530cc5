// Rewrites a model so that it answers a block of consecutive rows at once, with the same sums as it takes for one.
import { defined } from "../base/errors.ts";
import { isGpu, type Machine } from "../base/machine.ts";
import { bytesPer, sizeOf } from "../base/tensor.ts";
import { applyToBatch, repeated } from "../graph/batch.ts";
import { identityMap } from "../graph/index-map.ts";
import type { Graph, Node, NodeOf } from "../graph/node.ts";
import { Ops } from "../graph/ops.ts";
import { FOREST_BLOCK_ROWS } from "../graph/trees.ts";
import { allNodes, countFlops } from "../graph/work.ts";
import type { Role } from "../runtime/manifest.ts";
import { type Handover, joined } from "./stream/cut.ts";
import { inOneScan } from "./stream/open-windows.ts";
import type { StreamPlan } from "./stream/plan.ts";
import { graphFor } from "./stream/taint.ts";

export interface BlockPlan {
  readonly rows: number;
  /** For each input of the model: a stack of its rows, or an early input whole. */
  readonly inputs: readonly NodeOf<"input">[];
  /** What depends on early inputs alone. */
  readonly derived: readonly Handover[];
  /** What windows share with those of the last block. Each value is the next block's input. */
  readonly kept: readonly Handover[];
  /** For each output of the model, a stack with one for each row. */
  readonly outputs: readonly Node[];
  /** Zero if the masks hid what they were taken to hide, in every window. */
  readonly guard?: Node;
}

/** Each is a multiple of the usual heights of a register tile, as far as it can be. */
const BLOCK_ROWS = [192, 96, 48, 24, 12, 4, 2, 1];
/** The largest tensor of a block should stay in the second-level cache. */
const CACHED_BYTES = 256 << 10;
/** A recurrence needs this many windows to multiply at full speed, even if its tensors then leave that cache. */
const RECURRENCE = { rows: 24, bytes: 8 << 20, share: 0.1 };
/** A forest takes as many rows at once as a vector has bits, so it needs whole blocks more than it needs that cache. */
const FOREST = { rows: FOREST_BLOCK_ROWS, bytes: 64 << 20 };

/** Each block is a round trip to the GPU, and must have work for all its warps. */
const GPU_BLOCK_ROWS = [2048, 1024, 512, 256, 128, 64, 32, 16, 8, 4, 2];

function blockRowsFor(graph: Graph, machine: Machine): number {
  const nodes = [...allNodes(graph, ({ known }) => known)].filter(({ op }) => op !== "view");
  const largest = nodes.reduce((most, { shape, dtype }) => Math.max(most, sizeOf(shape) * bytesPer(dtype)), 0);
  if (isGpu(machine)) return GPU_BLOCK_ROWS.find((rows) => rows * largest <= machine.caches.l2) ?? 1;
  if (nodes.some(({ op }) => op === "forest") && FOREST.rows * largest <= FOREST.bytes) return FOREST.rows;
  const isSerial = (node: Node): boolean =>
    node.op === "scan" && node.length * countFlops(node.body) > RECURRENCE.share * countFlops(graph);
  const fits = (rows: number): boolean =>
    rows * largest <= (rows <= RECURRENCE.rows && nodes.some(isSerial) ? RECURRENCE.bytes : CACHED_BYTES);
  return BLOCK_ROWS.find(fits) ?? 1;
}

const stackOf = ({ name, dtype, shape }: NodeOf<"input">, rows: number, ops: Ops): NodeOf<"input"> =>
  ops.input(name, dtype, [rows, ...shape]);

/** For a model whose rows have nothing to do with each other. */
export function planBatch(graph: Graph, machine: Machine): BlockPlan {
  const ops = new Ops();
  const rows = blockRowsFor(graph, machine);
  const inputs = graph.inputs.map((input) => stackOf(input, rows, ops));
  return { rows, inputs, derived: [], kept: [], outputs: applyToBatch(ops, graph, inputs, rows) };
}

/** A stream's work on one window as one graph over its rings: the outputs, and then the guards. */
function wholeWindow({ outputs, guard, prepared, lookAhead, open, rings }: StreamPlan, ops: Ops): Node[] {
  const ranges = [...(lookAhead?.settled ?? []), ...(lookAhead?.recent ?? [])].map(({ input, source, start }) => ({
    input,
    value: ops.slice(source, 0, start, input.shape[0]),
  }));
  const recurrences = open ? inOneScan(open, rings, ops) : [];
  return [prepared, lookAhead?.ahead ?? [], ranges, recurrences].reduce(
    (later, handovers) => joined(later, handovers, ops),
    [...outputs, ...[guard, lookAhead?.guard].flatMap((own) => own ?? [])],
  );
}

/** For a model over a window. Each row that windows share is computed once, and the rest for all the block's windows together. */
export function planWindows(plan: StreamPlan, roles: readonly Role[], machine: Machine): BlockPlan {
  const ops = new Ops();
  const kept = plan.rings.map(({ older, first }) =>
    ops.input("kept rows", older.dtype, older.shape.with(0, older.shape[0] - first)),
  );
  // Nothing reads the rows before a ring's first.
  const olderRows = plan.rings.map(({ older, first }, i) => ({
    input: older,
    value: ops.pad(kept[i], 0, first, 0, 0),
  }));
  const window = graphFor(joined(wholeWindow(plan, ops), olderRows, ops));
  const rows = blockRowsFor(window, machine);

  const inputs = plan.arriving.map((input, i) => (roles[i].kind === "early" ? input : stackOf(input, rows, ops)));
  const arriving = new Map(
    plan.arriving.flatMap((input, i) => (input === inputs[i] ? [] : [[input, inputs[i]] as const])),
  );
  const { rowsOf, batches } = plan.program.forRows(arriving, rows);
  const series = plan.rings.map((ring, i) => rowsOf(ring, kept[i].shape[0] + rows));
  const sliding = kept.map(({ shape }, i) => {
    const coordinates = identityMap(shape).coordinates.map(({ offset, steps }, axis) => ({
      offset,
      steps: [Number(axis === 0), ...steps],
    }));
    return [kept[i], ops.view(series[i], { shape: [rows, ...shape], coordinates })] as const;
  });
  const stacks = new Map<Node, Node>([...arriving, ...batches, ...sliding]);
  const given = window.inputs.map((input) => stacks.get(input) ?? repeated(ops, input, rows));
  const answers = applyToBatch(ops, window, given, rows);

  const next = kept.map(({ shape }, i) => ops.slice(series[i], 0, rows, shape[0]));
  const all = joined([...next, ...answers], olderRows, ops);
  const guards = all
    .splice(next.length + plan.outputs.length)
    .map((x) => ops.reduce("add", ops.apply("abs", x), x.shape.length));
  return {
    rows,
    inputs,
    derived: plan.derived,
    kept: kept.map((input, i) => ({ input, value: defined(all[i]) })),
    outputs: all.slice(next.length),
    guard: guards.length > 0 ? guards.reduce((a, b) => ops.add(a, b)) : undefined,
  };
}
