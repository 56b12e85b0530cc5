// Recognises a vendor's layout from a table's headings and first rows.

import { basename } from "node:path";
import { PretickError } from "../../base/errors.ts";
import type { Row } from "../batch.ts";
import { looksNumeric, widthOf } from "../numbers.ts";
import type { Table } from "../table.ts";
import { looksLikeTime } from "../time.ts";
import { keyOf, type SampledRows } from "./headings.ts";
import { BARE_LAYOUTS, HEADED_LAYOUTS, type VendorLayout } from "./layouts.ts";

const SAMPLE_ROWS = 256;
/** Real bars have the odd close outside their range. Columns in another order have many. */
const LEAST_SOUND_BARS = 0.9;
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

function holdsBars(table: Table, sample: SampledRows, open: number): boolean {
  const isSound = (row: Row): boolean => {
    const columns = [open, open + 1, open + 2, open + 3];
    if (!columns.every((column) => looksNumeric(row.text(column)))) return false;
    const [first, high, low, close] = columns.map((column) => table.number(row, column));
    return high >= Math.max(first, close) && low <= Math.min(first, close);
  };
  return looksLikeTime(sample[0].text(0)) && sample.filter(isSound).length >= LEAST_SOUND_BARS * sample.length;
}

/** The vendor's layout, the table with that layout's headings if it had none, and its first rows. */
export async function recognise(
  file: Table,
  path = "",
): Promise<{ layout: VendorLayout; table: Table; sample: SampledRows }> {
  const sample = await sampleOf(file);
  const looksRight = ({ cells: patterns = [], fileName }: VendorLayout): boolean =>
    (fileName?.test(basename(path)) ?? true) &&
    patterns.every((pattern, column) => pattern.test(sample[0].text(column)));
  if (file.header.length > 0) {
    const layout = HEADED_LAYOUTS.find((each) => hasHeadings(file, each) && looksRight(each));
    return { layout: layout ?? PLAIN, table: file, sample };
  }
  for (const layout of BARE_LAYOUTS) {
    const header = layout.headings.split(" ");
    const open = header.indexOf("open");
    if (
      header.length === widthOf(sample[0].cells) &&
      looksRight(layout) &&
      (open < 0 || holdsBars(file, sample, open))
    ) {
      return { layout, table: file.withHeader(header), sample };
    }
  }
  const { line } = file.first;
  throw new PretickError(
    `line ${line} is neither a header nor a row of a known layout; name the columns with data.header`,
  );
}
