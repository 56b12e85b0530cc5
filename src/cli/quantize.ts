import { writeFile } from "node:fs/promises";
import type { InstructionSet } from "../base/machine.ts";
import { libraryFor } from "../compiler/library.ts";
import { streamFeeder } from "../measure/feeding.ts";
import type { Forced } from "../quantize/precisions.ts";
import { quantize as search } from "../quantize/quantize.ts";
import { replaceFile } from "../runtime/files.ts";
import type { Model } from "../runtime/model.ts";
import { compileOptions, type ModelFlags } from "./arguments.ts";
import { readEarlyInputs, readSamples } from "./data/read.ts";
import type { CsvOptions } from "./data/table-samples.ts";
import { refuseForBundle, requireModel } from "./open.ts";
import { frontierSvg, frontierText } from "./quantizing/frontier.ts";
import { quantizePage } from "./quantizing/page.ts";
import { layersSection, variantsSection, verdictOf } from "./quantizing/sections.ts";
import { sectionText } from "./report/section.ts";
import { report, showProgress } from "./terminal.ts";

interface QuantizeFlags extends ModelFlags, CsvOptions {
  readonly data: string;
  readonly set?: string;
  readonly output?: string;
  readonly maxError?: number;
  readonly precision?: Forced;
  readonly prune?: boolean;
  readonly target?: readonly InstructionSet[];
  readonly emit: "bundle" | "c";
  readonly name?: string;
  readonly chart?: string;
  readonly report?: string;
}

export async function quantize(path: string, flags: QuantizeFlags): Promise<boolean> {
  const { maxError, precision, prune, output } = flags;
  requireModel(path);
  refuseForBundle(path, { data: flags.data });
  const library = { name: flags.name, targets: flags.target };
  if (flags.emit === "c" && output) libraryFor(output, library);
  // What a row of the file holds is known only once the model is compiled.
  const data = async (exact: Model) => {
    const set = flags.set ? await readEarlyInputs(flags.set, exact) : {};
    return {
      data: readSamples(flags.data, exact.explain().stream ? streamFeeder(exact, set).takes : exact.inputs, flags),
      set,
    };
  };
  const {
    model,
    report: result,
    save,
    saveLibrary,
  } = await search(path, {
    ...compileOptions(flags),
    data,
    maxError,
    precision,
    prune,
    measureLayers: flags.report !== undefined,
    onProgress: showProgress,
  });
  if (model && output) await (flags.emit === "c" ? saveLibrary(output, library) : save(output, flags.target));
  const verdict = verdictOf(result, output, precision !== undefined && precision !== "float32");
  if (flags.chart) await replaceFile(flags.chart, (draft) => writeFile(draft, frontierSvg(result)));
  if (flags.report) await replaceFile(flags.report, (draft) => writeFile(draft, quantizePage(path, result, verdict)));
  report({ ...result, written: model && output }, flags.json, () => [
    result.layers.length > 0 ? sectionText(layersSection(result)) : "",
    sectionText(variantsSection(result)),
    frontierText(result),
    verdict,
  ]);
  return model !== undefined;
}
