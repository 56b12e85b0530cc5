// From raw scores to what CatBoost's `predict_proba` gives for a classifier, and its `predict` for any other model.
import { range } from "../../../base/lists.ts";
import { refuse } from "../../checks.ts";
import { type Booster, exponential, identity, type Link, logistic, softmax } from "../booster.ts";
import { find, list, number, numbers, text } from "../document.ts";
import { counted, MAX_OUTPUTS } from "../splits.ts";
import type { CatBoostModel } from "./model.ts";

/** The mean, and the variance from the logarithm of the deviation. */
const withVariance: Link = (ops, scores) =>
  ops.concat([ops.slice(scores, 1, 0, 1), ops.apply("exp", ops.mul(ops.slice(scores, 1, 1, 1), 2))], 1);

/** CatBoost gives the raw scores of every other loss. */
const LINKS: ReadonlyMap<string, Link> = new Map([
  ["Logloss", logistic],
  ["CrossEntropy", logistic],
  ["Focal", logistic],
  ["MultiLogloss", logistic],
  ["MultiCrossEntropy", logistic],
  ["MultiClassOneVsAll", logistic],
  ["MultiClass", softmax],
  ["Poisson", exponential],
  ["Tweedie", exponential],
  ["RMSEWithUncertainty", withVariance],
]);

function parsedInfo(model: CatBoostModel, key: string): unknown {
  const value = model.info(key);
  try {
    return typeof value === "string" ? JSON.parse(value || "null") : value;
  } catch {
    return refuse(`its ${key} are not valid JSON; copy or save it again`);
  }
}

/** A class that training never met has no score of its own, and a probability of 0. */
const withAbsentClasses =
  (link: Link, present: readonly number[], count: number): Link =>
  (ops, scores) => {
    const given = link(ops, scores);
    const none = ops.full(given.dtype, [given.shape[0], 1], 0);
    return ops.concat(
      range(count).map((label) => (present.includes(label) ? ops.slice(given, 1, present.indexOf(label), 1) : none)),
      1,
    );
  };

export function readLoss(model: CatBoostModel): Pick<Booster, "link" | "classes"> {
  const loss = text(
    parsedInfo(model, "loss_function") ?? find(parsedInfo(model, "params"), "loss_function"),
    "type",
    "",
  );
  const labels = parsedInfo(model, "class_params") ?? parsedInfo(model, "multiclass_params");
  const names = list(labels, "class_names", []);
  const present = numbers(labels, "class_to_label", []);
  // With a loss of the user's own, only its classes show that a model is a classifier.
  const isOwn = loss === "" || loss.includes("UserDefined");
  const link = LINKS.get(loss) ?? (isOwn && present.length > 0 ? (model.outputs > 1 ? softmax : logistic) : identity);
  if (link === identity || loss === "MultiLogloss" || loss === "MultiCrossEntropy") return { link };

  const count = counted(number(labels, "classes_count", 0) || names.length, "its number of classes", 0, MAX_OUTPUTS);
  const numbered =
    names.length === 0 ? (count > 0 ? range(count) : present) : names.filter((name) => typeof name === "number");
  const classes = numbered.length >= names.length ? numbered : names.map(String);
  const hasAbsent = model.outputs > 1 && count > model.outputs;
  return {
    link: hasAbsent ? withAbsentClasses(link, present, count) : link,
    classes: classes.length > 0 ? classes : undefined,
  };
}
