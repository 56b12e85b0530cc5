// The columns that CatBoost's trees read: the row itself, then the one-hot tests, then the CTRs.
import { getOrAdd, range, unique } from "../../../base/lists.ts";
import { tensorOf } from "../../../base/tensor.ts";
import type { Node } from "../../../graph/node.ts";
import type { Ops } from "../../../graph/ops.ts";
import { check, refuse } from "../../checks.ts";
import type { CategoryLists, GivenCategories } from "../categories.ts";
import { pickColumns } from "../columns.ts";
import { leastAbove } from "../thresholds.ts";
import { hashOfNumber, hashOfText } from "./city-hash.ts";
import { ctrColumns } from "./ctrs.ts";
import { areNumbers, knownHashes } from "./known-hashes.ts";
import { type Above, type CatBoostFeature, type CatBoostModel, type Equal, nameOf } from "./model.ts";

/** Below these, no other whole number rounds to the same float, and the text has at most 16 characters. */
const WHOLE_NUMBERS = { float32: { bound: 2 ** 24, digits: 8 }, float64: { bound: 1e15, digits: 15 } } as const;

function featureAt<F extends CatBoostFeature>(features: readonly F[], index: number): F {
  const feature = features[index];
  return feature?.index === index ? feature : refuse(`it uses feature ${index} of a kind, but does not list it`);
}

const integers = (ops: Ops, name: string, values: readonly number[]): Node =>
  ops.parameter(name, tensorOf("int32", [values.length], values));

/** The categories that the user lists for each feature. */
function listsByFeature(
  { categorical }: CatBoostModel,
  lists: CategoryLists,
): Map<CatBoostFeature, CategoryLists[string]> {
  return new Map(
    Object.entries(lists).map(([key, list]) => [
      categorical.find(({ name }) => name === key) ??
        categorical.find(({ column }) => `${column}` === key) ??
        refuse(
          `\`categories\` names "${key}", but the categorical features are: ${categorical.map(nameOf).join(", ")}`,
        ),
      list,
    ]),
  );
}

function requireNumbers(model: CatBoostModel, features: readonly CatBoostFeature[]): void {
  if (features.length === 0) return;
  const known = knownHashes(model);
  for (const feature of features) {
    const name = JSON.stringify(nameOf(feature));
    check(
      areNumbers(known.get(feature.index) ?? new Set()),
      `the categories of feature ${name} are words or large numbers, and CatBoost keeps only their hashes. List them, with the option categories or the flag --categories, as {${name}: ["first", "second"]}, and give each row's place in that list, from 0. If all are whole numbers, say categories: "values"`,
    );
  }
}

/** The hash of a column's category: [rows, 1] of int32. An index past the end of a table fails the run. */
function hashColumn(ops: Ops, x: Node, feature: CatBoostFeature, list: CategoryLists[string] | undefined): Node {
  const value = ops.slice(x, 1, feature.column, 1);
  const { bound, digits } = WHOLE_NUMBERS[x.dtype === "float64" ? "float64" : "float32"];
  const { origin } = ops;
  const wanted = list ? `a code from 0 to ${list.length - 1}` : `a whole number of a size below ${bound}`;
  ops.origin = `the category of feature ${nameOf(feature)}, which must be ${wanted}`;
  const isWhole = ops.apply("eq", ops.apply("floor", value), value);
  const inRange = list ? ops.apply("le", 0, value) : ops.apply("lt", ops.apply("abs", value), bound);
  const hashes = integers(ops, `hashes ${feature.column}`, list?.map((each) => hashOfText(`${each}`)) ?? [0]);
  const index = ops.where(ops.apply("and", isWhole, inRange), list ? value : ops.full(x.dtype, [], 0), hashes.shape[0]);
  const found = ops.gather(ops.broadcast(hashes, [...value.shape, ...hashes.shape]), ops.cast(index, "int32"));
  ops.origin = origin;
  return list ? found : ops.add(found, hashOfNumber(ops, value, digits));
}

/** Gives each distinct test a number. */
class Tests<Test> {
  readonly all: Test[] = [];
  private readonly numbers = new Map<string, number>();

  numberOf(test: Test): number {
    return getOrAdd(this.numbers, JSON.stringify(test), () => this.all.push(test) - 1);
  }
}

export function deriveColumns(model: CatBoostModel, ops: Ops, x: Node, categories?: GivenCategories): Node {
  const { oneHot, ctrs } = model;
  const lists = listsByFeature(model, typeof categories === "object" ? categories : {});
  const row = ops.cast(x, "float32");
  const [above, equal] = [new Tests<Above>(), new Tests<Equal>()];
  for (const { combination } of ctrs) {
    for (const test of combination.above) above.numberOf(test);
    for (const test of combination.equal) equal.numberOf(test);
  }
  const used = unique([
    ...[...oneHot, ...equal.all].map(({ index }) => index),
    ...ctrs.flatMap(({ combination }) => combination.categorical),
  ]);
  if (used.length + ctrs.length === 0) return row;
  check(used.length > 0, "its CTRs have no categorical feature");
  check(categories !== "codes", 'CatBoost keeps no codes; list the categories, as {"feature": ["first", "second"]}');
  const features = used.map((index) => featureAt(model.categorical, index));
  if (categories !== "values")
    requireNumbers(
      model,
      features.filter((feature) => !lists.has(feature)),
    );

  const hashes = ops.concat(
    features.map((feature) => hashColumn(ops, x, feature, lists.get(feature))),
    1,
  );
  const places = new Map(used.map((index, place) => [index, place]));
  const placeOf = (index: number): number => places.get(index) ?? 0;
  const areEqual = (name: string, tests: readonly Equal[]): Node => {
    const picked = pickColumns(
      ops,
      hashes,
      integers(
        ops,
        `${name} features`,
        tests.map(({ index }) => placeOf(index)),
      ),
    );
    return ops.apply(
      "eq",
      picked,
      integers(
        ops,
        `${name} hashes`,
        tests.map(({ hash }) => hash),
      ),
    );
  };
  const areAbove = (tests: readonly Above[]): Node => {
    const numeric = tests.map(({ index }) => featureAt(model.numeric, index));
    const picked = pickColumns(
      ops,
      row,
      integers(
        ops,
        "combined columns",
        numeric.map(({ column }) => column),
      ),
    );
    const floats = (name: string, value: (i: number) => number): Node =>
      ops.parameter(name, tensorOf("float32", [tests.length], range(tests.length).map(value)));
    const standIns = floats("combined stand-ins", (i) => (numeric[i].nanIsHighest ? Infinity : -Infinity));
    const thresholds = floats("combined borders", (i) => leastAbove(tests[i].border, false, "float32"));
    return ops.apply("le", thresholds, ops.where(ops.apply("eq", picked, picked), picked, standIns));
  };

  const parts = [row, ops.cast(areEqual("one-hot", oneHot), "float32")];
  if (ctrs.length === 0) return ops.concat(parts, 1);
  const tests = [areAbove(above.all), areEqual("combined", equal.all)].map((holds) => ops.cast(holds, "int32"));
  const values = ctrColumns(ops, ctrs, ops.concat([hashes, ...tests], 1), (combination) => [
    ...combination.categorical.map(placeOf),
    ...combination.above.map((test) => used.length + above.numberOf(test)),
    ...combination.equal.map((test) => used.length + above.all.length + equal.numberOf(test)),
  ]);
  return ops.concat([...parts, values], 1);
}
