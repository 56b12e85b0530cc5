import { basename } from "node:path";
import { PretickError } from "../../base/errors.ts";
import { looksNumeric, widthOf } from "../numbers.ts";
import { Table } from "../table.ts";
import { looksLikeTime } from "../time.ts";
import { keyOf, type SampledRows } from "./headings.ts";
import { BARE_LAYOUTS, HEADED_LAYOUTS, type VendorLayout } from "./layouts.ts";

const SAMPLE_ROWS = 256;
/** Real bars have the odd close outside their range. Columns in another order have many. */
const LEAST_SOUND_BARS = 0.9;
const PLAIN: VendorLayout = { name: "table", headings: "" };

async function sampleOf({ source }: Table): Promise<SampledRows> {
  const sample: (readonly string[])[] = [];
  for await (const { cells } of source.rows()) if (sample.push(cells) === SAMPLE_ROWS) break;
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
  const isSound = (cells: readonly string[]): boolean => {
    const values = cells.slice(open, open + 4);
    if (!values.every(looksNumeric)) return false;
    const [first, high, low, close] = values.map((_, column) => table.number(values, column));
    return high >= Math.max(first, close) && low <= Math.min(first, close);
  };
  return looksLikeTime(sample[0][0]) && sample.filter(isSound).length >= LEAST_SOUND_BARS * sample.length;
}

/** The vendor's layout, the table with that layout's headings if it had none, and its first rows. */
export async function recognise(
  file: Table,
  path = "",
): Promise<{ layout: VendorLayout; table: Table; sample: SampledRows }> {
  const sample = await sampleOf(file);
  const looksRight = ({ cells = [], fileName }: VendorLayout): boolean =>
    (fileName?.test(basename(path)) ?? true) && cells.every((pattern, column) => pattern.test(sample[0][column] ?? ""));
  if (file.header.length > 0) {
    const layout = HEADED_LAYOUTS.find((each) => hasHeadings(file, each) && looksRight(each));
    return { layout: layout ?? PLAIN, table: file, sample };
  }
  for (const layout of BARE_LAYOUTS) {
    const header = layout.headings.split(" ");
    const open = header.indexOf("open");
    if (header.length === widthOf(sample[0]) && looksRight(layout) && (open < 0 || holdsBars(file, sample, open))) {
      return { layout, table: new Table(file.source, header), sample };
    }
  }
  const { line } = file.source.first;
  throw new PretickError(
    `line ${line} is neither a header nor a row of a known layout; name the columns with data.header`,
  );
}
