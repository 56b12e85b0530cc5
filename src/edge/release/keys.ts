// Which keys of a pipeline's file a release brings, and which are each node's own.
import { isDeepStrictEqual } from "node:util";
import { PretickError } from "../../base/errors.ts";
import { validate } from "../../base/json-file.ts";
import { PIPELINE, type PipelineConfig } from "../../market/pipeline/config.ts";
import type { PipelineSource } from "../../market/pipeline/load.ts";
import { isRecord } from "../../runtime/values.ts";
import type { Release } from "./release.ts";

/** The feeds, the books that they keep, and the costs of trading. A node reads these once, as it starts. */
const NODE_KEYS: readonly string[] = [
  "name",
  "feed",
  "instruments",
  "symbols",
  "data",
  "staleAfter",
  "trustBeyondSnapshot",
  "maxLevels",
  "execution",
] satisfies (keyof PipelineConfig)[];

/** This node cannot run a release, though another may, and this one may after a restart. */
export class UnfitRelease extends PretickError {}

const keysOf = (file: unknown, wanted: (key: string) => boolean): Record<string, unknown> =>
  Object.fromEntries(Object.entries(file ?? {}).filter(([key]) => wanted(key)));
const nodeKeysOf = (file: unknown): Record<string, unknown> => keysOf(file, (key) => NODE_KEYS.includes(key));

/** The model's own keys are other fields of a release. */
export const releasedKeysOf = (file: unknown): Record<string, unknown> =>
  keysOf(file, (key) => key !== "model" && !NODE_KEYS.includes(key));

/** A node's own file, with a release's keys in place of its own. */
export const withKeys = ({ written }: PipelineSource, keys: object): PipelineConfig =>
  validate(PIPELINE, { ...releasedKeysOf(keys), ...nodeKeysOf(written) }, "its pipeline");

/** Addresses are left out, since each machine may have its own, and so is a symbol that `symbols` replaces. */
export const describeInstruments = ({ instruments, symbols }: PipelineConfig): string[] =>
  Object.entries(instruments ?? {}).map(([name, { exchange, venue, symbol }], i) =>
    symbol === undefined || (symbols && i === 0) ? name : `${name} = ${exchange} ${venue} ${symbol.toUpperCase()}`,
  );

/** The paths, such as `feed.symbol`, at which two values differ. */
function differences(ours: unknown, theirs: unknown, path: readonly string[] = []): string[] {
  if (!isRecord(ours) || !isRecord(theirs)) return isDeepStrictEqual(ours, theirs) ? [] : [path.join(".")];
  return Object.keys({ ...ours, ...theirs }).flatMap((key) => differences(ours[key], theirs[key], [...path, key]));
}

export function requireReloadable(running: PipelineConfig, next: PipelineConfig): void {
  const changed = differences(nodeKeysOf(running), nodeKeysOf(next));
  if (changed.length > 0)
    throw new PretickError(
      `a reload changes features and models, but ${changed.join(", ")} changed too: restart the node, or undo that`,
    );
}

/** So that no feature ever has another meaning than it was trained with. */
export function requireFit({ features, formulas }: Pick<Release, "features" | "formulas">, own: PipelineConfig): void {
  const [theirs, ours] = [formulas?.instruments ?? [], describeInstruments(own)].map((all) => JSON.stringify(all));
  if (theirs !== ours)
    throw new UnfitRelease(
      `it was made for a pipeline whose \`instruments\` are ${theirs}, but this one's are ${ours}`,
    );
  if (formulas) return;
  for (let i = 0; i < Math.max(features.length, own.features.length); i++) {
    const [theirs = "missing", ours = "missing"] = [features[i], own.features[i]];
    if (theirs !== ours) throw new UnfitRelease(`its feature ${i + 1} is ${theirs}, but the pipeline's is ${ours}`);
  }
  if (own.define.length > 0 || own.sample)
    throw new UnfitRelease("it is of format 1, so it was made for a pipeline with no `define` or `sample`");
}
