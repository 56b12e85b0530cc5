// Sorts only the elements of a row that lie between two bounds.
import type { Ranks } from "../../graph/node.ts";
import type { Term } from "../emitter.ts";
import type { Value } from "../ir.ts";
import { countIf, forEach, int64, type MemorySpan } from "./memory.ts";
import type { Sorter } from "./sorter.ts";

export interface RankBounds {
  /** Elements. Those that go before `first` or after `last` are left out. */
  readonly first?: Value;
  readonly last?: Value;
  /** A quick test that all `size` elements of a block go after `last`, or with `orTie`, that none goes before it. */
  readonly blocks?: { readonly size: number; areLate(block: MemorySpan, orTie: boolean): Value };
}

/** Lists the elements within the bounds. Returns how many those are, and how many go before them. */
function listWithin(
  sorter: Sorter,
  row: MemorySpan,
  length: number,
  end: number,
  bounds: RankBounds,
): readonly Value[] {
  const { code } = sorter;
  const [first, last] = [bounds.first, bounds.last].map((bound) => bound && sorter.key(bound));
  const { blocks } = bounds;

  // `reached` counts the elements that are not past the last bound, and `early` those of them before the first.
  const visit = (from: Value, count: number, counts: readonly Value[], dropsTies: boolean): readonly Value[] =>
    forEach(code, count, counts, (i, [reached, early]) => {
      const position = code.apply("add", from, i);
      const element = row.get(position);
      const key = sorter.key(element);
      sorter.list.set(code.apply("sub", reached, early), sorter.word(element, position));
      const isEarly = first && code.apply("lt", key, first);
      const isReached = last && code.apply(dropsTies ? "lt" : "le", key, last);
      return [
        isReached ? countIf(code, reached, isReached) : code.apply("add", reached, 1),
        isEarly ? countIf(code, early, isEarly) : early,
      ];
    });

  const size = blocks?.size ?? 1;
  const tail = length % size;
  const sweep = (state: readonly Value[], dropsTies: boolean): readonly Value[] =>
    code.while(
      state,
      ([at, reached]) => {
        const inRow = code.apply("lt", at, length - tail);
        return dropsTies ? inRow : code.apply("and", inRow, code.apply("lt", reached, end));
      },
      ([at, ...counts]) => {
        const each = (): readonly Value[] => visit(at, size, counts, dropsTies);
        const next = blocks ? code.branch(blocks.areLate(row.from(at), dropsTies), () => counts, each) : each();
        return [code.apply("add", at, size), ...next];
      },
    );

  // Once enough elements reach the last bound, later ones that equal it have no rank that is wanted.
  const zero = int64(code, 0);
  const [at, ...counts] = sweep(sweep([zero, zero, zero], false), true);
  const [reached, early] = tail > 0 ? visit(at, tail, counts, false) : counts;
  return [code.apply("sub", reached, early), early];
}

/** The bounds are a guess: if some wanted rank lies outside them, the whole row is sorted. */
export function sortWithin(
  sorter: Sorter,
  row: MemorySpan,
  length: number,
  { start, count }: Ranks,
  bounds: RankBounds,
): (rank: Term) => Value {
  const { code } = sorter;
  const elements = (position: Value): Value => row.get(position);
  const [listed, early] = listWithin(sorter, row, length, start + count, bounds);
  const reachesEnd = code.apply("le", start + count, code.apply("add", early, listed));
  const [size, skipped] = code.branch(
    code.apply("and", code.apply("le", early, start), reachesEnd),
    () => [listed, early],
    () => {
      sorter.listAll(elements, length);
      return [int64(code, length), int64(code, 0)];
    },
  );
  const positionAt = sorter.sort(elements, size);
  return (rank) => positionAt(code.apply("sub", rank, skipped));
}
