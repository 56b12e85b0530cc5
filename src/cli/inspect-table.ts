// Describes a table that is no market data, such as rows for `run` or `train`.
import { PretickError } from "../base/errors.ts";
import type { Row } from "../data/batch.ts";
import { isMissing } from "../data/numbers.ts";
import { type DataOptions, openTable, type Table } from "../data/table.ts";
import { counted, formatCount, report, table } from "./terminal.ts";

const COLUMNS_SHOWN = 100;

interface ColumnSummary {
  readonly name: string;
  holds: "numbers" | "times" | "text";
  missing: number;
  least?: number;
  greatest?: number;
}

function takeCell(summary: ColumnSummary, file: Table, row: Row, column: number): void {
  if (summary.holds !== "numbers") {
    if (isMissing(row.text(column))) summary.missing++;
    return;
  }
  try {
    const value = file.number(row, column);
    if (Number.isNaN(value)) {
      summary.missing++;
    } else {
      summary.least = Math.min(summary.least ?? value, value);
      summary.greatest = Math.max(summary.greatest ?? value, value);
    }
  } catch (error) {
    if (!(error instanceof PretickError)) throw error;
    Object.assign(summary, { holds: "text", least: undefined, greatest: undefined });
  }
}

/** `notMarketData` is what the reader of recordings said of it. */
export async function inspectTable(
  path: string,
  { decimal, header }: DataOptions,
  notMarketData: string,
  json: boolean | undefined,
): Promise<void> {
  const opened = await openTable(path, { decimal });
  const numbered = opened.first.cells.map((_, column) => `${column + 1}`);
  const file = opened.withHeader(header ?? (opened.header.length > 0 ? opened.header : numbered));
  const columns = file.header.map((name, column): ColumnSummary => {
    const type = file.first.batch.columns[column]?.type ?? "text";
    return { name, holds: type === "text" || type === "number" ? "numbers" : "times", missing: 0 };
  });
  let rows = 0;
  await file.forEach((row) => {
    for (let column = 0; column < columns.length; column++) takeCell(columns[column], file, row, column);
    rows++;
  });
  const shown = (value: number | undefined): string => (value === undefined ? "" : `${Number(value.toPrecision(7))}`);
  const listed = columns
    .slice(0, COLUMNS_SHOWN)
    .map(({ name, holds, missing, least, greatest }) => [
      name,
      holds,
      formatCount(missing),
      shown(least),
      shown(greatest),
    ]);
  report({ layout: "table", holds: "rows", notMarketData, rows, columns }, json, () => [
    table([
      ["layout", `a table of ${counted(rows, "row")} and ${counted(columns.length, "column")}`],
      ["no market data", notMarketData],
    ]),
    table([["column", "holds", "missing", "least", "greatest"], ...listed], "llrrr"),
    columns.length > COLUMNS_SHOWN ? `and ${columns.length - COLUMNS_SHOWN} more, which --json lists` : "",
  ]);
}
