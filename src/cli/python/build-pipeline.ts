// Builds a pipeline for python/pretick/_recipe.py, and prints the paths of the other files that went into it.
import { resolve } from "node:path";
import type { InstructionSet } from "../../base/machine.ts";
import type { PipelineFile } from "../../market/pipeline/config.ts";
import { readFormulas, readPipeline } from "../../market/pipeline/load.ts";
import { bundlePipeline, savePipelineLibrary } from "../../market/pipeline/ship.ts";
import { saveBundle } from "../../runtime/files.ts";
import { checkAgainst, LOAD_RULES } from "../../runtime/options.ts";
import { partsOfModel } from "../paths/inputs.ts";
import { answerRequest } from "./request.ts";

interface BuildRequest {
  /** A path, or what such a file holds. */
  readonly file: string | PipelineFile;
  /** What its paths count from. */
  readonly folder: string;
  readonly output: string;
  readonly emit: "bundle" | "c";
  readonly name: string | null;
  readonly targets: readonly InstructionSet[] | null;
}

await answerRequest(async ({ file, folder, output, emit, name, targets }: BuildRequest) => {
  for (const instructionSet of targets ?? []) checkAgainst(LOAD_RULES, { instructionSet });
  const source = { ...readPipeline(file), folder };
  if (emit === "c") {
    await savePipelineLibrary(output, source, { name: name ?? undefined, targets: targets ?? undefined });
  } else {
    const { targets: models, pipeline } = await bundlePipeline(source, targets ?? undefined);
    await saveBundle(output, models, pipeline);
  }
  const model = source.config.model && resolve(folder, source.config.model.file);
  const contexts = (await readFormulas(source)).contexts.map((context) => context.file);
  console.log(JSON.stringify([...(model ? [model, ...partsOfModel(model)] : []), ...contexts]));
});
