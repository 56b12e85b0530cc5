import { closeSync, openSync, writeFileSync } from "node:fs";
import { writeFile } from "node:fs/promises";
import { stringify } from "csv-stringify/sync";
import { parseDuration } from "../../base/duration.ts";
import { defined, PretickError } from "../../base/errors.ts";
import { seededUniform } from "../../base/random.ts";
import { replaceFile } from "../../runtime/files.ts";
import { type ContextSnapshot, MAX_STATES } from "../features/context.ts";
import { type Feed, timestampOf } from "../market.ts";
import type { PipelinePlan } from "../pipeline/load.ts";
import { type LabelledRow, Labeller } from "./labels.ts";

const FLUSH_CHARS = 1 << 16;

/** Plays the feed through the features alone, and emits each row with a label for each of the pipeline's `labels`. */
export async function labelledRows(plan: PipelinePlan, feed: Feed, emit: (row: LabelledRow) => void): Promise<void> {
  const { features, labels } = plan.config;
  const pipeline = plan.create();
  let rows = 0;
  const horizons = labels.map((label) => defined(parseDuration(label)));
  const labeller = new Labeller(features.length, horizons, (row) => {
    rows++;
    emit(row);
  });
  await feed(pipeline.market, () => {
    pipeline.update();
    labeller.take(pipeline);
  });
  if (rows === 0) throw new PretickError(`no ready tick has prices ${labels.join(" and ")} later, so none has a label`);
}

/** Ticks come in synchronous runs, so the rows are written synchronously too, which keeps memory constant. */
function writeCsv(
  path: string,
  header: readonly string[],
  fill: (add: (line: string) => void) => Promise<void>,
): Promise<void> {
  return replaceFile(path, async (draft) => {
    const file = openSync(draft, "w");
    let text = stringify([header]);
    try {
      await fill((line) => {
        text += `${line}\n`;
        if (text.length < FLUSH_CHARS) return;
        writeFileSync(file, text);
        text = "";
      });
      writeFileSync(file, text);
    } finally {
      closeSync(file);
    }
  });
}

/** A row of NaN stands wherever a live model's window would have a break. */
export function writeFeatures(path: string, plan: PipelinePlan, feed: Feed): Promise<void> {
  const { features, labels } = plan.config;
  const header = ["time_ns", ...features, ...labels.map((label) => `label(${label})`)];
  return writeCsv(path, header, (add) =>
    labelledRows(plan, feed, (row) => {
      if (row.afterBreak) add(`${timestampOf(row)}${",NaN".repeat(row.values.length)}`);
      add(`${timestampOf(row)},${row.values.join()}`);
    }),
  );
}

export function writeSignals(path: string, plan: PipelinePlan, feed: Feed): Promise<void> {
  return writeCsv(path, ["time_ns", "status", "mid", "score", "side"], (add) =>
    plan.create().run(feed, ({ timestamp, status, features, score, side }) => {
      add(`${timestamp},${status},${features.view.mid},${score},${side}`);
    }),
  );
}

/** Keeps a random sample of the states, each with its first label. */
export async function writeContext(path: string, plan: PipelinePlan, feed: Feed): Promise<void> {
  const { features, labels } = plan.config;
  const snapshot: ContextSnapshot = { features, asOf: 0, states: [] };
  const horizonSeconds = Math.ceil(defined(parseDuration(labels[0])) / 1e9);
  const uniform = seededUniform(1);
  let seen = 0;
  await labelledRows(plan, feed, ({ seconds, values }) => {
    const slot = seen < MAX_STATES ? seen : Math.floor(uniform() * (seen + 1));
    if (slot < MAX_STATES) snapshot.states[slot] = [...values.subarray(0, features.length + 1)];
    snapshot.asOf = seconds + 1 + horizonSeconds;
    seen++;
  });
  await replaceFile(path, (draft) => writeFile(draft, JSON.stringify(snapshot)));
}
