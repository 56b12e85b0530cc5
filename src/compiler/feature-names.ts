// The names of a model's features, wherever its files keep them.
import { crc32 } from "node:zlib";
import { z } from "zod";
import { PretickError } from "../base/errors.ts";
import { parseJson } from "../base/json-file.ts";
import { getOrAdd, range } from "../base/lists.ts";
import { decodeModel } from "../formats/onnx/schema.ts";
import { boosterFeatureNames } from "../formats/trees/read.ts";
import { decodeBundle, isBundle } from "../runtime/bundle.ts";
import { readSource } from "../runtime/files.ts";
import type { FeatureNames } from "../runtime/manifest.ts";
import { FEATURES_KEY, type ModelFile, readFeatureList } from "./source.ts";

const NAMES = z.array(z.string()).min(1);

/** A pipeline's `column(bid)` is a table's `bid`, and spaces next to brackets and commas mean nothing. */
const bare = (name: string): string =>
  name
    .trim()
    .replace(/\s*([(),])\s*/g, "$1")
    .replace(/^column\((.*)\)$/, "$1");

/** LightGBM turns a space into "_". It and XGBoost refuse these other characters, so users replace them. */
const withSeparatorsAlike = (name: string): string =>
  name.replace(/[\s,;:[\]{}"<_]+/g, "_").replace(/_?([^\p{L}\p{N}_])_?/gu, "$1");
const withoutPunctuation = (name: string): string => name.replace(/[^\p{L}\p{N}]+/gu, "_").replace(/^_|_$/g, "");

type Respell = (name: string) => string;

/** Ways in which a listed name and another may be equal, the strictest first: what to make of each before comparing. */
const EXACT: readonly (readonly [listed: Respell, other: Respell])[] = [
  [String, String],
  [bare, bare],
];
const separated: Respell = (name) => withSeparatorsAlike(bare(name));
const trimmed: Respell = (name) => separated(name).replace(/^_|_$/g, "");
const REWRITTEN: typeof EXACT = [
  ...EXACT,
  [separated, separated],
  [trimmed, (name) => withoutPunctuation(bare(name))],
  [trimmed, withoutPunctuation],
  [String, (name) => name.replace(/\W/g, "")],
];

/** For each listed feature, the places of the `candidates` that spell it most closely. */
export function findFeatures({ names, spelling }: FeatureNames, candidates: readonly string[]): number[][] {
  const finders = (spelling === "rewritten" ? REWRITTEN : EXACT).map(([listed, other]) => {
    const places = new Map<string, number[]>();
    for (const [place, name] of candidates.entries()) getOrAdd(places, other(name), () => []).push(place);
    return (name: string) => places.get(listed(name));
  });
  return names.map((name) => finders.map((find) => find(name)).find(Boolean) ?? []);
}

/** The first place at which `others` do not name the listed features. */
function firstDifference(listed: FeatureNames, others: readonly string[]): number | undefined {
  const found = findFeatures(listed, others);
  return range(Math.max(found.length, others.length)).find((place) => !found[place]?.includes(place));
}

function namesInside(bytes: Uint8Array): FeatureNames | undefined {
  if (isBundle(bytes)) return decodeBundle(bytes, crc32)[0]?.manifest.features;
  const trees = boosterFeatureNames(bytes);
  if (trees?.names.length === 0) return undefined;
  if (trees) return { names: trees.names, spelling: trees.automatic ? "automatic" : "rewritten" };
  const entry = decodeModel(bytes).metadata.find(({ key }) => key === FEATURES_KEY);
  return entry && { names: parseJson(NAMES, entry.value, FEATURES_KEY), spelling: "exact" };
}

/** The names inside a model or bundle, and those in the list beside it, which must agree. */
export function featureNamesIn({
  bytes,
  featureList,
}: Pick<ModelFile, "bytes" | "featureList">): FeatureNames | undefined {
  const inside = namesInside(bytes);
  if (!featureList) return inside;
  const names = parseJson(NAMES, featureList.text, featureList.path);
  const place = inside && inside.spelling !== "automatic" ? firstDifference(inside, names) : undefined;
  if (place === undefined) return { names, spelling: "exact" };
  const [own = "missing", beside = "missing"] = [inside?.names[place], names[place]];
  throw new PretickError(
    `feature ${place + 1} is ${own} in the model, but ${beside} in ${featureList.path}; correct or remove that file, or train with its names`,
  );
}

export const readFeatureNames = (path: string): FeatureNames | undefined =>
  featureNamesIn({ bytes: readSource(path).bytes, featureList: readFeatureList(path) });
