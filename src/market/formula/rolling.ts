// Statistics over a window of rows or of time.
import type { Node } from "../../graph/node.ts";
import type { Ops } from "../../graph/ops.ts";
import type { FormulaCall, FormulaFunction, FormulaFunctions } from "./call.ts";
import { isNumber, zeroOrNan } from "./elementwise.ts";
import {
  type Domain,
  FEED,
  type FeatureGraph,
  type OrderQuery,
  type Rounding,
  type Window,
  type WindowFold,
} from "./graph.ts";

const NANOS_PER_SECOND = 1e9;

/**
 * One window over some series. Moments are measured from a pivot that lies in the window, so a price of 60,000.005
 * keeps its variance, and a constant has none.
 */
export class Rolling {
  readonly #graph: FeatureGraph;
  readonly #ops: Ops;
  readonly #window: Window;
  /** All its folds start again together, which gives them the same pivots. */
  readonly #domain: Domain;
  readonly #series: readonly Node[];

  constructor({ graph, ops, instrument }: FormulaCall, series: readonly Node[], window: Window) {
    this.#graph = graph;
    this.#ops = ops;
    this.#window = window;
    this.#series = series;
    const { domain } = graph.joined(series);
    this.#domain = domain.sources.length > 0 ? domain : graph.domain([graph.source(instrument, FEED)]);
  }

  count(): Node {
    return this.#fold("count");
  }

  sum(x: Node): Node {
    return this.#fold("sum", x);
  }

