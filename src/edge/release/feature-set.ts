import type { PluginLayout } from "../../market/codegen/program.ts";
import type { ContextUse } from "../../market/formula/formulas.ts";
import type { PipelineArtifact } from "../../market/pipeline/compile.ts";
import type { PipelineConfig } from "../../market/pipeline/config.ts";
import type { PipelineSource } from "../../market/pipeline/load.ts";
import { releasedKeysOf } from "./keys.ts";
import { hashOf, type NamedFile } from "./release.ts";

/** A pipeline's books, statuses and features, compiled, in a form that can be sent to a thread. */
export interface FeatureSet {
  /** Equal for sets that make the same rows. */
  readonly id: string;
  readonly source: PipelineSource;
  readonly files: readonly NamedFile[];
  readonly artifact: PipelineArtifact;
  readonly plugins: readonly PluginLayout[];
  readonly contexts: readonly ContextUse[];
  /** Why it is WebAssembly, if it is. */
  readonly slowed?: string;
}

/** Labels make no difference to a row. */
export const featureSetId = (config: PipelineConfig, files: readonly NamedFile[]): string =>
  hashOf(JSON.stringify([{ ...releasedKeysOf(config), labels: [] }, files.map(({ hash }) => hash)]));
