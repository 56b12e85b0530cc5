// Primitives that search a table of constants: past states, and the changes of a time zone.
import { tzOffset } from "@date-fns/tz";
import { total } from "../../base/lists.ts";
import type { Node } from "../../graph/node.ts";
import type { ContextFile } from "../formula/context-file.ts";
import type { KernelWriter, Quantity, SavedSpan } from "./code.ts";
import { floorTo } from "./intake.ts";
import type { Field } from "./memory.ts";
import type { Stateful, StatefulSetting } from "./stateful.ts";

/** One over the variance, or 0 for values that never change. */
function precisionOf(values: readonly number[]): number {
  if (values.every((value) => value === values[0])) return 0;
  const mean = total(values) / values.length;
  return values.length / total(values.map((value) => (value - mean) ** 2));
}

/** The mean of what followed the past states nearest to this one, with each feature in standard deviations. */
export class NearestStates implements Stateful {
  readonly operands: readonly Node[];
  readonly results: readonly Node[];
  readonly size: number;
  readonly #count: number;
  readonly #neighbours: number;
  readonly #states: readonly Field[];
  readonly #weights: readonly Field[];
  /** Nearest first. */
  readonly #nearest: Record<"distance" | "outcome", Field>;

  constructor(
    { memory }: StatefulSetting,
    node: Node,
    operands: readonly Node[],
    { states }: ContextFile,
    neighbours: number,
  ) {
    this.operands = operands;
    this.results = [node];
    this.size = 60 + 8 * operands.length;
    this.#count = states.length;
    this.#neighbours = neighbours;
    this.#states = memory.constants(states);
    this.#weights = memory.constants([operands.map((_, i) => precisionOf(states.map((state) => state[i])))]);
    this.#nearest = memory.struct("scratch", neighbours, { distance: "float64", outcome: "float64" });
  }

  restart(): void {}

  step(code: KernelWriter, values: readonly Quantity[]): Quantity[] {
    const nearest = this.#nearest;
    const last = this.#neighbours - 1;
    const place = (at: Quantity, distance: Quantity, outcome: Quantity): void => {
      code.set(nearest.distance, distance, at);
      code.set(nearest.outcome, outcome, at);
    };
    code.each(0, last + 1, (at) => place(at, code.real(Infinity), code.real(Number.NaN)));
    code.each(0, this.#count, (state) => {
      const distance = values.reduce((sum, value, i) => {
        const apart = code.get(this.#states[i], state).sub(value);
        return sum.add(code.get(this.#weights[i]).mul(apart.mul(apart)));
      }, code.real(0));
      code.when(distance.lt(code.get(nearest.distance, last)), () => {
        const [free] = code.while(
          [code.int(last)],
          (at) => at.gt(0).and(code.get(nearest.distance, at.sub(1)).gt(distance)),
          (at) => {
            place(at, code.get(nearest.distance, at.sub(1)), code.get(nearest.outcome, at.sub(1)));
            return [at.sub(1)];
          },
        );
        place(free, distance, code.get(this.#states[values.length], state));
      });
    });
    return code.reduce(0, last + 1, [code.real(0)], (at, sum) => [
      sum.add(code.get(nearest.outcome, at).apply("div", last + 1)),
    ]);
  }

  spans(): SavedSpan[] {
    return [];
  }
}

const DAY_SECONDS = 86_400;
const WEEK_SECONDS = 7 * DAY_SECONDS;
/** The years for which a zone's rules are kept. */
const YEARS = [1900, 2116];
const THURSDAY = 4;

/** Each offset of a zone from UTC, in seconds, with the second at which it ends. */
function offsetsOf(zone: string): number[][] {
  if (zone === "UTC") return [[0, Infinity]];
  const offsetAt = (second: number): number => Math.round(60 * tzOffset(zone, new Date(1000 * second)));
  const [first, last] = YEARS.map((year) => Date.UTC(year, 0) / 1000);
  const offsets: number[][] = [];
  let offset = offsetAt(first);
  for (let start = first; start < last; ) {
    let end = start + WEEK_SECONDS;
    if (offsetAt(end) !== offset) {
      for (let low = start; end - low > 1; ) {
        const middle = Math.floor((low + end) / 2);
        if (offsetAt(middle) === offset) low = middle;
        else end = middle;
      }
      offsets.push([offset, end]);
      offset = offsetAt(end);
    }
    start = end;
  }
  return [...offsets, [offset, Infinity]];
}

export interface CalendarUse {
  readonly node: Node;
  readonly field: "timeOfDay" | "dayOfWeek";
}

/** The local time in one zone. */
export class Calendar implements Stateful {
  readonly operands = [];
  readonly results: readonly Node[];
  readonly size = 50;
  readonly #uses: readonly CalendarUse[];
  readonly #time: Field;
  readonly #offsets: readonly Field[];
  /** The offset that held on the last row. A snapshot may outlive the zone's rules, so it does not keep this. */
  readonly #current: Field;

  constructor({ memory, clock }: StatefulSetting, zone: string, uses: readonly CalendarUse[]) {
    this.results = uses.map(({ node }) => node);
    this.#uses = uses;
    this.#time = clock.time;
    this.#offsets = memory.constants(offsetsOf(zone), Infinity);
    this.#current = memory.cell("scratch", "int64");
  }

  restart(): void {}

  step(code: KernelWriter): Quantity[] {
    const [offsets, ends] = this.#offsets;
    const time = code.get(this.#time);
    const second = floorTo(time, 1e9).apply("div", 1e9).as("float64");
    const last = code.get(this.#current);
    const [current] = code.while(
      [
        last
          .gt(0)
          .and(second.ge(code.get(ends, last.sub(1))))
          .choose(last, 0),
      ],
      (index) => second.ge(code.get(ends, index)),
      (index) => [index.add(1)],
    );
    code.set(this.#current, current);
    const local = time.add(code.get(offsets, current).as("int64").mul(1e9));
    const midnight = floorTo(local, DAY_SECONDS * 1e9);
    // 1970 began on a Thursday.
    const sinceMonday = midnight.apply("div", DAY_SECONDS * 1e9).add(THURSDAY - 1);
    return this.#uses.map(({ field }) =>
      field === "timeOfDay"
        ? local.sub(midnight).as("float64").apply("div", 1e9)
        : sinceMonday.sub(floorTo(sinceMonday, 7)).add(1).as("float64"),
    );
  }

  spans(): SavedSpan[] {
    return [];
  }
}