  mean(x: Node): Node {
    const ops = this.#ops;
    const pivot = this.#fold("pivot", x);
    const deviations = this.#fold("deviations", x);
    // The first form is exact for a constant, and the second for whole numbers.
    const total = ops.add(ops.mul(pivot, this.#size()), deviations);
    return ops.where(ops.apply("eq", deviations, 0), pivot, ops.div(total, this.#size()));
  }

  covariance(x: Node, y: Node): Node {
    return this.#ops.mul(this.#comoment(x, y), this.#ops.div(1, this.#ops.sub(this.#size(), 1)));
  }

  deviation(x: Node): Node {
    return this.#ops.apply("sqrt", this.covariance(x, x));
  }

  zscore(x: Node): Node {
    return this.#ops.div(this.#centred(x), this.deviation(x));
  }

  correlation(x: Node, y: Node): Node {
    const ops = this.#ops;
    return ops.div(this.covariance(x, y), ops.mul(this.deviation(x), this.deviation(y)));
  }

  /** For each row, or for each second of a window over time. */
  slope(y: Node): Node {
    const slope = this.#slope(y);
    return "rows" in this.#window ? slope : this.#ops.mul(slope, NANOS_PER_SECOND);
  }

  rSquared(y: Node): Node {
    const ops = this.#ops;
    return ops.div(ops.mul(this.#slope(y), this.#comoment(this.#position(), y)), this.#comoment(y, y));
  }

  residual(y: Node): Node {
    const ops = this.#ops;
    const window = this.#window;
    const distance = "rows" in window ? (window.rows - 1) / 2 : this.#centred(this.#position());
    return ops.sub(this.#centred(y), ops.mul(this.#slope(y), distance));
  }

  extreme(fold: "min" | "max" | "argMin" | "argMax", x: Node): Node {
    return this.#unlessMissing(this.#fold(fold, x), x);
  }

  rank(x: Node): Node {
    return this.#unlessMissing(this.#order("rank", x), x);
  }

  quantile(x: Node, quantile: number, method: Method): Node {
    const ops = this.#ops;
    const pick = (rounding: Rounding): Node => this.#order({ quantile, rounding }, x);
    if (method !== "linear" && method !== "midpoint") return this.#unlessMissing(pick(ROUNDINGS[method]), x);
    const [low, high] = [pick("down"), pick("up")];
    const place = ops.mul(ops.sub(this.#size(), 1), quantile);
    const share = method === "linear" ? ops.sub(place, ops.apply("floor", place)) : 0.5;
    const between = ops.add(low, ops.mul(ops.sub(high, low), share));
    return this.#unlessMissing(ops.where(ops.apply("eq", low, high), low, between), x);
  }

  #size(): Node {
    return "rows" in this.#window ? this.#graph.real(this.#window.rows) : this.count();
  }

  #position(): Node {
    return this.#graph.primitive({ kind: "clock", field: "rows" in this.#window ? "rowNumber" : "sinceOrigin" });
  }

  #slope(y: Node): Node {
    const ops = this.#ops;
    const window = this.#window;
    const position = this.#position();
    const spread =
      "rows" in window ? this.#graph.real((window.rows ** 3 - window.rows) / 12) : this.#comoment(position, position);
    return ops.mul(this.#comoment(position, y), ops.div(1, spread));
  }

  /** The present value less the mean. */
  #centred(x: Node): Node {
    return this.#ops.sub(this.#ops.sub(x, this.#fold("pivot", x)), this.#meanDeviation(x));
  }

  #meanDeviation(x: Node): Node {
    return this.#ops.mul(this.#fold("deviations", x), this.#ops.div(1, this.#size()));
  }

  /** The sum of (x - mean of x) · (y - mean of y). */
  #comoment(x: Node, y: Node): Node {
    const ops = this.#ops;
    return ops.sub(this.#fold("products", x, y), ops.mul(this.#fold("deviations", x), this.#meanDeviation(y)));
  }

  /** Comparisons pass over NaN, so a sum finds whether the window holds one, or is not full yet. */
  #unlessMissing(value: Node, x: Node): Node {
    return this.#ops.add(value, this.sum(zeroOrNan(this.#ops, x)));
  }

  #order(query: OrderQuery, x: Node): Node {
    const sortable = this.#ops.where(isNumber(this.#ops, x), x, Infinity);
    return this.#primitive({ kind: "order", query }, [sortable]);
  }

  #fold(fold: WindowFold, ...operands: Node[]): Node {
    return this.#primitive({ kind: "fold", fold }, operands);
  }

  #primitive(
    operation: { kind: "fold"; fold: WindowFold } | { kind: "order"; query: OrderQuery },
    operands: Node[],
  ): Node {
    const graph = this.#graph;
    const window = this.#window;
    const span = "rows" in window ? { rows: window.rows - 1 } : window;
    const rules = "nanos" in window ? graph.rulesFor(window.nanos, this.#domain) : {};
    // The folds of a slow window must all skip the same rows, so each waits for every series.
    const read = graph.joined(rules.slow ? this.#series : operands);
    const facts = graph.warming({ ...read, domain: this.#domain }, span, rules);
    const primitive = { ...operation, window };
    return rules.slow ? graph.slowPrimitive(primitive, operands, facts) : graph.primitive(primitive, operands, facts);
  }
}

const ROUNDINGS = { nearest: "nearest", lower: "down", higher: "up" } as const;
const METHODS = ["nearest", "lower", "higher", "midpoint", "linear"] as const;
type Method = (typeof METHODS)[number];

const ofOne =
  (statistic: (rolling: Rolling, x: Node, call: FormulaCall) => Node): FormulaFunction =>
  (call) => {
    const x = call.series();
    return statistic(new Rolling(call, [x], call.window()), x, call);
  };

const ofTwo =
  (statistic: "correlation" | "covariance"): FormulaFunction =>
  (call) => {
    const [x, y] = [call.series(), call.series()];
    return new Rolling(call, [x, y], call.window())[statistic](x, y);
  };

export const ROLLING: FormulaFunctions = {
  rollingCount: (call) => new Rolling(call, [], call.window()).count(),
  rollingSum: ofOne((rolling, x) => rolling.sum(x)),
  rollingMean: ofOne((rolling, x) => rolling.mean(x)),
  rollingVar: ofOne((rolling, x) => rolling.covariance(x, x)),
  rollingStd: ofOne((rolling, x) => rolling.deviation(x)),
  rollingZscore: ofOne((rolling, x) => rolling.zscore(x)),
  rollingMin: ofOne((rolling, x) => rolling.extreme("min", x)),
  rollingMax: ofOne((rolling, x) => rolling.extreme("max", x)),
  rollingArgMin: ofOne((rolling, x) => rolling.extreme("argMin", x)),
  rollingArgMax: ofOne((rolling, x) => rolling.extreme("argMax", x)),
  rollingCov: ofTwo("covariance"),
  rollingCorr: ofTwo("correlation"),
  rollingSlope: ofOne((rolling, x) => rolling.slope(x)),
  rollingRsquared: ofOne((rolling, x) => rolling.rSquared(x)),
  rollingResidual: ofOne((rolling, x) => rolling.residual(x)),
  rollingRank: ofOne((rolling, x) => rolling.rank(x)),
  rollingMedian: ofOne((rolling, x) => rolling.quantile(x, 0.5, "linear")),
  rollingQuantile: ofOne((rolling, x, call) => {
    const quantile = call.number();
    if (quantile < 0 || quantile > 1) call.refuse(`expected a quantile from 0 to 1, not ${quantile}`);
    const asked = call.hasArgument() ? call.text() : "nearest";
    const method = METHODS.find((name) => name === asked);
    return rolling.quantile(x, quantile, method ?? call.refuse(`expected one of ${METHODS.join(", ")}, not ${asked}`));
  }),
};
