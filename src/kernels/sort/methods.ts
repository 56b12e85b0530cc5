// The ways to find some ranks of one row, each with an estimate of its cycles.
import { range, roundUp } from "../../base/lists.ts";
import { type DType, isFloat } from "../../base/tensor.ts";
import type { Ranks } from "../../graph/node.ts";
import type { Emitter, Term } from "../emitter.ts";
import type { Value } from "../ir.ts";
import { foldLanes, laneNumbers } from "../lanes.ts";
import { sortWithin } from "./filter.ts";
import { forEach, int64, type MemorySpan } from "./memory.ts";
import { mergeCycles } from "./merge.ts";
import { isWide, type Sorter } from "./sorter.ts";

export interface RankSelection extends Ranks {
  readonly dtype: DType;
  /** Of a row. */
  readonly length: number;
  readonly lanes: number;
}

type Combine = (a: Value, b: Value) => Value;

interface Spans {
  readonly row: MemorySpan;
  readonly positions: MemorySpan;
  /** Elements to work in. */
  readonly spare: MemorySpan;
}

export interface SortMethod {
  readonly name: string;
  readonly cycles: number;
  /** How many spare elements it needs. */
  readonly spare?: number;
  emit(sorter: Sorter, spans: Spans): void;
}

/** For one element, but `miss` is a mispredicted branch. */
const CYCLES = { word: 2.5, insert: 0.8, filter: 4, vectorScans: 0.5, scalarScans: 1.8, miss: 18 };
/** The cycles of a scan. */
const SCAN = { row: 30, vector: 4 };
/** The most values that insertion keeps in registers. */
const REGISTERS = 8;
/** With two groups for each rank, about 1.4 elements for each rank reach the threshold. */
const GROUPS = { perRank: 2, reachingPerRank: 1.4 };
/** Groups whose bests are in registers at one time, and elements that one branch skips. */
const VECTOR = { strip: (lanes: number) => 2 * lanes, block: 16 };
const SCALAR = { strip: () => 8, block: 4 };
/** Standard deviations from a rank's expected place in a sample to its bound. About one row in a hundred misses. */
const MARGIN = 2.5;

const sortCycles = (count: number): number => CYCLES.word * count + mergeCycles(count);

function store(code: Emitter, positions: MemorySpan, { start, count }: Ranks, positionAt: (rank: Term) => Value): void {
  forEach(code, count, [], (i) => {
    positions.set(i, code.convert("cast", positionAt(code.apply("add", i, start)), "int32"));
    return [];
  });
}

function merge(selection: RankSelection): SortMethod {
  return {
    name: "merge",
    cycles: sortCycles(selection.length),
    emit(sorter, { row, positions }) {
      const elements = (position: Value): Value => row.get(position);
      sorter.listAll(elements, selection.length);
      store(sorter.code, positions, selection, sorter.sort(elements, selection.length));
    },
  };
}

/** An element in registers: a word, or for a wide type its key and its position. */
type Entry = readonly Value[];

/** A sorted list with one more entry, which comes later in the row than the others. */
function inserted(code: Emitter, list: readonly Entry[], entry: Entry): Entry[] {
  const withEntry = (other: Entry, ifBefore: Entry, otherwise: Entry): Entry =>
    entry.map((_, i) => code.apply("select", code.apply("lt", entry[0], other[0]), ifBefore[i], otherwise[i]));
  const isWord = entry.length === 1;
  return range(list.length + 1).map((rank) => {
    const [previous, own] = [list[rank - 1], list[rank]];
    const least = !own ? entry : isWord ? [code.apply("min", entry[0], own[0])] : withEntry(own, entry, own);
    if (!previous) return least;
    return isWord ? [code.apply("max", previous[0], least[0])] : withEntry(previous, previous, least);
  });
}

function insertion({ dtype, length, start, count }: RankSelection): SortMethod | undefined {
  const end = start + count;
  const width = isWide(dtype) ? 2 : 1;
  if (end * width > REGISTERS) return undefined;
  return {
    name: "insertion",
    cycles: length * (CYCLES.word + CYCLES.insert * (end * width - 1)),
    emit(sorter, { row, positions }) {
      const { code } = sorter;
      const entryAt = (position: Value): Entry =>
        isWide(dtype) ? [sorter.key(row.get(position)), position] : [sorter.word(row.get(position), position)];
      const entries = (values: readonly Value[]): Entry[] =>
        range(end).map((rank) => values.slice(rank * width, (rank + 1) * width));
      const first = range(end).reduce((list: Entry[], i) => inserted(code, list, entryAt(int64(code, i))), []);
      const next = (i: Value, values: readonly Value[]): Value[] =>
        inserted(code, entries(values), entryAt(code.apply("add", i, end)))
          .slice(0, end)
          .flat();
      const best = length > end ? entries(forEach(code, length - end, first.flat(), next)) : first;
      for (const [i, entry] of best.slice(start).entries())
        positions.set(i, code.convert("cast", sorter.position(entry[width - 1]), "int32"));
    },
  };
}

