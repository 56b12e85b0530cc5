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
  readonly file: PipelineFile;
  /** What its paths count from. */
  readonly folder: string;
  /** Where the model lies, if not where the file says. */
  readonly model: string | null;
  readonly output: string;
  readonly emit: "bundle" | "c";
  readonly name: string | null;
  readonly targets: readonly InstructionSet[] | null;
}

await answerRequest(async ({ file, folder, model: moved, output, emit, name, targets }: BuildRequest) => {
  for (const instructionSet of targets ?? []) checkAgainst(LOAD_RULES, { instructionSet });
  const found = moved === null ? file : { ...file, model: { ...file.model, file: moved } };
  const source = { ...readPipeline(found), folder, written: file };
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
