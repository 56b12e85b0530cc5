import { writeFile } from "node:fs/promises";
import { parseDuration } from "../../base/duration.ts";
import { defined, PretickError } from "../../base/errors.ts";
import { seededUniform } from "../../base/random.ts";
import { type TableField, writeTable } from "../../data/write.ts";
import { replaceFile } from "../../runtime/files.ts";
import { type ContextSnapshot, MAX_STATES } from "../features/context.ts";
import { type Feed, timestampOf } from "../market.ts";
import type { PipelinePlan } from "../pipeline/load.ts";
import { type LabelledRow, Labeller } from "./labels.ts";

const TIME: TableField = { name: "time_ns", type: "int64" };
const floats = (...names: string[]): TableField[] => names.map((name) => ({ name, type: "float64" }));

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

/** A row of NaN stands wherever a live model's window would have a break. */
export function writeFeatures(path: string, plan: PipelinePlan, feed: Feed): Promise<void> {
  const { features, labels } = plan.config;
  const fields = [TIME, ...floats(...features, ...labels.map((label) => `label(${label})`))];
  const gap = new Float64Array(fields.length - 1).fill(Number.NaN);
  return writeTable(path, fields, (writer) => {
    const add = (time: bigint, values: Float64Array): void => {
      const { columns, row } = writer;
      columns[0][row] = time;
      for (let i = 0; i < values.length; i++) columns[i + 1][row] = values[i];
      writer.next();
    };
    return labelledRows(plan, feed, (row) => {
      if (row.afterBreak) add(timestampOf(row), gap);
      add(timestampOf(row), row.values);
    });
  });
}

export function writeSignals(path: string, plan: PipelinePlan, feed: Feed): Promise<void> {
  return writeTable(path, [TIME, { name: "status", type: "text" }, ...floats("mid", "score", "side")], (writer) =>
    plan.create().run(feed, ({ timestamp, status, features, score, side }) => {
      for (const [i, value] of [timestamp, status, features.view.mid, score, side].entries()) {
        writer.columns[i][writer.row] = value;
      }
      writer.next();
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
