// Ties a release to what its features mean, so that another definition under the same name never passes.
import { PretickError } from "../../base/errors.ts";
import type { PipelineConfig } from "../../market/pipeline/config.ts";
import { differences } from "../reloadable.ts";
import type { Release, ReleaseDefinitions } from "./release.ts";

/** Undefined for a pipeline whose features say it all. Addresses are left out, since each machine may have its own. */
export function definitionsOf({ define, instruments, sample }: PipelineConfig): ReleaseDefinitions | undefined {
  if (define.length === 0 && !instruments && !sample) return undefined;
  const named = Object.entries(instruments ?? {}).map(([name, { exchange, venue, symbol }]) =>
    symbol === undefined ? name : `${name} = ${exchange} ${venue} ${symbol.toUpperCase()}`,
  );
  return { define, instruments: named, ...(sample && { sample }) };
}

const NONE: ReleaseDefinitions = { define: [], instruments: [] };

export function requireSameDefinitions({ features, definitions = NONE }: Release, config: PipelineConfig): void {
  for (let i = 0; i < Math.max(features.length, config.features.length); i++) {
    const [theirs = "missing", ours = "missing"] = [features[i], config.features[i]];
    if (features[i] !== config.features[i])
      throw new PretickError(`its feature ${i + 1} is ${theirs}, but the pipeline's is ${ours}`);
  }
  const own = definitionsOf(config) ?? NONE;
  const key = differences(definitions, own).at(0)?.split(".")[0] as keyof ReleaseDefinitions | undefined;
  if (!key) return;
  const [theirs, ours] = [definitions, own].map((side) => JSON.stringify(side[key]) ?? "missing");
  throw new PretickError(`it was made for a pipeline whose \`${key}\` is ${theirs}, but this one's is ${ours}`);
}
