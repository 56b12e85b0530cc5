// What formulas read of an instrument's book and trades, and of the clock.
import { range } from "../../base/lists.ts";
import { isTimeZone } from "../../data/time.ts";
import type { Node } from "../../graph/node.ts";
import type { FormulaCall, FormulaFunction, FormulaFunctions } from "./call.ts";
import { isNumber } from "./elementwise.ts";
import { FEED, type FeatureGraph, LAST_TRADE, type LevelField, type TradeField } from "./graph.ts";
import { decayedSum, lag, previous } from "./history.ts";
import { Rolling } from "./rolling.ts";

export const BASIS_POINTS = 1e4;

type Reader = Pick<FormulaCall, "graph" | "ops" | "instrument">;

/** A level counts from 1. It is trusted only while the book knows `depth` levels. */
const level = ({ graph, instrument }: Reader, field: LevelField, number = 1, depth = number): Node =>
  graph.read(graph.source(instrument, depth), field, number - 1);

const trades = ({ graph, instrument }: Reader, field: TradeField, depth = FEED): Node =>
  graph.read(graph.source(instrument, depth), field);

export const mid = (reader: Reader): Node =>
  reader.ops.mul(reader.ops.add(level(reader, "bidPrices"), level(reader, "askPrices")), 0.5);

export const basisPoints = ({ ops }: Reader, price: Node, base: Node): Node =>
  ops.mul(BASIS_POINTS, ops.sub(ops.div(price, base), 1));

/** 1 on the first row after the sources of `x` have started, and 0 from then on. */
export const isFirst = (graph: FeatureGraph, x: Node): Node =>
  graph.recurrence("first", [x], { rows: 0 }, [1], (first) => ({ next: [graph.real(0)], value: first }));

/** Size bought less size sold since the row before, which the first row does not have. */
export function flow(reader: Reader, depth: number): Node {
  const { graph, ops } = reader;
  const net = ops.sub(trades(reader, "buyVolume", depth), trades(reader, "sellVolume", depth));
  return ops.mul(net, ops.sub(1, isFirst(graph, net)));
}

/** Size that joined the best bid or left the best ask, less the reverse. Comparisons with the first row's NaN are false. */
function orderFlow(reader: Reader): Node {
  const { graph, ops } = reader;
  const [bid, bidSize] = [level(reader, "bidPrices"), level(reader, "bidSizes")];
  const [ask, askSize] = [level(reader, "askPrices"), level(reader, "askSizes")];
  const [lastBid, lastAsk] = [previous(graph, bid), previous(graph, ask)];
  const ifAtMost = (a: Node, b: Node, size: Node): Node => ops.where(ops.apply("le", a, b), size, 0);
  const bids = ops.sub(ifAtMost(lastBid, bid, bidSize), ifAtMost(bid, lastBid, previous(graph, bidSize)));
  return ops.add(ops.sub(bids, ifAtMost(ask, lastAsk, askSize)), ifAtMost(lastAsk, ask, previous(graph, askSize)));
}

const atLevel =
  (field: LevelField): FormulaFunction =>
  (call) =>
    level(call, field, call.count());

const calendar =
  (field: "timeOfDay" | "dayOfWeek"): FormulaFunction =>
  (call) => {
    const zone = call.hasArgument() ? call.text() : "UTC";
    if (!isTimeZone(zone)) call.refuse(`expected a zone such as America/New_York, not ${zone}`);
    return call.graph.primitive({ kind: "calendar", field, zone });
  };

export const MARKET: FormulaFunctions = {
  mid,
  spread(call) {
    const { ops } = call;
    return ops.div(ops.mul(BASIS_POINTS, ops.sub(level(call, "askPrices"), level(call, "bidPrices"))), mid(call));
  },
  microprice(call) {
    const { ops } = call;
    const [bid, bidSize] = [level(call, "bidPrices"), level(call, "bidSizes")];
    const weighted = ops.mul(ops.sub(level(call, "askPrices"), bid), bidSize);
    return ops.add(bid, ops.div(weighted, ops.add(bidSize, level(call, "askSizes"))));
  },
  imbalance(call) {
    const { ops } = call;
    const depth = call.count();
    const total = (field: LevelField): Node =>
      range(depth)
        .map((i) => level(call, field, i + 1, depth))
        .reduce((sum, size) => ops.add(sum, size));
    const [bids, asks] = [total("bidSizes"), total("askSizes")];
    return ops.div(ops.sub(bids, asks), ops.add(bids, asks));
  },
  bidPrice: atLevel("bidPrices"),
  bidSize: atLevel("bidSizes"),
  askPrice: atLevel("askPrices"),
  askSize: atLevel("askSizes"),
  fromMid: (call) => basisPoints(call, call.formula(), mid(call)),
  return: (call) => basisPoints(call, mid(call), lag(call.graph, mid(call), call.window())),
  volatility(call) {
    const { graph, ops } = call;
    const move = basisPoints(call, mid(call), previous(graph, mid(call)));
    return ops.apply(
      "sqrt",
      decayedSum(graph, ops.where(isNumber(ops, move), ops.mul(move, move), 0), call.duration()),
    );
  },
  ofi: (call) => decayedSum(call.graph, orderFlow(call), call.duration()),
  tradeFlow: (call) => decayedSum(call.graph, flow(call, 1), call.duration()),

  tradeCount: (call) => trades(call, "tradeCount"),
  tradeVolume: (call) => trades(call, "tradeVolume"),
  buyVolume: (call) => trades(call, "buyVolume"),
  sellVolume: (call) => trades(call, "sellVolume"),
  tradeValue: (call) => trades(call, "tradeValue"),
  tradePrice: (call) => trades(call, "tradePrice", LAST_TRADE),
  tradeSize: (call) => trades(call, "tradeSize", LAST_TRADE),
  tradeSide: (call) => trades(call, "tradeSide", LAST_TRADE),
  vwap(call) {
    const [value, volume] = [trades(call, "tradeValue"), trades(call, "tradeVolume")];
    const rolling = new Rolling(call, [value], call.window());
    return call.ops.div(rolling.sum(value), rolling.sum(volume));
  },

  elapsed: ({ graph, ops }) => ops.div(graph.primitive({ kind: "clock", field: "elapsed" }), 1e9),
  timeOfDay: calendar("timeOfDay"),
  dayOfWeek: calendar("dayOfWeek"),
};
