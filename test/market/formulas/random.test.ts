// polars is given our own values of each function's arguments. So rounding in one formula cannot flip a rank or a
// comparison in the next, and every function can be held to a tight bound however deep it lies.
import { expect, test } from "vitest";
import { range } from "../../../src/base/lists.ts";
import { forSeeds, type Random } from "../../support/random.ts";
import { askPolars, columnEvents, describePolars, firstMismatch, tableOf } from "./support.ts";

const ROWS = 1500;
/** By then every window is full, and every decay has forgotten how it began. */
const SETTLED = 700;

const words = (text: string): string[] => text.split(" ");
const OPERATORS = words("+ - * / < <= > >= == != and or");
const ARITIES: Record<string, number> = {
  ...Object.fromEntries(
    words("abs sqrt exp log log1p tanh sin cos floor ceil round sign not isNan").map((f) => [f, 1]),
  ),
  ...Object.fromEntries([...OPERATORS, ...words("pow min max fillNan")].map((f) => [f, 2])),
  where: 3,
};
const WINDOWED = [
  ...words("lag diff pctChange ema"),
  ...words("Sum Mean Std Var Min Max ArgMin ArgMax Zscore Count Corr Cov Slope Rsquared Residual Rank Median").map(
    (name) => `rolling${name}`,
  ),
];
const METHODS = words("nearest lower higher midpoint linear");
/** These can give huge or infinite values, which polars' running sums do not recover from. */
const UNBOUNDED = words("* / exp log log1p pow pctChange rollingVar rollingCov rollingSlope rollingZscore");

interface Step {
  name: string;
  function: string;
  of: (string | number)[];
  rows?: number;
  millis?: number;
  quantile?: number;
  interpolation?: string;
}

function formulaOf({ function: name, of, rows, millis, quantile, interpolation }: Step): string {
  if (OPERATORS.includes(name)) return `${of[0]} ${name} ${of[1]}`;
  if (name === "not") return `not ${of[0]}`;
  const rest = [rows, millis && `${millis}ms`, quantile, interpolation].filter((part) => part !== undefined);
  return `${name}(${[...(name === "rollingCount" ? [] : of), ...rest].join(", ")})`;
}

function randomColumns(random: Random): Record<string, number[]> {
  const walk = (next: (last: number) => number): number[] => {
    let value = 0;
    return range(ROWS).map(() => (value = next(value)));
  };
  return {
    noise: walk(() => 8 * random.uniform() - 4),
    ties: walk(() => random.int(-2, 2)),
    price: walk((last) => last + random.int(-1, 1)).map((ticks) => 60_000.005 + ticks / 100),
    steps: walk((last) => (random.chance(0.05) ? random.int(1, 9) / 10 : last)),
    holes: walk(() => (random.chance(0.01) ? Number.NaN : random.uniform())),
  };
}

/** Every function by rows and by time, of the columns or of earlier steps. */
function randomSteps(random: Random, columns: string[]): Step[] {
  const window = (byTime: boolean) =>
    byTime ? { millis: random.pick([1, 4, 9, 25]) } : { rows: random.pick([2, 3, 5, 8, 17]) };
  const wanted = [
    ...Object.keys(ARITIES).map((name) => ({ function: name })),
    ...[false, true].flatMap((byTime) => [
      ...WINDOWED.map((name) => ({ function: name, ...window(byTime) })),
      ...METHODS.map((interpolation) => ({
        function: "rollingQuantile",
        ...window(byTime),
        quantile: random.pick([0, 0.2, 0.25, 0.5, 0.8, 1]),
        interpolation,
      })),
    ]),
    { function: "decayedSum", millis: 9 },
  ];
  const steps: Step[] = [];
  const earlier = [...columns];
  const series = () => random.pick(random.chance(0.6) ? columns : earlier);
  for (const kind of random.shuffled(wanted)) {
    const arity = ARITIES[kind.function] ?? (/Corr|Cov/.test(kind.function) ? 2 : 1);
    const mayBeConstant = (i: number) => i > 0 && kind.function in ARITIES;
    const of = range(arity).map((i) =>
      mayBeConstant(i) && random.chance(0.3) ? random.pick([0, 1, -2, 0.5]) : series(),
    );
    steps.push({ ...kind, name: `f${steps.length}`, of });
    if (UNBOUNDED.includes(kind.function)) {
      steps.push({ name: `f${steps.length}`, function: "clip", of: [`f${steps.length - 1}`, -1000, 1000] });
    }
    earlier.push(`f${steps.length - 1}`);
  }
  return steps;
}

describePolars("random formulas", () => {
  test("equal polars", () =>
    forSeeds(4, async (random) => {
      let time = 0;
      const millis = range(ROWS).map(() => (time += random.chance(0.01) ? 40 : random.pick([0, 0, 1, 2, 5])));
      const columns = randomColumns(random);
      const names = Object.keys(columns);
      const steps = randomSteps(random, names);
      const define = names.map((name) => `${name} = column(${name})`);
      const features = steps.map((step) => `${step.name} = ${formulaOf(step)}`);
      const table = await tableOf({ define, features }, columnEvents(Object.values(columns), millis));
      const ours = Object.fromEntries(steps.map(({ name }, i) => [name, table.features[i]]));
      const theirs = askPolars("formulas", { millis, ...columns, ...ours }, { steps });
      const faults = steps.flatMap(({ name }, i) => {
        const allowed = (value: number, row: number) => 1e-12 * value + 1e-13 * (theirs[`${name} size`][row] || 0);
        return firstMismatch(features[i], ours[name], theirs[name], allowed, SETTLED);
      });
      expect(faults).toEqual([]);
      const filled = table.features.filter((column) => column.slice(SETTLED).some(Number.isFinite));
      expect(filled.length).toBeGreaterThan(0.8 * steps.length);
    }));
});
