import { setImmediate as yieldToEvents } from "node:timers/promises";
import { z } from "zod";
import { validate } from "../base/json-file.ts";
import { combinations, leastBy, range } from "../base/lists.ts";
import { rawBytes } from "../base/tensor.ts";
import { digest } from "../compiler/cache.ts";
import { check } from "../formats/checks.ts";
import { type Epoch, readCheckpoint, writeCheckpoint } from "./checkpoint.ts";
import { OPTIMIZER, type OptimizerSettings } from "./options.ts";
import { areValidWeights } from "./parameters.ts";
import { Diverged } from "./run.ts";
import type { Split } from "./split.ts";
import type { Trainer } from "./trainer.ts";

const REPORT_MILLIS = 100;
const CHECKPOINT_MILLIS = 30_000;

export interface Progress {
  /** From 0 to 1. */
  readonly done: number;
  readonly doing: string;
}

const TRAIN = OPTIMIZER.extend({
  /** At most. */
  epochs: z.int().positive().default(20),
  /** Stops after this many epochs in a row that are not the best. */
  patience: z.int().positive().default(5),
  /** A file to go on from if it exists, and to keep up to date. */
  checkpoint: z.string().min(1).optional(),
  /** Stops after the step that is under way, and saves the checkpoint. */
  signal: z.instanceof(AbortSignal).optional(),
  onProgress: z.custom<(progress: Progress) => void>((value) => typeof value === "function").optional(),
});

export type TrainOptions = z.input<typeof TRAIN>;

export interface Trained {
  /** The validation loss at the start, and of the parameters that the trainer is left with. */
  readonly before: number;
  readonly after: number;
  /** Counts from 1. It is 0 if no epoch beat the start, and the parameters are then as they were. */
  readonly bestEpoch: number;
  readonly epochs: readonly Epoch[];
  readonly stopped: "epochs" | "patience" | "diverged" | "interrupted";
  readonly steps: number;
  /** How many of those steps came from the checkpoint. */
  readonly resumedSteps: number;
  readonly samples: { readonly training: number; readonly validation: number };
}

/**
 * Digests of all that decides the course of a run. How long it goes on does not. An open first axis is 1 unless it is
 * given, so after the run's own digest come those without the shapes that may only say so.
 */
function* identitiesOf(
  trainer: Trainer,
  { training, validation }: Omit<Split, "purged">,
  optimizer: OptimizerSettings,
): Generator<string> {
  const { backend, instructionSet, cache, ...settings } = trainer.settings;
  const data = [training, validation].flatMap(({ features, targets }) => [features, targets].map(rawBytes));
  const of = (own: typeof settings): string => digest(trainer.toOnnx(), JSON.stringify([own, optimizer]), ...data);
  yield of(settings);
  const choices = Object.entries(settings.shapes ?? {}).map((entry) => (entry[1][0] === 1 ? [[entry], []] : [[entry]]));
  for (const given of combinations(choices)
    .slice(1)
    .map((entries) => entries.flat()))
    yield of({ ...settings, shapes: given.length > 0 ? Object.fromEntries(given) : undefined });
}

/** Trains epoch by epoch, and leaves the trainer with the parameters that did best on validation, the starting ones included. */
export async function train(
  trainer: Trainer,
  data: Omit<Split, "purged">,
  options: TrainOptions = {},
): Promise<Trained> {
  const {
    epochs: most,
    patience,
    checkpoint: path,
    signal,
    onProgress,
    ...optimizer
  } = validate(TRAIN, options, "options");
  const { loss: before, samples } = trainer.evaluate(data.validation);
  check(
    samples > 0,
    `there is nothing to validate on: a sample takes ${trainer.layout.rows} finite rows and a finite target`,
  );
  check(Number.isFinite(before), `the model's loss on the validation rows is ${before} before any training`);

  const identities = (): Iterable<string> => identitiesOf(trainer, data, optimizer);
  const [identity] = path ? identities() : [""];
  const isOwn = (stored: string): boolean => stored === identity || [...identities()].includes(stored);
  const resumed = path ? readCheckpoint(path, isOwn) : undefined;
  const run = trainer.start(data.training, optimizer);
  const epochs = [...(resumed?.epochs ?? [])];
  let { best = trainer.getParameters(), lossSum = 0 } = resumed ?? {};
  if (resumed) run.restore(resumed.run);

  const lossAfter = (epoch: number): number => (epoch === 0 ? before : epochs[epoch - 1].validation);
  const bestEpoch = (): number => leastBy(range(epochs.length + 1), lossAfter);
  const endEpoch = (): void => {
    const parameters = trainer.getParameters();
    const { loss } = trainer.evaluate(data.validation);
    if (!Number.isFinite(loss) || !areValidWeights(parameters)) throw new Diverged(run.steps);
    epochs.push({ training: lossSum / run.stepsPerEpoch, validation: loss });
    lossSum = 0;
    if (bestEpoch() === epochs.length) best = parameters;
  };
  let savedAt = 0;
  const save = async (): Promise<void> => {
    if (path) await writeCheckpoint(path, { identity, run: run.save(), epochs, lossSum, best });
    savedAt = performance.now();
  };
  const reasonToStop = (): Trained["stopped"] | undefined => {
    if (epochs.length >= most) return "epochs";
    if (epochs.length - bestEpoch() >= patience) return "patience";
    return signal?.aborted ? "interrupted" : undefined;
  };

  let stopped = reasonToStop();
  try {
    // A checkpoint that cannot be written should fail now, and not after an hour.
    await save();
    for (; !stopped; stopped = reasonToStop()) {
      const end = (epochs.length + 1) * run.stepsPerEpoch;
      const deadline = performance.now() + REPORT_MILLIS;
      do lossSum += run.step();
      while (run.steps < end && performance.now() < deadline);
      if (run.steps === end) endEpoch();
      if (performance.now() - savedAt > CHECKPOINT_MILLIS) await save();
      const doing = `epoch ${Math.ceil(run.steps / run.stepsPerEpoch)} of ${most}, validation loss ${lossAfter(epochs.length).toPrecision(4)}`;
      onProgress?.({ done: run.steps / (most * run.stepsPerEpoch), doing });
      await yieldToEvents();
    }
    await save();
  } catch (error) {
    if (!(error instanceof Diverged)) throw error;
    stopped = "diverged";
  } finally {
    trainer.setParameters(best);
    onProgress?.({ done: 1, doing: "" });
  }
  return {
    before,
    after: lossAfter(bestEpoch()),
    bestEpoch: bestEpoch(),
    epochs,
    stopped,
    steps: run.steps,
    resumedSteps: resumed?.run.steps ?? 0,
    samples: { training: run.samples, validation: samples },
  };
}
