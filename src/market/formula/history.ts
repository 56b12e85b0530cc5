// Lags, and averages whose weights fade.
import type { Node } from "../../graph/node.ts";
import type { Ops } from "../../graph/ops.ts";
import type { FormulaCall, FormulaFunction, FormulaFunctions } from "./call.ts";
import { isFiniteNumber, isNumber } from "./elementwise.ts";
import type { FeatureGraph, Transition, WarmUpRules, Window } from "./graph.ts";
import { Rolling } from "./rolling.ts";

/** After this many time constants, what a fading sum has missed weighs under 1%. */
const DECAYS_TO_WARM = 5;

/** What has faded below this is 0. It would else become denormal, which native code flushes and WebAssembly keeps. */
const NEGLIGIBLE = 1e-100;

interface Fading {
  readonly taken: Node;
  readonly hold?: Node;
  readonly rules: WarmUpRules;
}

const unlessFaded = (ops: Ops, x: Node, least = NEGLIGIBLE): Node =>
  ops.where(ops.apply("lt", ops.apply("abs", x), least), 0, x);

const decayOver = (graph: FeatureGraph, nanos: number): Node => graph.primitive({ kind: "decay", nanos });
const warmAfter = (nanos: number): Window => ({ nanos: Math.ceil(DECAYS_TO_WARM * nanos) });

/** What a recurrence over `x` that fades by `nanos` takes of it: NaN while a break holds it. `written` is its time in the formula. */
function fading(graph: FeatureGraph, x: Node, nanos: number, written = nanos): Fading {
  const facts = graph.factsOf(x);
  const rules = graph.rulesFor(written, facts.domain);
  if (!rules.slow) return { taken: x, rules };
  const hold = graph.holdOf(graph.warming(facts, warmAfter(nanos), rules).warmUps[0]);
  return { taken: graph.ops.sub(x, hold), hold, rules };
}

/** `x` on the row before, or `initial` on the first. It needs no warm-up. */
export const previous = (graph: FeatureGraph, x: Node, initial = Number.NaN): Node =>
  graph.recurrence(`previous ${initial}`, [x], { rows: 0 }, [initial], (last) => ({ next: [x], value: last }));

export function lag(graph: FeatureGraph, x: Node, window: Window): Node {
  if ("rows" in window && window.rows === 1)
    return graph.recurrence("lag", [x], window, [Number.NaN], (last) => ({ next: [x], value: last }));
  return graph.primitive({ kind: "lag", window }, [x], graph.warming(graph.factsOf(x), window, { fromRow: true }));
}

/** The sum of `x` over all rows, each weighed by exp(-age / nanos). Nothing is subtracted, so no error builds up. */
export function decayedSum(graph: FeatureGraph, x: Node, nanos: number): Node {
  const { ops } = graph;
  const { hold, rules } = fading(graph, x, nanos);
  const step = (sum: Node): Transition => {
    const term = hold ? ops.where(isNumber(ops, hold), x, 0) : x;
    const next = ops.add(unlessFaded(ops, ops.mul(sum, decayOver(graph, nanos))), term);
    return { next: [next], value: hold ? ops.sub(next, hold) : next };
  };
  return graph.recurrence("decayedSum", [x], warmAfter(nanos), [0], step, rules);
}

/** Weights fall by 2 / (span + 1) with each row, and are divided by their sum. */
function emaOverRows(graph: FeatureGraph, x: Node, span: number): Node {
  const { ops } = graph;
  const counts = isFiniteNumber(ops, x);
  return graph.recurrence(
    `ema ${span}`,
    [x],
    { rows: Math.ceil((DECAYS_TO_WARM * span) / 2) },
    [0, 0],
    (mean, weight) => {
      const nextWeight = ops.add(ops.mul(weight, 1 - 2 / (span + 1)), 1);
      const nextMean = unlessFaded(ops, ops.add(mean, ops.div(ops.sub(x, mean), nextWeight)));
      return {
        next: [ops.where(counts, nextMean, mean), ops.where(counts, nextWeight, weight)],
        value: ops.where(counts, nextMean, Number.NaN),
      };
    },
  );
}

