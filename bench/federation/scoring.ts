// How good a model is, and whether a node would take it.
import { total } from "../../src/base/lists.ts";
import { GATES, type GateOptions, type Judgement, judge } from "../../src/edge/trial/gates.ts";
import { ComparisonTally, HealthTally } from "../../src/edge/trial/tallies.ts";
import type { Rows } from "../../src/train/index.ts";
import type { Model } from "./methods.ts";
import { FEATURES, HORIZON, type Site } from "./sites.ts";

export const mean = (values: readonly number[]): number => total(values) / values.length;

function forecasts({ trainer, parameters }: Model, rows: Rows): Float32Array {
  trainer.setParameters(parameters);
  return trainer.evaluate(rows).predictions;
}

/** R² in percent, against a forecast of no change. */
function explained(predictions: Float32Array, { targets }: Rows): number {
  const missed = targets.reduce((sum, label, i) => sum + (label - predictions[i]) ** 2, 0);
  return 100 * (1 - missed / targets.reduce((sum, label) => sum + label ** 2, 0));
}

export const scoreOf = (model: Model, rows: Rows): number => explained(forecasts(model, rows), rows);

/** The test score of the least-squares line through zero from the top level's imbalance to the label. */
export function imbalanceScore({ training, test }: Site): number {
  const column = FEATURES.indexOf("imbalance(1)");
  const imbalanceIn = ({ features, targets }: Rows): Float32Array =>
    targets.map((_, row) => features[row * FEATURES.length + column]);
  const known = imbalanceIn(training);
  const timesKnown = (values: Float32Array): number => values.reduce((sum, value, i) => sum + value * known[i], 0);
  const slope = timesKnown(training.targets) / timesKnown(known);
  return explained(
    imbalanceIn(test).map((imbalance) => slope * imbalance),
    test,
  );
}

export interface Trial extends GateOptions {
  /** The share of the validation period that has passed when the model is offered. */
  readonly start?: number;
}

/** A node's word on a federated model: as in a rollout, the first that is not in doubt. */
export function verdictOn({ shadow }: Site, present: Model, offered: Model, trial: Trial = {}): Judgement["verdict"] {
  const { start = 0, ...options } = trial;
  const gates = GATES.parse({ quality: "squared-error", maxDisagreement: 1, mustBeat: true, ...options });
  const comparison = new ComparisonTally({ quality: gates.quality, horizon: HORIZON, feeBp: 0, thresholds: [0, 0] });
  const health = new HealthTally();
  const [running, candidate] = [present, offered].map((model) => forecasts(model, shadow.rows));
  const [first, last] = [shadow.ticks[0].time, shadow.ticks[shadow.ticks.length - 1].time];
  const offeredAt = first + start * (last - first);
  let nextLook = offeredAt;
  for (const [i, tick] of shadow.ticks.entries()) {
    if (tick.time < offeredAt) continue;
    comparison.add(tick, running[i], candidate[i]);
    if (tick.status === "ready") health.add(1, Number.isFinite(candidate[i]) ? "score" : "non-finite");
    if (tick.time < nextLook) continue;
    nextLook = tick.time + HORIZON;
    const { verdict } = judge({ health: health.result(), comparison: comparison.result() }, gates);
    if (verdict !== "inconclusive") return verdict;
  }
  return "inconclusive";
}
