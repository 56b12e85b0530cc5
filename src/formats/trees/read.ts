import type { ModelGraph } from "../../graph/node.ts";
import { at, check, refuse } from "../checks.ts";
import { type Booster, type BoosterGraphOptions, boosterGraph } from "./booster.ts";
import { catBoostBooster, catBoostFeatureNames } from "./catboost/booster.ts";
import { readCbm } from "./catboost/cbm.ts";
import { readCatBoostJson } from "./catboost/json.ts";
import type { CatBoostModel } from "./catboost/model.ts";
import { lightGbmFeatureNames, readLightGbm } from "./lightgbm.ts";
import { parseUbjson } from "./ubjson.ts";
import { readXgboost, xgboostFeatureNames } from "./xgboost.ts";

/** The longest string that V8 can hold. */
const MAX_TEXT = 2 ** 29 - 24;

function decode(bytes: Uint8Array): string {
  check(bytes.length <= MAX_TEXT, `it is past the limit of ${MAX_TEXT} bytes of text`);
  return new TextDecoder().decode(bytes);
}

/** XGBoost writes NaN and Infinity bare, which JSON forbids. */
function parseJson(text: string): unknown {
  try {
    return JSON.parse(text.replace(/(?<=[[,\s])(NaN|-?Infinity)(?=\s*[,\]])/g, '"$1"'));
  } catch (error) {
    return refuse(`it is not valid JSON (${(error as Error).message}); copy or save it again`);
  }
}

interface Format {
  readonly name: string;
  /** How its files start. No ONNX file starts in any of these ways. */
  readonly start: RegExp;
  /** With a feature's number, the name that the library gives one that has none. */
  readonly automaticPrefix: string;
  read(bytes: Uint8Array): Booster;
  featureNames(bytes: Uint8Array): string[];
}

const xgboost = (start: RegExp, parse: (bytes: Uint8Array) => unknown): Format => ({
  name: "XGBoost",
  start,
  automaticPrefix: "f",
  read: (bytes) => readXgboost(parse(bytes)),
  featureNames: (bytes) => xgboostFeatureNames(parse(bytes)),
});

const catBoost = (start: RegExp, parse: (bytes: Uint8Array) => CatBoostModel): Format => ({
  name: "CatBoost",
  start,
  automaticPrefix: "",
  read: (bytes) => catBoostBooster(parse(bytes)),
  featureNames: (bytes) => catBoostFeatureNames(parse(bytes)),
});

const FORMATS: readonly Format[] = [
  {
    name: "LightGBM",
    start: /^\s*tree\s*\n/,
    automaticPrefix: "Column_",
    read: (bytes) => readLightGbm(decode(bytes)),
    featureNames: (bytes) => lightGbmFeatureNames(decode(bytes)),
  },
  catBoost(/^CBM1/, readCbm),
  catBoost(/^\s*\{\s*"(ctr_data|features_info|model_info|oblivious_trees|scale_and_bias|trees)"/, (bytes) =>
    readCatBoostJson(parseJson(decode(bytes))),
  ),
  xgboost(/^\{[iUIlL]/, parseUbjson),
  xgboost(/^\s*[{[]\s*["{]/, (bytes) => parseJson(decode(bytes))),
];

const formatOf = (bytes: Uint8Array): Format | undefined =>
  FORMATS.find(({ start }) => start.test(decode(bytes.subarray(0, 64))));

/** The names in a tree library's file, and whether they only number the features; undefined for any other file. */
export function boosterFeatureNames(bytes: Uint8Array): { names: string[]; automatic: boolean } | undefined {
  const format = formatOf(bytes);
  if (!format) return undefined;
  const names = at(`${format.name} model`, () => format.featureNames(bytes));
  return { names, automatic: names.every((name, i) => name === `${i}` || name === format.automaticPrefix + i) };
}

/** The graph of a LightGBM, XGBoost or CatBoost model; undefined for any other file. */
export function readBooster(bytes: Uint8Array, options: BoosterGraphOptions = {}): ModelGraph | undefined {
  const format = formatOf(bytes);
  if (!format) {
    const misplaced = (["features", "iterations", "categories"] as const).find((name) => options[name] !== undefined);
    check(!misplaced, `\`${misplaced}\` is for LightGBM, XGBoost and CatBoost files, and this is none of them`);
    return undefined;
  }
  const booster = at(`${format.name} model`, () => format.read(bytes));
  return boosterGraph(booster, options);
}
