// Writes the two example pipelines whose formulas repeat over windows or levels: node examples/write-pipelines.js
import { writeFileSync } from "node:fs";
import { join } from "node:path";

const WINDOWS = [5, 10, 20, 30, 60];

/** Qlib gives no correlation for a series that hardly moves. */
const moves = (series) => `rollingStd(${series}, W) > 2e-5`;
const correlation = (x, y) => `where(${moves(x)} and ${moves(y)}, rollingCorr(${x}, ${y}, W), nan)`;
const shareOf = (part, change) => `${part} / (rollingSum(abs(${change}), W) + tiny)`;
const rises = (change) => `rollingSum(max(${change}, 0), W)`;
const falls = (change) => `rollingSum(max(-${change}, 0), W)`;

/** Each is taken at every window W. */
const ROLLING = {
  ROC: "lag(close, W) / close",
  MA: "rollingMean(close, W) / close",
  STD: "rollingStd(close, W) / close",
  BETA: "rollingSlope(close, W) / close",
  RSQR: `where(${moves("close")}, rollingRsquared(close, W), nan)`,
  RESI: "rollingResidual(close, W) / close",
  MAX: "rollingMax(high, W) / close",
  MIN: "rollingMin(low, W) / close",
  QTLU: "rollingQuantile(close, W, 0.8, linear) / close",
  QTLD: "rollingQuantile(close, W, 0.2, linear) / close",
  RANK: "rollingRank(close, W) / W",
  RSV: "(close - rollingMin(low, W)) / (rollingMax(high, W) - rollingMin(low, W) + tiny)",
  IMAX: "(rollingArgMax(high, W) + 1) / W",
  IMIN: "(rollingArgMin(low, W) + 1) / W",
  IMXD: "(rollingArgMax(high, W) - rollingArgMin(low, W)) / W",
  CORR: correlation("close", "logVolume"),
  CORD: correlation("growth", "volumeGrowth"),
  CNTP: "rollingMean(change > 0, W)",
  CNTN: "rollingMean(change < 0, W)",
  CNTD: "rollingMean(change > 0, W) - rollingMean(change < 0, W)",
  SUMP: shareOf(rises("change"), "change"),
  SUMN: shareOf(falls("change"), "change"),
  SUMD: shareOf(`(${rises("change")} - ${falls("change")})`, "change"),
  VMA: "rollingMean(volume, W) / (volume + tiny)",
  VSTD: "rollingStd(volume, W) / (volume + tiny)",
  WVMA: "rollingStd(weightedMove, W) / (rollingMean(weightedMove, W) + tiny)",
  VSUMP: shareOf(rises("volumeChange"), "volumeChange"),
  VSUMN: shareOf(falls("volumeChange"), "volumeChange"),
  VSUMD: shareOf(`(${rises("volumeChange")} - ${falls("volumeChange")})`, "volumeChange"),
};

/** The 158 features of Qlib's Alpha158, with its names, in its order, and its label. */
const alpha158 = {
  name: "alpha158",
  define: [
    ...["open", "high", "low", "close", "volume"].map((name) => `${name} = column(${name})`),
    // Few files of bars have it. If yours does, write column(vwap).
    "vwap = (high + low + close) / 3",
    "tiny = 1e-12",
    "length = high - low + tiny",
    "upperWick = high - max(open, close)",
    "lowerWick = min(open, close) - low",
    "shift = 2 * close - high - low",
    "change = diff(close)",
    "growth = close / lag(close)",
    "logVolume = log(volume + 1)",
    "volumeChange = diff(volume)",
    "volumeGrowth = log(volume / lag(volume) + 1)",
    "weightedMove = abs(growth - 1) * volume",
  ],
  features: [
    "KMID = (close - open) / open",
    "KLEN = (high - low) / open",
    "KMID2 = (close - open) / length",
    ...Object.entries({ KUP: "upperWick", KLOW: "lowerWick", KSFT: "shift" }).flatMap(([name, part]) => [
      `${name} = ${part} / open`,
      `${name}2 = ${part} / length`,
    ]),
    ...["open", "high", "low", "vwap"].map((price) => `${price.toUpperCase()}0 = ${price} / close`),
    ...Object.entries(ROLLING).flatMap(([name, formula]) =>
      WINDOWS.map((rows) => `${name}${rows} = ${formula.replace(/\bW\b/g, rows)}`),
    ),
  ],
  labels: ["LABEL0 = future(close, 2) / future(close, 1) - 1"],
};

const LEVELS = Array.from({ length: 10 }, (_, i) => i + 1);

/** One mean and one deviation for all twenty prices, or all twenty sizes, so that the book keeps its shape. */
function pooled(name, kind) {
  const values = LEVELS.flatMap((level) => [`ask${kind}(${level})`, `bid${kind}(${level})`]);
  return [
    `${name}Now = (${values.join(" + ")}) / 20`,
    `${name}Scatter = (${values.map((value) => `(${value} - ${name}Now) ^ 2`).join(" + ")}) / 20`,
    `${name}Mean = rollingMean(${name}Now, 1000)`,
    `${name}Deviation = sqrt(rollingMean(${name}Scatter, 1000) + rollingVar(${name}Now, 1000))`,
  ];
}

/** The inputs and the label of DeepLOB (Zhang, Zohren and Roberts, 2019). */
const deeplob = {
  name: "deeplob",
  feed: { exchange: "binance", venue: "spot", symbol: "BTCUSDT" },
  define: [...pooled("price", "Price"), ...pooled("size", "Size"), "smoothMid = rollingMean(mid, 20)"],
  features: LEVELS.flatMap((level) =>
    ["ask", "bid"].flatMap((side) => [
      `${side}Price${level} = (${side}Price(${level}) - priceMean) / priceDeviation`,
      `${side}Size${level} = (${side}Size(${level}) - sizeMean) / sizeDeviation`,
    ]),
  ),
  labels: ["move = future(smoothMid, 20) / smoothMid - 1", "direction = (move > 2e-5) - (move < -2e-5)"],
};

const folder = process.argv[2] ?? import.meta.dirname;
for (const pipeline of [alpha158, deeplob]) {
  writeFileSync(join(folder, pipeline.name, "pipeline.json"), `${JSON.stringify(pipeline, null, 2)}\n`);
}
