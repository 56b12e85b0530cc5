// The parts of a report as plain data, which the terminal and a page each lay out.
import { printable, table } from "../terminal.ts";

/** What a column or an axis shows. */
export interface Heading {
  readonly name: string;
  readonly unit?: string;
  /** It holds names, which align to the left. */
  readonly isText?: boolean;
}

/** A value, or one with a less important detail, such as its interval. */
export type TableCell = string | readonly [value: string, detail: string];

export interface ReportColumn<Row> extends Heading {
  cell(row: Row): TableCell;
}

export interface ReportTable {
  readonly headings: readonly Heading[];
  readonly rows: readonly (readonly TableCell[])[];
}

export interface Section {
  readonly title: string;
  readonly lead: readonly string[];
  readonly table: ReportTable;
  readonly notes: readonly string[];
  readonly warnings?: readonly string[];
}

export const tableOf = <Row>(columns: readonly ReportColumn<Row>[], rows: readonly Row[]): ReportTable => ({
  headings: columns,
  rows: rows.map((row) => columns.map((column) => column.cell(row))),
});

export const headingText = ({ name, unit }: Heading): string => (unit ? `${name} (${unit})` : name);
export const cellText = (cell: TableCell): string => [cell].flat().join(" ");

function tableText({ headings, rows }: ReportTable): string {
  if (rows.length === 0) return "";
  const units = headings.some(({ unit }) => unit) ? [headings.map(({ unit = "" }) => unit)] : [];
  return table(
    [headings.map(({ name }) => name), ...units, ...rows.map((row) => row.map(cellText))],
    headings.map(({ isText }) => (isText ? "l" : "r")).join(""),
  );
}

export function sectionText({ title, lead, table, notes, warnings = [] }: Section): string {
  const lines = (texts: readonly string[]): string => texts.map(printable).join("\n");
  return [lines([title, ...lead]), tableText(table), lines([...notes, ...warnings])].filter(Boolean).join("\n\n");
}
