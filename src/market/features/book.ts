import type { Feature, FeatureDefinition, View } from "./feature.ts";

export const BASIS_POINTS = 1e4;

const instant = (depth: number, update: Feature["update"]): Feature => ({ depth, memory: 0, update });

function level(values: (view: View) => Float64Array): FeatureDefinition {
  return (args) => {
    const depth = args.count();
    return instant(depth, (view, row, at) => {
      row[at] = values(view)[depth - 1];
    });
  };
}

function imbalance(depth: number): Feature {
  return instant(depth, ({ bidSizes, askSizes }, row, at) => {
    let bids = 0;
    let asks = 0;
    for (let i = 0; i < depth; i++) {
      bids += bidSizes[i];
      asks += askSizes[i];
    }
    row[at] = (bids - asks) / (bids + asks);
  });
}

/** The features that need only the present tick. */
export const INSTANT_FEATURES: Readonly<Record<string, FeatureDefinition>> = {
  mid: () =>
    instant(1, (view, row, at) => {
      row[at] = view.mid;
    }),
  spread: () =>
    instant(1, (view, row, at) => {
      row[at] = (BASIS_POINTS * (view.askPrices[0] - view.bidPrices[0])) / view.mid;
    }),
  microprice: () =>
    instant(1, ({ bidPrices, bidSizes, askPrices, askSizes }, row, at) => {
      row[at] = bidPrices[0] + ((askPrices[0] - bidPrices[0]) * bidSizes[0]) / (bidSizes[0] + askSizes[0]);
    }),
  imbalance: (args) => imbalance(args.count()),
  bidPrice: level((view) => view.bidPrices),
  bidSize: level((view) => view.bidSizes),
  askPrice: level((view) => view.askPrices),
  askSize: level((view) => view.askSizes),
  column(args) {
    const column = args.column();
    return instant(0, (view, row, at) => {
      row[at] = view.columns[column];
    });
  },
};
