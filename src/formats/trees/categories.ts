// A model trained on a data frame's category columns splits on their codes, and its file keeps the values beside them.
import { tensorOf } from "../../base/tensor.ts";
import type { Node } from "../../graph/node.ts";
import type { Ops } from "../../graph/ops.ts";
import { check } from "../checks.ts";

/** By a feature's name or number, its categories in the order of their codes. */
export type CategoryLists = Readonly<Record<string, readonly (string | number)[]>>;

export type GivenCategories = "values" | "codes" | CategoryLists;

/** A column whose categories are numbers other than their codes, so that a number in a row could mean either. */
export interface CodedColumn {
  /** Undefined if the file leaves open which feature it is. */
  readonly feature: number | undefined;
  /** In the order of their codes. */
  readonly values: readonly number[];
}

/** Nothing for categories that equal their codes, nor for words, of which a row can hold only the codes. */
export function codedColumn(feature: number | undefined, categories: readonly unknown[]): CodedColumn[] {
  const values = categories.map((value) => (typeof value === "object" || value === "" ? Number.NaN : Number(value)));
  return values.some(Number.isNaN) || values.every((value, code) => value === code) ? [] : [{ feature, values }];
}

/** A value that training never met is missing. */
function codesOf(ops: Ops, column: Node, { feature, values }: CodedColumn): Node {
  const known = tensorOf(column.dtype, [values.length], values);
  check(
    new Set<unknown>(known.data).size === values.length,
    `${column.dtype} cannot tell the categories of feature ${feature} apart; say features: "float64", or give their codes`,
  );
  const matches = ops.apply("eq", column, ops.parameter(`values ${feature}`, known));
  const code = ops.reduceAxes("max", ops.where(matches, ops.iota(column.dtype, matches.shape, 1), -1), [1], true);
  return ops.where(ops.apply("lt", code, 0), Number.NaN, code);
}

/** The rows as the trees read them. `given` is what the user says that the rows hold. */
export function withCodes(ops: Ops, x: Node, columns: readonly CodedColumn[], given?: GivenCategories): Node {
  check(typeof given !== "object", "only CatBoost takes lists of categories; for this model, say values or codes");
  if (columns.length === 0 || given === "codes") return x;
  const listed = ({ values }: CodedColumn): string =>
    values.slice(0, 5).join(", ") + (values.length > 5 ? ", ..." : "");
  check(
    given,
    `the model was trained on the categories ${listed(columns[0])}, whose codes count from 0. Say which of the two the rows hold, with the option categories or the flag --categories: values or codes`,
  );
  const parts: Node[] = [];
  let next = 0;
  for (const column of columns) {
    const { feature } = column;
    check(
      feature !== undefined,
      `the file does not show which feature has the categories ${listed(column)}; give the rows as codes, and say categories: "codes"`,
    );
    parts.push(ops.slice(x, 1, next, feature - next), codesOf(ops, ops.slice(x, 1, feature, 1), column));
    next = feature + 1;
  }
  return ops.concat([...parts, ops.slice(x, 1, next, x.shape[1] - next)], 1);
}
