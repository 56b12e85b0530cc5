// Decides whether a changed pipeline file can be reloaded, or needs a restart.
import { isDeepStrictEqual } from "node:util";
import { PretickError } from "../base/errors.ts";
import type { PipelineConfig } from "../market/pipeline/config.ts";
import { isRecord } from "../runtime/values.ts";

/** The paths, such as `feed.symbol`, at which two values differ. */
export function differences(ours: unknown, theirs: unknown, path: readonly string[] = []): string[] {
  if (!isRecord(ours) || !isRecord(theirs)) return isDeepStrictEqual(ours, theirs) ? [] : [path.join(".")];
  return Object.keys({ ...ours, ...theirs }).flatMap((key) => differences(ours[key], theirs[key], [...path, key]));
}

export const needsRestart = (what: string): PretickError =>
  new PretickError(`a reload changes only the model, but ${what} changed too: restart the node, or undo that`);

/** A pipeline's thread reads all but the model once, as it starts. */
export function requireReloadable(running: PipelineConfig, next: PipelineConfig): void {
  const changed = differences({ ...running, model: null }, { ...next, model: null });
  if (changed.length > 0) throw needsRestart(changed.join(", "));
}
