// Writes what a pipeline makes of a recording: training data, signals, a context file, or its events.
import { writeFile } from "node:fs/promises";
import { PretickError } from "../../base/errors.ts";
import { range } from "../../base/lists.ts";
import { seededUniform } from "../../base/random.ts";
import { type TableField, writeBytes, writeTable } from "../../data/write.ts";
import { replaceFile } from "../../runtime/files.ts";
import { MODEL_EVENTS, STATUSES } from "../../runtime/pipeline-manifest.ts";
import { type ContextFile, MAX_STATES } from "../formula/context-file.ts";
import { decodeInPieces } from "../pipeline/decode.ts";
import type { PipelinePlan } from "../pipeline/load.ts";
import type { Feeds } from "../pipeline/pipeline.ts";
import type { PipelineTable } from "../pipeline/table.ts";

const TIME: TableField = { name: "time_ns", type: "int64" };
const floats = (...names: string[]): TableField[] => names.map((name) => ({ name, type: "float64" }));

function isUsable({ status, labels }: PipelineTable, row: number): boolean {
  for (const label of labels) if (Number.isNaN(label[row])) return false;
  return status[row] === 0;
}

/**
 * Plays the feeds through the features alone, and emits the runs of ready rows that have all their labels. `afterBreak`
 * says that one does not directly follow the last. Returns the time of the last row of all.
 */
async function trainingRows(
  plan: PipelinePlan,
  feeds: Feeds,
  emit: (table: PipelineTable, start: number, end: number, afterBreak: boolean) => void,
): Promise<bigint> {
  const pipeline = plan.create({ withModel: false });
  let emitted = false;
  let broken = false;
  await pipeline.processFeed(feeds, (table) => {
    const resets = (row: number): boolean => (table.modelEvents[row] & MODEL_EVENTS.reset) !== 0;
    for (let start = 0, end = 1; start < table.rows; start = end++) {
      if (!isUsable(table, start)) {
        broken = true;
        continue;
      }
      while (end < table.rows && isUsable(table, end) && !resets(end)) end++;
      emit(table, start, end, emitted && (broken || resets(start)));
      emitted = true;
      broken = false;
    }
  });
  if (!emitted)
    throw new PretickError(`no ready tick has the prices after it that ${plan.manifest.labels.join(" and ")} needs`);
  return pipeline.timestamp;
}

/** A row of NaN stands wherever a live model's window would have a break. */
export function writeFeatures(path: string, plan: PipelinePlan, feeds: Feeds): Promise<void> {
  const { features, labels } = plan.manifest;
  return writeTable(path, [TIME, ...floats(...features, ...labels)], async (writer) => {
    await trainingRows(plan, feeds, (table, start, end, afterBreak) => {
      if (afterBreak) {
        for (const [i, column] of writer.columns.entries())
          column[writer.row] = i === 0 ? table.time[start] : Number.NaN;
        writer.next();
      }
      writer.append([table.time, ...table.features, ...table.labels], start, end);
    });
  });
}

export function writeSignals(path: string, plan: PipelinePlan, feeds: Feeds): Promise<void> {
  return writeTable(path, [TIME, { name: "status", type: "text" }, ...floats("mid", "score", "side")], (writer) =>
    plan.create().processFeed(feeds, ({ rows, time, status, bid, ask, score, side }) => {
      const statuses = range(rows).map((row) => STATUSES[status[row]]);
      writer.append([time, statuses, bid.map((price, row) => (price + ask[row]) / 2), score, side], 0, rows);
    }),
  );
}

/** The records of docs/events.md, one after another. */
export const writeEvents = (path: string, plan: PipelinePlan, feeds: Feeds): Promise<void> =>
  writeBytes(path, (write) => decodeInPieces(plan, feeds, (events) => write(events.slice())));

/** Keeps a random sample of the states, each with its first label. */
export async function writeContext(path: string, plan: PipelinePlan, feeds: Feeds): Promise<void> {
  const { define, features } = plan.config;
  const states: number[][] = [];
  const uniform = seededUniform(1);
  let seen = 0;
  const last = await trainingRows(plan, feeds, (table, start, end) => {
    for (let row = start; row < end; row++) {
      const slot = seen < MAX_STATES ? seen : Math.floor(uniform() * (seen + 1));
      if (slot < MAX_STATES) states[slot] = [...table.features, table.labels[0]].map((column) => column[row]);
      seen++;
    }
  });
  const file: ContextFile = { version: 2, define, features, asOf: Number(last / 1_000_000_000n) + 1, states };
  await replaceFile(path, (draft) => writeFile(draft, JSON.stringify(file)));
}
