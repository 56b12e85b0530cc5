import { execFileSync } from "node:child_process";
import { join } from "node:path";
import { EVENT_BYTES, EVENT_FLAGS, EVENT_KINDS } from "../../../src/market/events.ts";
import { type LoadPipelineOptions, loadPipeline, type PipelineFile, STATUSES } from "../../../src/market/index.ts";
import { describeWith } from "../../support/tools.ts";

/** Midnight UTC on Tuesday 14 November 2023. */
export const START = 1_699_920_000_000_000_000n;

export type Event = readonly [kind: keyof typeof EVENT_KINDS, price?: number, size?: number, column?: number];
export type Message = readonly [millis: number, events: readonly Event[], instrument?: number];
export type Columns = Record<string, ArrayLike<number>>;

export function encode(messages: readonly Message[]): Uint8Array {
  const count = messages.reduce((sum, [, events]) => sum + events.length, 0);
  const view = new DataView(new ArrayBuffer(count * EVENT_BYTES));
  let at = 0;
  for (const [millis, events, instrument = 0] of messages) {
    const time = START + BigInt(Math.round(millis * 1e6));
    for (const [kind, price = 0, size = 0, column = 0] of events) {
      view.setBigInt64(at, time, true);
      view.setFloat64(at + 8, price, true);
      view.setFloat64(at + 16, size, true);
      view.setUint8(at + 24, EVENT_KINDS[kind]);
      view.setUint16(at + 26, instrument, true);
      view.setUint16(at + 28, column, true);
      at += EVENT_BYTES;
    }
    view.setUint8(at - EVENT_BYTES + 25, EVENT_FLAGS.end);
  }
  return new Uint8Array(view.buffer);
}

/** A message for each row, a millisecond apart unless `millis` is given. Columns count as the formulas first name them. */
export const columnEvents = (columns: readonly ArrayLike<number>[], millis?: ArrayLike<number>): Uint8Array =>
  encode(
    Array.from(columns[0], (_, row) => [
      millis?.[row] ?? row,
      columns.map((values, i) => ["column", values[row], 0, i]),
    ]),
  );

/** A whole book of one level a side, around `mid`. */
export const book = (mid: number, bidSize = 1): Event[] => [["clear"], ["bid", mid - 1, bidSize], ["ask", mid + 1, 1]];

export async function tableOf(
  file: PipelineFile | string,
  events: Uint8Array | readonly Message[],
  options?: LoadPipelineOptions,
) {
  const table = (await loadPipeline(file, options))
    .create()
    .process(events instanceof Uint8Array ? events : encode(events));
  return {
    millis: Array.from(table.time, (time) => Number(time - START) / 1e6),
    statuses: Array.from(table.status, (status) => STATUSES[status]),
    features: table.features.map((column) => Array.from(column)),
    labels: table.labels.map((column) => Array.from(column)),
  };
}

/** The first row from `from` on that is further off than `allowed`, in words. NaN must meet NaN. */
export function firstMismatch(
  name: string,
  actual: ArrayLike<number>,
  expected: ArrayLike<number>,
  allowed: (value: number, row: number) => number = () => 0,
  from = 0,
): string[] {
  if (actual.length !== expected.length) return [`${name} has ${actual.length} rows, not ${expected.length}`];
  if (from >= expected.length) return [`${name} has no row to compare`];
  for (let row = from; row < expected.length; row++) {
    const [got, want] = [actual[row], expected[row]];
    const isClose = Number.isFinite(want) && Math.abs(got - want) <= allowed(Math.abs(want), row);
    if (!isClose && got !== want && !Object.is(got, want)) return [`${name} is ${got} in row ${row}, not ${want}`];
  }
  return [];
}

const PYTHON = process.env.PRETICK_ORACLES ?? "python3";

export const describePolars = (title: string, suite: () => void): void =>
  describeWith([`${PYTHON} -c "import numpy, polars"`], title, suite);

export function askPolars(task: string, columns: Columns, details: object = {}): Record<string, Float64Array> {
  const input = Buffer.concat([
    Buffer.from(`${JSON.stringify({ task, columns: Object.keys(columns), ...details })}\n`),
    ...Object.values(columns).map((values) => new Uint8Array(Float64Array.from(values).buffer)),
  ]);
  const output = execFileSync(PYTHON, [join(import.meta.dirname, "oracle.py")], { input, maxBuffer: 1 << 30 });
  const end = output.indexOf("\n");
  const names: string[] = JSON.parse(output.toString("utf8", 0, end));
  const values = new Float64Array(new Uint8Array(output.subarray(end + 1)).buffer);
  const rows = values.length / names.length;
  return Object.fromEntries(names.map((name, i) => [name, values.subarray(i * rows, (i + 1) * rows)]));
}