/** The old mean's share halves with each half-life since the last row that counted. */
function emaOverTime(graph: FeatureGraph, x: Node, halfLife: number): Node {
  const { ops } = graph;
  const nanos = halfLife / Math.LN2;
  const { taken, rules } = fading(graph, x, nanos, halfLife);
  const counts = isFiniteNumber(ops, taken);
  const step = (mean: Node, share: Node): Transition => {
    const kept = ops.mul(share, decayOver(graph, nanos));
    const nextMean = unlessFaded(ops, ops.add(mean, ops.mul(ops.sub(x, mean), ops.sub(1, kept))));
    return {
      next: [ops.where(counts, nextMean, mean), ops.where(counts, 1, kept)],
      value: ops.where(counts, nextMean, Number.NaN),
    };
  };
  return graph.recurrence("ema", [x], warmAfter(nanos), [0, 0], step, rules);
}

/** Standard deviations from the mean, both over rows whose weights fade with time, by Welford's update. */
function decayedZscore(graph: FeatureGraph, x: Node, nanos: number): Node {
  const { ops } = graph;
  const { taken, rules } = fading(graph, x, nanos);
  const counts = isFiniteNumber(ops, taken);
  const decay = decayOver(graph, nanos);
  const step = (weight: Node, mean: Node, squares: Node): Transition => {
    const fadedWeight = ops.mul(weight, decay);
    const fadedSquares = ops.mul(squares, decay);
    const surprise = ops.sub(x, mean);
    const nextWeight = ops.add(fadedWeight, 1);
    const nextMean = unlessFaded(ops, ops.add(mean, ops.div(surprise, nextWeight)));
    const distance = ops.sub(x, nextMean);
    const nextSquares = unlessFaded(ops, ops.add(fadedSquares, ops.mul(surprise, distance)), NEGLIGIBLE ** 2);
    const score = ops.div(distance, ops.apply("sqrt", ops.div(nextSquares, nextWeight)));
    return {
      next: [
        ops.where(counts, nextWeight, fadedWeight),
        ops.where(counts, nextMean, mean),
        ops.where(counts, nextSquares, fadedSquares),
      ],
      value: ops.where(counts, ops.where(ops.apply("lt", 0, nextSquares), score, 0), taken),
    };
  };
  return graph.recurrence("zscore", [x], warmAfter(nanos), [0, 0, 0], step, rules);
}

const windowOrOneRow = (call: FormulaCall): Window => (call.hasArgument() ? call.window() : { rows: 1 });

const lagged =
  (combine: (call: FormulaCall, now: Node, then: Node) => Node): FormulaFunction =>
  (call) => {
    const x = call.series();
    return combine(call, x, lag(call.graph, x, windowOrOneRow(call)));
  };

export const HISTORY: FormulaFunctions = {
  lag: lagged((_, __, then) => then),
  diff: lagged(({ ops }, now, then) => ops.sub(now, then)),
  pctChange: lagged(({ ops }, now, then) => ops.div(ops.sub(now, then), then)),
  ema(call) {
    const x = call.series();
    const window = call.window();
    return "rows" in window ? emaOverRows(call.graph, x, window.rows) : emaOverTime(call.graph, x, window.nanos);
  },
  decayedSum(call) {
    const { graph, ops } = call;
    const x = call.series();
    const counts = isFiniteNumber(ops, x);
    return ops.where(counts, decayedSum(graph, ops.where(counts, x, 0), call.duration()), Number.NaN);
  },
  zscore(call) {
    const x = call.series();
    const window = call.window();
    return "rows" in window ? new Rolling(call, [x], window).zscore(x) : decayedZscore(call.graph, x, window.nanos);
  },
  future(call) {
    const x = call.series();
    const { graph } = call;
    return graph.primitive({ kind: "future", window: windowOrOneRow(call) }, [x], {
      ...graph.factsOf(x),
      future: true,
    });
  },
};
