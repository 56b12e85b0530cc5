import { PretickError } from "../base/errors.ts";
import { backendOf, type InstructionSet, isNative, type Machine } from "../base/machine.ts";
import { requireBatchAxis } from "../compiler/batch-axis.ts";
import { buildGraph, buildModel, readModel } from "../compiler/build.ts";
import { type LibraryOptions, saveLibrary } from "../compiler/library.ts";
import { type CompileOptions, checkOptions, instructionSetFor } from "../compiler/options.ts";
import { openModelFile } from "../compiler/source.ts";
import { tunedTargetOf } from "../compiler/tune/stored.ts";
import type { ModelGraph } from "../graph/node.ts";
import type { TimedInputs } from "../measure/feeding.ts";
import { runPasses } from "../passes/order.ts";
import { layersOf } from "../passes/precision/layers.ts";
import { type ModelSource, saveBundle } from "../runtime/files.ts";
import { hostMachine } from "../runtime/host.ts";
import type { Model } from "../runtime/model.ts";
import { isRecord, show } from "../runtime/values.ts";
import { DEFAULT_MAX_ERROR, type Forced, PRECISIONS } from "./precisions.ts";
import type { QuantizeReport } from "./report.ts";
import { Search, type Variant } from "./search.ts";
import { Trials } from "./trials.ts";
import { type Build, nameLayers } from "./variants.ts";

export interface QuantizeOptions extends Omit<CompileOptions, "profile"> {
  /** Real inputs, in order of time: whole samples, or for a stream its ticks. */
  readonly data:
    | Iterable<TimedInputs>
    | AsyncIterable<TimedInputs>
    | ((exact: Model) => Promise<Pick<QuantizeOptions, "data" | "set">>);
  /** For a stream: the early inputs that the ticks do not bring. */
  readonly set?: TimedInputs;
  /** The greatest error, as a share of how much an output varies: 0.01 is 1%. With `precision`, 5% by default. */
  readonly maxError?: number;
  /** One format for every layer that can take it, instead of a search. */
  readonly precision?: Forced;
  /** Whether to try removing units that the data leaves idle. A wider market may need them, so by default it does not. */
  readonly prune?: boolean;
  /** Measures each layer's error on all the held-out data, which compiles the model once more for each layer. */
  readonly measureLayers?: boolean;
}

export interface Quantized {
  /** Missing if no variant is both faster and within the budget. */
  readonly model?: Model;
  readonly report: QuantizeReport;
  /** Writes it as a bundle: for this machine, or with the same formats for other instruction sets. It keeps its C. */
  save(path: string | URL, targets?: readonly InstructionSet[]): Promise<void>;
  /** Writes it as the source of a C library. */
  saveLibrary(folder: string, options?: LibraryOptions): Promise<void>;
}

/** More samples would slow the search without improving it. */
const MAX_SAMPLES = 20_000;

function checkOwnOptions({ data, maxError, precision }: QuantizeOptions): void {
  if (typeof data !== "function" && !(Symbol.iterator in Object(data) || Symbol.asyncIterator in Object(data)))
    throw new PretickError(`option data must be a list of samples, not ${show(data)}`);
  if (maxError !== undefined && !(typeof maxError === "number" && maxError > 0 && maxError < 1))
    throw new PretickError(`option maxError must be above 0 and below 1, where 0.01 is 1%, not ${show(maxError)}`);
  if (precision !== undefined && !PRECISIONS.includes(precision))
    throw new PretickError(`option precision must be one of ${PRECISIONS.join(", ")}, not ${show(precision)}`);
  if (maxError === undefined && (precision ?? "float32") === "float32")
    throw new PretickError(
      "quantizing needs a budget of error, or a precision to force: give --max-error or --precision",
    );
}

export async function gather(data: Iterable<TimedInputs> | AsyncIterable<TimedInputs>): Promise<TimedInputs[]> {
  const samples: TimedInputs[] = [];
  // A generator may hand out the same arrays again and again.
  for await (const sample of data) if (samples.push(structuredClone(sample)) === MAX_SAMPLES) break;
  return samples;
}

export async function quantize(source: ModelSource, options: QuantizeOptions): Promise<Quantized> {
  if (!isRecord(options as unknown))
    throw new PretickError(`the options must be an object with data in it, not ${show(options)}`);
  const {
    data,
    set,
    maxError = DEFAULT_MAX_ERROR,
    precision,
    prune = precision === "float32",
    measureLayers = false,
    onProgress,
    tune,
    resident,
    ...compiling
  } = options;
  checkOwnOptions(options);
  checkOptions({ ...compiling, tune, resident });
  const steps = Search.steps({ precision, prune });
  const machine = hostMachine(instructionSetFor(compiling));
  if (!isNative(machine.instructionSet))
    throw new PretickError(
      `quantizing times native kernels: leave out the backend, and save with the target ${backendOf(machine.instructionSet)}`,
    );
  let step = 0;
  const progress = (doing: string): void => onProgress?.({ done: Math.min(step++ / steps, 0.99), doing });

  progress("compiling in float32");
  const file = openModelFile(source);
  await requireBatchAxis(file, compiling);
  const { graph: original } = await readModel(file, compiling);
  const graph: ModelGraph = { ...original, ...nameLayers(runPasses("optimize", original, { ...compiling, machine })) };
  if (layersOf(graph).length === 0)
    throw new PretickError("this model has no products with float32 weights, so there is nothing to quantize");
  const build: Build = (variant, purpose) => {
    const common = { instructionSet: compiling.instructionSet, cache: compiling.cache, optimized: () => variant };
    return purpose === "probe"
      ? buildModel(variant, common)
      : buildModel(original, { ...compiling, ...common, profile: purpose === "profile" });
  };

  const exact = await build(graph, "use");
  const given = typeof data === "function" ? await data(exact) : { data, set };
  const trials = new Trials(exact, await gather(given.data as Iterable<TimedInputs>), given.set ?? {});
  const { best, report } = await new Search(trials, {
    machine,
    maxError,
    precision,
    prune,
    measureLayers,
    build,
    step: progress,
  }).run(graph, exact);
  onProgress?.({ done: 1, doing: "done" });
  const chosen = (): Variant => {
    if (!best) throw new PretickError("no variant was both faster and within the budget, so there is nothing to save");
    return best;
  };
  const rebuilding = {
    predict: true,
    ...compiling,
    tune,
    resident,
    onProgress,
    optimized: (target: Machine): ModelGraph => chosen().calibrated.variant(chosen().plan, target),
  };
  // Only the chosen variant is worth tuning.
  const forHere = { ...rebuilding, predict: compiling.predict };
  const tuning = best && tune ? tunedTargetOf((await buildGraph(original, forHere)).artifacts[0]) : undefined;
  const tuned = tuning && (await buildModel(original, { ...forHere, tuned: tuning }));
  if (tuned) best?.model.dispose();
  return {
    model: tuned ?? best?.model,
    report,
    async save(path, targets) {
      const kept = { ...rebuilding, tuned: targets ? undefined : tuning, keepSource: true };
      await saveBundle(path, (await buildGraph(original, kept, targets)).artifacts);
    },
    async saveLibrary(folder, library) {
      await saveLibrary(folder, original, { ...rebuilding, ...library });
    },
  };
}
