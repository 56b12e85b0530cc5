import type { Trained } from "../train/train.ts";
import { formatCount, formatLayers, formatPercent, printable, table } from "./terminal.ts";

interface TrainingResult extends Trained {
  readonly features: readonly string[];
  readonly targets: readonly string[];
  readonly rows: Readonly<Record<"training" | "purged" | "validation", number>>;
  readonly parameters: number;
  readonly unreached: readonly string[];
  readonly written?: string;
}

interface Circumstances {
  readonly isNew: boolean;
  readonly quantize?: string;
  readonly checkpoint?: string;
}

const formatLoss = (loss: number): string => loss.toPrecision(5);

function describeData({
  features,
  targets,
  rows,
  samples,
  parameters,
  unreached,
  resumedSteps,
}: TrainingResult): string {
  const left = rows.training + rows.validation - samples.training - samples.validation;
  return [
    `${formatCount(parameters)} parameters, to predict ${targets.join(", ")} from ${features.join(", ")}.`,
    `${formatCount(rows.training)} rows train, ${formatCount(rows.purged)} are purged, and the last ${formatCount(rows.validation)} validate.`,
    left > 0 ? `${formatCount(left)} rows end no sample: a value is missing, or the window is not full.` : "",
    unreached.length > 0 ? `No gradient reaches ${formatLayers(unreached)}.` : "",
    resumedSteps > 0 ? `Went on from step ${formatCount(resumedSteps)}.` : "",
  ]
    .filter(Boolean)
    .map(printable)
    .join("\n");
}

function verdict(
  { before, after, bestEpoch, stopped, steps, written }: TrainingResult,
  { isNew, quantize, checkpoint }: Circumstances,
): string {
  if (stopped === "interrupted")
    return `Interrupted, and no model was written. ${checkpoint ? "The same command goes on from here." : "With --checkpoint, a run can go on."}`;
  const start = isNew ? "the best constant answer" : "the starting model";
  const diverged =
    stopped === "diverged"
      ? `Training diverged after ${formatCount(steps)} steps; lower --learning-rate, or look for extreme values in the data.\n`
      : "";
  if (!written) return `${diverged}No epoch beat ${start} on validation. Nothing was written.`;
  const rounded = quantize ? `, both rounded to ${quantize}` : "";
  return `${diverged}Epoch ${bestEpoch} has a validation loss ${formatPercent(1 - after / before)} below that of ${start}${rounded}. Wrote ${written}.`;
}

export function describeTraining(result: TrainingResult, circumstances: Circumstances): string[] {
  const lines = [{ training: undefined, validation: result.before }, ...result.epochs].map(
    ({ training, validation }, epoch) => [
      epoch === result.bestEpoch ? "★" : "",
      epoch === 0 ? "start" : `${epoch}`,
      training === undefined ? "" : formatLoss(training),
      formatLoss(validation),
    ],
  );
  return [
    describeData(result),
    table([["", "epoch", "training", "validation"], ...lines], "lrrr"),
    verdict(result, circumstances),
  ];
}
