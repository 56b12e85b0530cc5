// Works out what a table's headings mean, for a table with a time in each row.
import type { DataOptions, Table } from "../table.ts";
import { zonedInstant } from "../time.ts";
import { type Clock, clockOf } from "./clock.ts";
import { Headings, type SampledRows } from "./headings.ts";
import type { VendorLayout } from "./layouts.ts";
import { recognise } from "./recognise.ts";

export interface TimeSeries {
  readonly layout: VendorLayout;
  /** With the layout's headings, if it had none. */
  readonly table: Table;
  readonly sample: SampledRows;
  readonly headings: Headings;
  readonly clock: Clock;
}

/** The columns named in `features` are read as numbers, and have no other meaning. */
export async function openSeries(
  file: Table,
  options: DataOptions,
  features: readonly string[],
  path?: string,
): Promise<TimeSeries> {
  const { layout, table, sample } = await recognise(file, path);
  const { timeColumn: time = layout.roles?.time, priceColumn: price = layout.roles?.price, ignore = [] } = options;
  const named = { ...layout.roles, ...options.roles, time, price };
  const headings = new Headings(table, named, [...ignore, ...(layout.ignore ?? [])], features);
  const { dateOrder = layout.dateOrder, timeZone = layout.timeZone } = options;
  const clock = await clockOf(headings, sample, { dateOrder, timeZone }, options.timeFormat);
  const isLocal = layout.hasLocalCounts && options.timeFormat === undefined && /^\d+$/.test(clock.text(sample[0]));
  if (!isLocal || timeZone === undefined) return { layout, table, sample, headings, clock };
  return {
    layout,
    table,
    sample,
    headings,
    clock: { ...clock, read: (row) => zonedInstant(clock.read(row), timeZone) },
  };
}
