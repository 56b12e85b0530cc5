// Writes what a pipeline makes of a recording: training data, signals, a context file, or its events.
import { writeFile } from "node:fs/promises";
import { PretickError } from "../../base/errors.ts";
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

/**
 * Plays the feeds through the features alone, and emits each ready row that has all its labels. `afterBreak` says that
 * it does not directly follow the last one. Returns the time of the last row of all.
 */
async function trainingRows(
  plan: PipelinePlan,
  feeds: Feeds,
  emit: (table: PipelineTable, row: number, afterBreak: boolean) => void,
): Promise<bigint> {
  const pipeline = plan.create({ withModel: false });
  let emitted = false;
  let broken = false;
  await pipeline.processFeed(feeds, (table) => {
    for (let row = 0; row < table.rows; row++) {
      const usable = table.status[row] === 0 && table.labels.every((label) => !Number.isNaN(label[row]));
      broken ||= !usable || (table.modelEvents[row] & MODEL_EVENTS.reset) !== 0;
      if (!usable) continue;
      emit(table, row, emitted && broken);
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
    const { columns } = writer;
    await trainingRows(plan, feeds, (table, row, afterBreak) => {
      if (afterBreak) {
        for (const [i, column] of columns.entries()) column[writer.row] = i === 0 ? table.time[row] : Number.NaN;
        writer.next();
      }
      let at = 0;
      columns[at++][writer.row] = table.time[row];
      for (const feature of table.features) columns[at++][writer.row] = feature[row];
      for (const label of table.labels) columns[at++][writer.row] = label[row];
      writer.next();
    });
  });
}

export function writeSignals(path: string, plan: PipelinePlan, feeds: Feeds): Promise<void> {
  return writeTable(path, [TIME, { name: "status", type: "text" }, ...floats("mid", "score", "side")], (writer) =>
    plan.create().processFeed(feeds, ({ rows, time, status, bid, ask, score, side }) => {
      const [times, statuses, mids, scores, sides] = writer.columns;
      for (let row = 0; row < rows; row++) {
        times[writer.row] = time[row];
        statuses[writer.row] = STATUSES[status[row]];
        mids[writer.row] = (bid[row] + ask[row]) / 2;
        scores[writer.row] = score[row];
        sides[writer.row] = side[row];
        writer.next();
      }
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
  const end = await trainingRows(plan, feeds, (table, row) => {
    const slot = seen < MAX_STATES ? seen : Math.floor(uniform() * (seen + 1));
    if (slot < MAX_STATES) states[slot] = [...table.features, table.labels[0]].map((column) => column[row]);
    seen++;
  });
  const file: ContextFile = { version: 2, define, features, asOf: Number(end / 1_000_000_000n) + 1, states };
  await replaceFile(path, (draft) => writeFile(draft, JSON.stringify(file)));
}
