// Recognises a vendor's layout from a table's headings and first rows.

import { PretickError } from "../../base/errors.ts";
import type { Row } from "../batch.ts";
import { looksNumeric, widthOf } from "../numbers.ts";
import type { Table } from "../table.ts";
import { looksLikeTime } from "../time.ts";
import { contentName } from "../unpack.ts";
import { keyOf, type SampledRows } from "./headings.ts";
import { BARE_LAYOUTS, HEADED_LAYOUTS, type VendorLayout } from "./layouts.ts";

const SAMPLE_ROWS = 256;
/** Real bars have the odd close outside their range. Columns in another order have many. */
const LEAST_SOUND_ROWS = 0.9;
/** Sizes jump many times as far as prices do. A second column of prices moves with the first. */
const LEAST_SIZE_TRAVEL = 20;
const PLAIN: VendorLayout = { name: "table", headings: "" };

async function sampleOf(table: Table): Promise<SampledRows> {
  const sample: Row[] = [];
  for await (const row of table.rows()) if (sample.push(row) === SAMPLE_ROWS) break;
  return sample;
}

/** A heading in angle brackets must be written so: they are all that marks some of MetaTrader's files. */
function hasHeadings({ header }: Table, { headings }: VendorLayout): boolean {
  const keys = header.map(keyOf);
  return headings
    .split(" ")
    .every((name) => (name.startsWith("<") ? header.includes(name) : keys.includes(keyOf(name))));
}

/** How far a column moves from row to row, in proportion to its values. */
const travelOf = (values: readonly number[]): number =>
  values.slice(1).reduce((sum, value, i) => sum + (Math.abs(value - values[i]) / (value + values[i]) || 0), 0);

/** Whether the numbers in a file without a header behave as the layout's headings say. */
function behavesAs(table: Table, sample: SampledRows, header: readonly string[], layout: VendorLayout): boolean {
  const valuesOf = (heading: string): number[] => {
    const column = header.indexOf(heading);
    return sample.map((row) => (looksNumeric(row.text(column)) ? table.number(row, column) : Number.NaN));
  };
  const mostly = (isSound: (row: number) => boolean): boolean =>
    sample.filter((_, row) => isSound(row)).length >= LEAST_SOUND_ROWS * sample.length;
  if (header.includes("open")) {
    const [open, high, low, close] = ["open", "high", "low", "close"].map(valuesOf);
    return (
      looksLikeTime(sample[0].text(header[0] === "symbol" ? 1 : 0)) &&
      mostly((row) => high[row] >= Math.max(open[row], close[row]) && low[row] <= Math.min(open[row], close[row]))
    );
  }
  if (!layout.isAmbiguous) return true;
  const isQuote = header.includes("bid");
  if (!(travelOf(valuesOf("volume")) > LEAST_SIZE_TRAVEL * travelOf(valuesOf(isQuote ? "last" : "price"))))
    return false;
  const [bid, ask] = ["bid", "ask"].map(valuesOf);
  return !isQuote || mostly((row) => bid[row] <= ask[row]);
}

/** The vendor's layout, the table with that layout's headings if it had none, and its first rows. */
export async function recognise(
  file: Table,
  path?: string,
): Promise<{ layout: VendorLayout; table: Table; sample: SampledRows }> {
  const sample = await sampleOf(file);
  const name = path === undefined ? "" : await contentName(path);
  const looksRight = ({ cells: patterns = [], fileName }: VendorLayout): boolean =>
    (fileName?.test(name) ?? true) && patterns.every((pattern, column) => pattern.test(sample[0].text(column)));
  if (file.header.length > 0) {
    const layout = HEADED_LAYOUTS.find((each) => hasHeadings(file, each) && looksRight(each));
    return { layout: layout ?? PLAIN, table: file, sample };
  }
  for (const layout of BARE_LAYOUTS) {
    const header = layout.headings.split(" ");
    if (header.length === widthOf(sample[0].cells) && looksRight(layout) && behavesAs(file, sample, header, layout)) {
      return { layout, table: file.withHeader(header), sample };
    }
  }
  const { line } = file.first;
  throw new PretickError(
    `line ${line} is neither a header nor a row of a known layout; name the columns with data.header`,
  );
}
