// Splits the work before a tick once more, so that most of it can be done several rows ahead.
import { total } from "../../base/lists.ts";
import { bytesPer, sizeOf } from "../../base/tensor.ts";
import type { Node, NodeOf } from "../../graph/node.ts";
import type { Ops } from "../../graph/ops.ts";
import { countFlops } from "../../graph/work.ts";
import { cutSplit, type Handover } from "./cut.ts";
import { Masks, sumOfGuards } from "./masks.ts";
import { TickSplitter } from "./split.ts";
import { graphFor, Taint } from "./taint.ts";

/** Most bursts are shorter than this. Each row more adds to what is left for every tick. */
const WINDOWS_AHEAD = 6;
/** Less would not repay the copies, nor the second pass over the weights. */
const LEAST_SAVING = { flops: 40_000, share: 0.4 };
const MAX_BYTES = 4 << 20;

/** A tensor with a row for each row of the window, such as a ring. Only those from `first` on are read. */
export interface RowSource {
  readonly input: NodeOf<"input">;
  readonly first: number;
}

/** Some of its rows. */
export interface RowRange {
  readonly input: NodeOf<"input">;
  readonly source: Node;
  readonly start: number;
}

export interface LookAhead {
  /** For how many windows, the next one included, `ahead` can be computed before another row comes. */
  readonly windows: number;
  /** What `ahead` reads, and what is left for `prepared`. */
  readonly settled: readonly RowRange[];
  readonly recent: readonly RowRange[];
  readonly ahead: readonly Handover[];
  readonly prepared: readonly Node[];
  /** Zero if the masks hid what they were taken to hide. */
  readonly guard?: Node;
}

/** The last rows are to `prepared` what the tick's row is to the whole model. `wholeRecent` are recent throughout. */
export function lookAhead(
  prepared: readonly Node[],
  sources: readonly RowSource[],
  wholeRecent: readonly Node[],
  ops: Ops,
  { keptWhole, masked }: { keptWhole(roots: readonly Node[]): Set<Node>; readonly masked: boolean },
): LookAhead | undefined {
  const recentRows = WINDOWS_AHEAD - 1;
  const long = sources.filter(({ input, first }) => input.shape[0] - first > 2 * recentRows);
  if (long.length === 0) return undefined;
  const part = (source: Node, start: number, rows: number): RowRange => ({
    input: ops.input("rows", source.dtype, source.shape.with(0, rows)),
    source,
    start,
  });
  const settled = long.map(({ input }) => part(input, 0, input.shape[0] - recentRows));
  const recent = long.map(({ input }) => part(input, input.shape[0] - recentRows, recentRows));
  const short = sources.filter((source) => !long.includes(source)).map(({ input }) => input);
  const late = new Taint([...recent.map(({ input }) => input), ...short, ...wholeRecent]);
  const inParts = new Map<Node, Node>(
    long.map(({ input }, i) => [input, ops.concat([settled[i].input, recent[i].input], 0)]),
  );

  const roots = ops.substitute(prepared, inParts);
  const masks = masked ? new Masks(ops, late) : undefined;
  const old = new Taint(settled.map(({ input }) => input));
  const split = new TickSplitter(ops, { late, old, keptWhole: keptWhole(roots), masks }).run(roots);
  const guard = sumOfGuards([...(masks?.guards ?? [])], late, ops);
  const { sooner, later } = cutSplit(guard ? [...split, guard] : split, late, ops);

  const before = countFlops(graphFor(prepared));
  const saved = before - countFlops(graphFor(later));
  const bytes = WINDOWS_AHEAD * total(sooner.map(({ input }) => sizeOf(input.shape) * bytesPer(input.dtype)));
  if (saved < Math.max(LEAST_SAVING.flops, LEAST_SAVING.share * before) || bytes > MAX_BYTES) return undefined;
  return {
    windows: WINDOWS_AHEAD,
    settled,
    recent,
    ahead: sooner,
    prepared: later.slice(0, prepared.length),
    guard: later.at(prepared.length),
  };
}
