// LightGBM's Python package lists the categories of a frame's columns, in order, but not which columns those were.
import { range } from "../../base/lists.ts";
import { check, refuse } from "../checks.ts";
import { type CodedColumn, codedColumn } from "./categories.ts";

function listsIn(footer: string): unknown[][] {
  const [, json = "null"] = /^pandas_categorical:(.*)$/m.exec(footer) ?? [];
  try {
    const lists: unknown = JSON.parse(json) ?? [];
    if (Array.isArray(lists) && lists.every(Array.isArray)) return lists;
  } catch {}
  return refuse("its pandas_categorical is damaged; copy or save it again");
}

/** How many categories a feature must have had, by its entry in `feature_infos`. Infinite if it did not hold codes. */
function leastCategories(info: string): number {
  if (info === "none") return 0;
  const isRange = info.startsWith("[");
  const seen = (isRange ? info.slice(1, -1) : info).split(":").map(Number);
  const areCodes = seen.every((code) => Number.isInteger(code) && code >= (isRange ? 0 : -1));
  return areCodes ? seen.reduce((most, code) => Math.max(most, code + 1), 0) : Infinity;
}

/** `infos` is the header's `feature_infos`, and `footer` is all that follows the trees. */
export function pandasColumns(infos: readonly string[], footer: string): CodedColumn[] {
  check(
    !footer.includes("\nparameters:") || footer.includes("\nend of parameters"),
    'it lacks the line "end of parameters", so it is cut short; copy or save it again',
  );
  const lists = listsIn(footer);
  const features = range(infos.length);
  const least = infos.map(leastCategories);
  const fits = (list: number, feature: number): boolean => least[feature] <= lists[list].length;
  const named = new Set(
    /^\[categorical_feature: (.*)\]/m
      .exec(footer)?.[1]
      .match(/(?<=^|,)\d+(?=,|$)/g)
      ?.map(Number),
  );
  const declared = features.filter((feature) => named.has(feature) || /^-?\d/.test(infos[feature]));
  if (declared.length === lists.length && declared.every((feature, list) => fits(list, feature)))
    return lists.flatMap((categories, list) => codedColumn(declared[list], categories));

  // An ordered category is trained on as a number. A list's feature is certain if matching from either end finds it.
  const match = (listOrder: readonly number[], featureOrder: readonly number[]): (number | undefined)[] => {
    let next = 0;
    return listOrder.map((list) => {
      while (next < featureOrder.length && !fits(list, featureOrder[next])) next++;
      return featureOrder[next++];
    });
  };
  const earliest = match(range(lists.length), features);
  const latest = match(range(lists.length).reverse(), features.toReversed()).reverse();
  return lists.flatMap((categories, i) => codedColumn(earliest[i] === latest[i] ? earliest[i] : undefined, categories));
}
