import type { Node } from "../../graph/node.ts";
import type { Ops } from "../../graph/ops.ts";
import { choose } from "../checks.ts";
import { indexOfExtreme } from "../onnx/operators/reductions.ts";
import { exponential, identity, type Link, logistic, softmax } from "./booster.ts";

export interface XgboostObjective {
  readonly link: Link;
  /** `base_score` is stored as a row of predictions, and this makes one of them a raw score. */
  readonly unlink: (prediction: number, output: number, row: readonly number[]) => number;
}

const RAW: XgboostObjective = { link: identity, unlink: (score) => score };
const LOGISTIC: XgboostObjective = { link: logistic, unlink: (p) => Math.log(p / (1 - p)) };
const EXPONENTIAL: XgboostObjective = { link: exponential, unlink: Math.log };

/** Place k takes the least score that more than k scores do not exceed. */
function ascending(ops: Ops, scores: Node): Node {
  const [rows, width] = scores.shape;
  const [across, down] = [ops.reshape(scores, [rows, 1, width]), ops.reshape(scores, [rows, width, 1])];
  const counts = ops.reduceAxes("add", ops.cast(ops.apply("le", down, across), scores.dtype), [1], true);
  const isLateEnough = ops.apply("lt", ops.iota(scores.dtype, [width, 1], 0), counts);
  return ops.reduceAxes("min", ops.where(isLateEnough, across, ops.reduceAxes("max", across, [2], true)), [2]);
}

const LEAST_GAP = 1e-6;

/** The first score is the lowest expectile, and each of the others gives the positive gap to the next. */
const EXPECTILES: XgboostObjective = {
  link(ops, scores) {
    if (scores.shape[1] === 1) return scores;
    const gaps = ops.add(ops.apply("softplus", ops.slice(scores, 1, 1, scores.shape[1] - 1)), LEAST_GAP);
    return ops.cumulative("add", ops.concat([ops.slice(scores, 1, 0, 1), gaps], 1), 1);
  },
  unlink(expectile, output, row) {
    if (output === 0) return expectile;
    const gap = Math.max(expectile - row[output - 1] - LEAST_GAP, LEAST_GAP);
    return gap + Math.log(-Math.expm1(-gap));
  },
};

const OBJECTIVES: Readonly<Record<string, XgboostObjective>> = {
  "reg:squarederror": RAW,
  "reg:linear": RAW,
  "reg:squaredlogerror": RAW,
  "reg:pseudohubererror": RAW,
  "reg:absoluteerror": RAW,
  "reg:quantileerror": { ...RAW, link: (ops, scores) => (scores.shape[1] > 1 ? ascending(ops, scores) : scores) },
  "reg:expectileerror": EXPECTILES,
  "reg:logistic": LOGISTIC,
  "reg:gamma": EXPONENTIAL,
  "reg:tweedie": EXPONENTIAL,
  "count:poisson": EXPONENTIAL,
  "survival:cox": EXPONENTIAL,
  "survival:aft": EXPONENTIAL,
  "binary:logistic": LOGISTIC,
  "binary:logitraw": RAW,
  "binary:hinge": { ...RAW, link: (ops, scores) => ops.apply("lt", 0, scores) },
  "multi:softprob": { ...RAW, link: softmax },
  "multi:softmax": { ...RAW, link: (ops, scores) => indexOfExtreme(ops, "max", scores, 1) },
  "rank:pairwise": RAW,
  "rank:ndcg": RAW,
  "rank:map": RAW,
};

/** As the version that wrote the file has it. Quantiles have been sorted since 3.4. */
export function objectiveOf(name: string, [major, minor]: readonly number[]): XgboostObjective {
  const sortsQuantiles = major > 3 || (major === 3 && minor >= 4);
  return name === "reg:quantileerror" && !sortsQuantiles ? RAW : choose("the objective", name, OBJECTIVES);
}