/** The first rank alone, without a branch: one pass finds the best number, and another its first position. */
function scan({ dtype, length, lanes, descending, start, count }: RankSelection): SortMethod | undefined {
  if (dtype !== "float32" || lanes === 1 || start > 0 || count !== 1 || length < lanes) return undefined;
  return {
    name: "scan",
    cycles: SCAN.row + (SCAN.vector * length) / lanes,
    emit({ code }, { row, positions }) {
      const int32 = (value: number): Value => code.splat(code.literal("int32", value));
      const foldRow = (initial: Value, combine: Combine, term: (elements: Value, at: Value) => Value): Value => {
        const step = (sofar: Value, offset: Value): Value =>
          combine(term(row.get(offset, true), code.convert("cast", offset, "int32")), sofar);
        const [whole] = forEach(code, Math.ceil(length / lanes) - 1, [initial], (i, [sofar]) => [
          step(sofar, code.apply("mul", i, lanes)),
        ]);
        // The last vector may overlap the one before, which changes neither fold.
        return code.firstLane(foldLanes(code, [step(whole, int64(code, length - lanes))], combine));
      };
      const best = foldRow(
        code.splat(code.literal(dtype, descending ? -Infinity : Infinity)),
        (a, b) => code.apply(descending ? "greater" : "lesser", a, b),
        (elements) => elements,
      );
      // NaN is the greatest. Whichever of it and the best number goes later counts from `length` on.
      const [ifBest, ifNaN, otherwise] = (descending ? [length, 0, 2 * length] : [0, length, 2 * length]).map(int32);
      const first = foldRow(
        otherwise,
        (a, b) => code.apply("min", a, b),
        (elements, at) => {
          const ifNumber = code.apply("select", code.apply("eq", elements, best), ifBest, otherwise);
          const base = code.apply("select", code.apply("eq", elements, elements), ifNumber, ifNaN);
          return code.apply("add", base, code.apply("add", laneNumbers(code), at));
        },
      );
      positions.set(0, code.apply("select", code.apply("lt", first, length), first, code.apply("sub", first, length)));
    },
  };
}

/** Deals the row out to groups. At least k elements are as good as the k-th best of the groups' bests. */
function threshold(selection: RankSelection): SortMethod | undefined {
  const { dtype, length, descending, start, count } = selection;
  const end = start + count;
  const vector = dtype === "float32" && selection.lanes > 1;
  const lanes = vector ? selection.lanes : 1;
  const tile = vector ? VECTOR : SCALAR;
  const strip = tile.strip(lanes);
  const groups = roundUp(GROUPS.perRank * end, strip);
  if (2 * groups > length) return undefined;
  const reaching = GROUPS.reachingPerRank * end;
  const scans = length * (vector ? CYCLES.vectorScans : CYCLES.scalarScans);
  const visits = Math.min(reaching, length / tile.block) * (CYCLES.miss + CYCLES.filter * tile.block);
  const load = (span: MemorySpan, size: number): Value[] => range(size / lanes).map((i) => span.get(i * lanes, vector));

  const findBests = (code: Emitter, row: MemorySpan, bests: MemorySpan): void => {
    forEach(code, groups / strip, [], (i) => {
      const columns = row.from(i, strip);
      // A best is never NaN: it does not start as one, and no NaN replaces it.
      const initial = load(columns, strip).map((element) => {
        if (!isFloat(dtype)) return element;
        const worst = code.literal(dtype, descending ? -Infinity : Infinity);
        return vector ? code.splat(worst) : worst;
      });
      const found = forEach(code, Math.floor(length / groups), initial, (turn, sofar) =>
        load(columns.from(turn, groups), strip).map((element, k) =>
          code.apply(descending ? "greater" : "lesser", element, sofar[k]),
        ),
      );
      for (const [k, best] of found.entries()) bests.from(i, strip).set(k * lanes, best);
      return [];
    });
  };

  return {
    name: "threshold",
    cycles: scans + sortCycles(groups) + visits + mergeCycles(reaching),
    spare: groups,
    emit(sorter, { row, positions, spare }) {
      const { code } = sorter;
      const bests = (group: Value): Value => spare.get(group);
      findBests(code, row, spare);
      sorter.listAll(bests, groups);
      const last = bests(sorter.sort(bests, groups)(end - 1));
      const bound = vector ? code.splat(last) : last;
      const both = (a: Value, b: Value): Value => code.apply("and", a, b);
      const areLate = (block: MemorySpan, orTie: boolean): Value => {
        const late = load(block, tile.block)
          .map((element) => code.apply(orTie ? "le" : "lt", ...(descending ? [element, bound] : [bound, element])))
          .reduce(both);
        if (!vector) return late;
        return code.firstLane(foldLanes(code, [code.apply("select", late, code.literal("int32", -1), 0)], both));
      };
      const bounds = { last, blocks: { size: tile.block, areLate } };
      store(code, positions, selection, sortWithin(sorter, row, length, selection, bounds));
    },
  };
}

/** Floyd and Rivest's selection: two elements of a sorted sample very likely bracket the ranks. */
function sample(selection: RankSelection): SortMethod | undefined {
  const { length, start, count } = selection;
  // An odd stride seldom falls in step with a pattern in the row.
  const stride = Math.floor(Math.cbrt(length)) | 1;
  const size = Math.floor(length / stride);
  const placeOf = (rank: number, side: number): number => {
    const share = rank / length;
    return Math.round(size * share + side * (1 + MARGIN * Math.sqrt(size * share * (1 - share))));
  };
  const places = [placeOf(start, -1) - 1, placeOf(start + count, 1)];
  const between = Math.min(places[1], size) - Math.max(places[0], 0);
  if (between === size) return undefined;
  return {
    name: "sample",
    cycles: sortCycles(size) + CYCLES.filter * length + mergeCycles(between * stride),
    emit(sorter, { row, positions }) {
      const sampled = (i: Value): Value => row.from(i, stride).get(stride >> 1);
      sorter.listAll(sampled, size);
      const positionAt = sorter.sort(sampled, size);
      const [first, last] = places.map((place) =>
        place >= 0 && place < size ? sampled(positionAt(place)) : undefined,
      );
      store(sorter.code, positions, selection, sortWithin(sorter, row, length, selection, { first, last }));
    },
  };
}

export const methodsFor = (selection: RankSelection): SortMethod[] =>
  [insertion, scan, threshold, sample, merge].flatMap((method) => method(selection) ?? []);
