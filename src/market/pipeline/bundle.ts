// Loads a pipeline that `pretick build` compiled, with no compiler and none of its original files.
import { statSync } from "node:fs";
import { crc32 } from "node:zlib";
import { PretickError } from "../../base/errors.ts";
import { validate } from "../../base/json-file.ts";
import { type BundleContents, isBundle, readBundle } from "../../runtime/bundle.ts";
import { choose } from "../../runtime/choose.ts";
import { readSource } from "../../runtime/files.ts";
import { obstacleTo } from "../../runtime/load.ts";
import type { Model } from "../../runtime/model.ts";
import { checkAgainst, checkPin, LOAD_RULES, type LoadOptions } from "../../runtime/options.ts";
import { startModel } from "../../runtime/start.ts";
import { PIPELINE, type PipelineConfig } from "./config.ts";
import { PipelineExecutable } from "./executable.ts";
import type { LoadedFeatures } from "./pipeline.ts";

export type PipelineBundle = Required<BundleContents>;

/** Undefined for anything but a bundle. A pipe is left unread, for the reader of pipeline files. */
export function readIfPipelineBundle(path: unknown): PipelineBundle | undefined {
  if (typeof path !== "string" || !statSync(path, { throwIfNoEntry: false })?.isFile()) return undefined;
  const { bytes } = readSource(path);
  if (!isBundle(bytes)) return undefined;
  const { targets, pipeline } = readBundle(bytes, crc32);
  if (!pipeline) throw new PretickError(`${path} holds only a model: name it as model.file in a pipeline's file`);
  return { targets, pipeline };
}

export async function startBundle(
  { targets, pipeline }: PipelineBundle,
  { backend, features = {} }: Pick<LoadOptions, "backend"> & { readonly features?: object },
): Promise<{ name: string; config: PipelineConfig; features: LoadedFeatures; model: Model | undefined }> {
  const plugins = Object.keys(features);
  if (plugins.length > 0)
    throw new PretickError(
      `a bundle is compiled already, so it cannot run ${plugins.join(", ")}: load the pipeline's own file`,
    );
  const config = validate(PIPELINE, pipeline.file, "the bundle's pipeline file");
  const options: LoadOptions = { backend, pin: config.model?.options.pin as LoadOptions["pin"] };
  checkAgainst(LOAD_RULES, options);
  const code = await PipelineExecutable.load(choose(pipeline.targets, options, obstacleTo));
  const built = config.model && choose(targets, options, obstacleTo);
  checkPin(options.pin, built?.manifest.threads);
  const model = built && (await startModel(built, options.pin));
  return { name: pipeline.name, config, features: { code, plugins: [], contexts: pipeline.contexts }, model };
}
