import { writeFile } from "node:fs/promises";
import { parseDuration } from "../base/duration.ts";
import { quoted } from "../base/errors.ts";
import { findFeatures, readFeatureNames } from "../compiler/feature-names.ts";
import { FEATURES_KEY } from "../compiler/source.ts";
import { check } from "../formats/checks.ts";
import { withMetadata } from "../formats/onnx/edit.ts";
import { replaceFile } from "../runtime/files.ts";
import { ARCHITECTURES, createModel } from "../train/new-model.ts";
import type { TrainerOptions } from "../train/options.ts";
import { describeParameters } from "../train/parameters.ts";
import type { RowLayout } from "../train/rows.ts";
import { type SplitOptions, splitByTime } from "../train/split.ts";
import { train as runEpochs, type TrainOptions } from "../train/train.ts";
import { createTrainer } from "../train/trainer.ts";
import type { Horizon, ModelFlags } from "./arguments.ts";
import { horizonOf, readTrainingTable, type TableChoice, type TrainingTable } from "./data/training-table.ts";
import { report, showProgress } from "./terminal.ts";
import { describeTraining } from "./train-report.ts";

interface TrainFlags
  extends TableChoice,
    Pick<TrainerOptions, "backend">,
    Pick<ModelFlags, "shape" | "window" | "state" | "cache" | "json">,
    Pick<TrainerOptions, "loss" | "quantiles" | "layers" | "freeze" | "quantize" | "batch">,
    Pick<TrainOptions, "epochs" | "patience" | "learningRate" | "weightDecay" | "clip" | "seed" | "checkpoint"> {
  readonly data: string;
  readonly output: string;
  readonly validation?: number;
  readonly horizon?: Horizon;
  readonly bins?: readonly number[];
  readonly head?: string;
  readonly hidden?: number[];
  readonly rows?: number;
}

const STOP_SIGNALS = ["SIGINT", "SIGTERM"] as const;

/** Whatever would be ignored. */
function checkFlags(flags: TrainFlags, architecture: string | undefined): void {
  const { loss } = flags;
  check(!flags.quantiles || loss === "quantile", "--quantiles needs --loss quantile");
  check(!flags.bins || loss === "cross-entropy", "--bins needs --loss cross-entropy");
  check(!flags.hidden || architecture, "--hidden is for a new model: name mlp or lstm instead of a file");
  check(!flags.rows || architecture === "lstm" || flags.state, "--rows is for a new lstm, or a model with --state");
}

function purgeFor({ targetNames, times }: TrainingTable, given: Horizon | undefined): SplitOptions {
  const own = targetNames.map((name) => parseDuration(horizonOf(name) ?? "") ?? Number.NaN);
  const horizon = given ?? (times && !own.some(Number.isNaN) ? { nanos: Math.max(...own) } : undefined);
  if (!horizon || "rows" in horizon) return { horizon: horizon?.rows };
  check(times, "the table has no dates or times since 1970, so give --horizon as a number of rows");
  return { times, horizon: horizon.nanos };
}

function checkFit({ featureNames, targetNames }: TrainingTable, layout: RowLayout): void {
  check(
    featureNames.length === layout.features,
    `the model takes ${layout.features} features a row, but the table gives ${featureNames.length}; choose them with --columns, or see --window and --state`,
  );
  check(
    targetNames.length === layout.targets,
    `with this loss the model needs ${layout.targets} targets a row, but --predict names ${targetNames.length}: ${quoted(targetNames)}`,
  );
}

export async function train(model: string, flags: TrainFlags): Promise<boolean> {
  const { loss, quantiles, bins, seed, output, checkpoint } = flags;
  const architecture = ARCHITECTURES.find((name) => name === model);
  checkFlags(flags, architecture);
  // A wrong file or layer should not wait for a long table.
  if (!architecture) describeParameters(model, flags);
  const own = architecture ? undefined : readFeatureNames(model);
  const listed = own?.names;
  const table = await readTrainingTable(flags.data, { ...flags, columns: flags.columns ?? listed });
  const features = [...table.featureNames];
  const places = own ? findFeatures(own, features) : [];
  const moved = features.filter((_, i) => !places[i]?.includes(i) && places.some((found) => found.includes(i)));
  check(
    moved.length === 0,
    `the model lists ${quoted(moved)} in another place; leave out --columns, or follow its order`,
  );
  const classOf = (value: number): number =>
    Number.isFinite(value) ? (bins ?? []).filter((edge) => edge < value).length : value;
  const rows = bins ? { ...table, targets: table.targets.map(classOf) } : table;
  const widths = { features: features.length, targets: table.targetNames.length };
  const split = splitByTime(rows, widths, { validation: flags.validation, ...purgeFor(table, flags.horizon) });

  const shape = {
    features,
    targets: widths.targets,
    hidden: flags.hidden,
    window: flags.rows,
    classes: bins && bins.length + 1,
  };
  const source = architecture ? createModel(split.training, { architecture, ...shape, loss, quantiles, seed }) : model;
  const { layers, freeze, quantize, batch, window, state, backend, cache } = flags;
  const trainer = await createTrainer(source, {
    ...{ loss, quantiles, layers, freeze, quantize, batch, window, state, backend, cache },
    ...{ output: flags.head, shapes: flags.shape, unroll: flags.rows },
  });
  checkFit(table, trainer.layout);

  const stop = new AbortController();
  for (const name of STOP_SIGNALS) process.once(name, () => stop.abort());
  const { epochs, patience, learningRate, weightDecay, clip } = flags;
  const settings = { epochs, patience, learningRate, weightDecay, clip, seed, checkpoint };
  const trained = await runEpochs(trainer, split, { ...settings, signal: stop.signal, onProgress: showProgress });

  const keeps = trained.bestEpoch > 0 && trained.stopped !== "interrupted";
  if (keeps) {
    // The new model has no list beside it, so it carries the names itself.
    const bytes = listed ? withMetadata(trainer.toOnnx(), FEATURES_KEY, JSON.stringify(listed)) : trainer.toOnnx();
    await replaceFile(output, (draft) => writeFile(draft, bytes, { flush: true }));
  }
  const [training, validation] = [split.training, split.validation].map(
    ({ targets }) => targets.length / widths.targets,
  );
  const result = {
    ...trained,
    features,
    targets: table.targetNames,
    rows: { training, purged: split.purged, validation },
    parameters: trainer.getParameters().length,
    unreached: trainer.unreached,
    written: keeps ? output : undefined,
  };
  report(result, flags.json, () =>
    describeTraining(result, { isNew: architecture !== undefined, quantize, checkpoint }),
  );
  return keeps;
}
