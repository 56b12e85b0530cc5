// What other processes ask of a pipeline's formulas.
import { sibling } from "../../base/sibling.ts";
import { type PipelineSource, readFormulas } from "../../market/pipeline/load.ts";
import { COMPILING, Subprocess } from "../../service/subprocess.ts";
import { describeFormulas, type PackedFormulas } from "./feature-files.ts";
import type { FormulaProcess } from "./formula-process.ts";

export const startFormulaProcess = (niceness: number): Subprocess<FormulaProcess> =>
  new Subprocess(sibling("./formula-process", import.meta.url), niceness);

/** The part of a release that says how its features are computed. Plugins run in another process. */
export async function packFormulas(source: PipelineSource): Promise<PackedFormulas> {
  if (source.config.plugins.length > 0) {
    const process = startFormulaProcess(0);
    return process.call(COMPILING.seconds, "describe", source).finally(() => process.close());
  }
  const named = new Map<string, string>();
  const formulas = await readFormulas(source, {}, (name, path) => named.set(name, path));
  return describeFormulas(source, formulas, {
    named,
    modules: [],
    contexts: formulas.contexts.map(({ file }) => file),
  });
}
