import { PipelineExecutable } from "../../market/pipeline/executable.ts";
import type { LoadedFeatures } from "../../market/pipeline/pipeline.ts";
import type { FeatureSet } from "../release/feature-set.ts";

/** Loads features that another process has compiled. Only plugins need their formulas to be read again here. */
export async function loadBuilt({ source, artifact, plugins, contexts }: FeatureSet): Promise<LoadedFeatures> {
  const code = await PipelineExecutable.load(artifact);
  if (plugins.length === 0) return { code, plugins: [], contexts };
  const { readFormulas } = await import("../../market/pipeline/load.ts");
  const uses = (await readFormulas(source)).plugins.all;
  return { code, plugins: uses.map((use, i) => ({ ...use, ...plugins[i] })), contexts };
}
