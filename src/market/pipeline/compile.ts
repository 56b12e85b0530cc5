// From formulas to code, for this machine or for others.
import type { Backend } from "../../compiler/backend.ts";
import { Cache, digest } from "../../compiler/cache.ts";
import { buildProgram } from "../../compiler/program.ts";
import type { Program } from "../../kernels/ir.ts";
import type { Artifact } from "../../runtime/bundle.ts";
import type { PipelineManifest } from "../../runtime/pipeline-manifest.ts";
import { type PluginLayout, writeProgram } from "../codegen/program.ts";
import type { Formulas } from "../formula/formulas.ts";
import type { PluginUse } from "../formula/plugin.ts";
import type { PipelineConfig } from "./config.ts";

/** Counts the layouts of a pipeline's state. One that moves a field needs a new number, and a migration from this. */
const STATE_FORMAT = 1;

/** Its `weights` are the pipeline's constants. */
export interface PipelineArtifact extends Omit<Artifact, "manifest"> {
  readonly manifest: PipelineManifest;
}

export type CompiledPlugin = PluginUse & PluginLayout;

export interface TranslatedPipeline {
  readonly program: Program;
  readonly constants: Uint8Array;
  readonly manifest: Omit<PipelineManifest, "machine">;
  /** Only Node can run these. */
  readonly plugins: readonly CompiledPlugin[];
}

/** The program is the same for every machine. */
export function translatePipeline(formulas: Formulas, config: PipelineConfig): TranslatedPipeline {
  const { program, constants, manifest, plugins } = writeProgram(formulas, config);
  const { define, features, labels, sample, staleAfter, trustBeyondSnapshot, maxLevels, bridge } = config;
  const meaning = [
    define,
    features,
    labels,
    sample,
    staleAfter,
    trustBeyondSnapshot,
    maxLevels,
    ...(bridge ? [bridge] : []),
  ];
  const instruments = manifest.instruments.map(({ name }) => name);
  const identity = digest(
    JSON.stringify([STATE_FORMAT, instruments, meaning, manifest.windows, formulas.contexts.map(({ asOf }) => asOf)]),
  );
  return {
    program,
    constants,
    manifest: { ...manifest, identity },
    plugins: formulas.plugins.all.map((use, i) => ({ ...use, ...plugins[i] })),
  };
}

/** One artifact for each backend. */
export async function compilePipeline(
  formulas: Formulas,
  config: PipelineConfig,
  backends: readonly Backend[],
  cacheChoice?: string | boolean,
): Promise<{ artifacts: PipelineArtifact[]; plugins: readonly CompiledPlugin[] }> {
  const { program, constants, manifest, plugins } = translatePipeline(formulas, config);
  const cache = await Cache.open(cacheChoice);
  const artifacts: PipelineArtifact[] = [];
  for (const backend of backends) {
    const { platform, needs, code } = await buildProgram(program, backend, cache);
    artifacts.push({ platform, needs, code, weights: constants, manifest: { ...manifest, machine: backend.machine } });
  }
  return { artifacts, plugins };
}
