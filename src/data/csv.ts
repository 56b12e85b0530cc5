import { CsvError, type Options } from "csv-parse";
import { parse } from "csv-parse/sync";
import { PretickError } from "../base/errors.ts";
import { leastBy } from "../base/lists.ts";
import { Row, type RowBatch, type TableSource } from "./batch.ts";
import { type DecimalMark, filled, isMissing, looksLikeAmount, looksNumeric, marksOf } from "./numbers.ts";
import { looksLikeTime } from "./time.ts";
import { MAX_LINE_CHARS, readLineBlocks } from "./unpack.ts";

export interface TextTableOptions {
  readonly decimal?: DecimalMark;
  /** Whether the first full row is a header. By default, it is if it holds no number or time. */
  readonly header?: boolean;
}

/** The comma comes after those that may separate numbers with decimal commas, so that they win a tie. */
const DELIMITERS = ["\t", ";", "|", ",", " "];
const SNIFFED_CHARS = 1 << 18;
const QUOTED: Options = { trim: true, record_delimiter: "\n", relax_column_count: true, relax_quotes: true };

/** Gathers rows of text into columns, and leaves out the blank ones. */
export class TextBatch implements RowBatch {
  rows = 0;
  readonly columns: { type: "text"; values: string[] }[] = [];
  readonly lines: number[] = [];
  readonly lengths: number[] = [];
  #length = 0;

  addCell(cell: string): void {
    if (this.#length === this.columns.length) this.columns.push({ type: "text", values: [] });
    this.columns[this.#length++].values[this.rows] = cell;
  }

  endRow(line: number, keepBlank = false): void {
    let isFilled = keepBlank;
    for (let at = 0; at < this.#length && !isFilled; at++) isFilled = this.columns[at].values[this.rows] !== "";
    if (isFilled) {
      this.lines.push(line);
      this.lengths.push(this.#length);
      this.rows++;
    }
    this.#length = 0;
  }
}

/** Text without quotes needs no parser, and cutting it is several times as fast. */
function splitRows(text: string, delimiter: string, firstLine: number, options?: Options): RowBatch {
  const batch = new TextBatch();
  const add = (cell: string): void => {
    if (cell !== "" || delimiter !== " ") batch.addCell(cell);
  };
  if (text.includes('"')) {
    const on_record = (cells: string[], { lines }: { lines: number }): null => {
      cells.forEach(add);
      batch.endRow(firstLine + lines - 1);
      return null;
    };
    parse(text, { ...QUOTED, ...options, delimiter, on_record });
    return batch;
  }
  let cut = text.indexOf(delimiter);
  for (let start = 0, line = firstLine; start < text.length; line++) {
    const end = text.indexOf("\n", start);
    for (; cut >= 0 && cut < end; cut = text.indexOf(delimiter, start)) {
      add(text.slice(start, cut).trim());
      start = cut + 1;
    }
    add(text.slice(start, end).trim());
    batch.endRow(line);
    start = end + 1;
  }
  return batch;
}

async function* readBatches(path: string, delimiter: string, fromLine = 1): AsyncGenerator<RowBatch> {
  let text = "";
  let line = 1;
  for await (const block of readLineBlocks(path)) {
    text += block;
    let start = 0;
    for (let end = text.indexOf("\n"); line < fromLine && end >= 0; end = text.indexOf("\n", start)) {
      start = end + 1;
      line++;
    }
    text = text.slice(start);
    let batch: RowBatch;
    try {
      batch = splitRows(text, delimiter, line);
    } catch (cause) {
      if (!(cause instanceof CsvError)) throw cause;
      if (cause.code !== "CSV_QUOTE_NOT_CLOSED") {
        throw new PretickError(`line ${line + Number(cause.lines) - 1} has a misplaced quote`, { cause });
      }
      // A quoted cell may go on in the next block.
      if (text.length > MAX_LINE_CHARS) break;
      continue;
    }
    for (let at = text.indexOf("\n"); at >= 0; at = text.indexOf("\n", at + 1)) line++;
    text = "";
    if (batch.rows > 0) yield batch;
  }
  if (text !== "") throw new PretickError(`a quote on line ${line} or later is never closed`);
}

const cellsOf = (batch: RowBatch): string[][] =>
  Array.from({ length: batch.rows }, (_, index) => new Row(batch, index).cells);

/** The delimiter is the one that cuts the start of the file into the most numbers. */
async function sniff(path: string): Promise<{ delimiter: string; rows: string[][]; numbers: string[] }> {
  let head = "";
  for await (const block of readLineBlocks(path)) {
    head += block;
    if (head.length >= SNIFFED_CHARS) break;
  }
  const absent = DELIMITERS.find((delimiter) => !head.includes(delimiter));
  const readings = DELIMITERS.filter((each) => each === absent || head.includes(each)).map((delimiter) => {
    const rows = cellsOf(splitRows(head, delimiter, 1, { skip_records_with_error: true }));
    return { delimiter, rows, numbers: rows.flat().filter(looksLikeAmount) };
  });
  return leastBy(readings, ({ numbers }) => -numbers.length);
}

const isValue = (cell: string): boolean => looksNumeric(cell) || looksLikeTime(cell);

/** Finds the dialect, and the header and the first row of data below any titles. */
export async function openCsv(path: string, options: TextTableOptions): Promise<TableSource> {
  const { delimiter, rows, numbers } = await sniff(path);
  const width = rows.reduce((widest, cells) => Math.max(widest, filled(cells).length), 0);
  let header: readonly string[] = [];
  let lastSkipped = 0;
  const isData = (cells: string[]): boolean => {
    const present = filled(cells);
    // Under the header, a row of text gives units or tickers, with a dash for none.
    if (header.length > 0)
      return options.header || present.some(isValue) || present.every((cell) => cell !== "-" && isMissing(cell));
    const isTitle = 2 * present.length <= width && !present.every(looksNumeric);
    if (isTitle) return false;
    if (!(options.header ?? !present.some(isValue))) return true;
    header = cells;
    return false;
  };
  search: for await (const batch of readBatches(path, delimiter)) {
    for (let index = 0; index < batch.rows; index++) {
      const { cells, line } = new Row(batch, index);
      if (isData(cells)) break search;
      lastSkipped = line;
    }
  }
  const batches = () => readBatches(path, delimiter, lastSkipped + 1);
  return { header, ...marksOf(numbers, options.decimal), rowName: "line", batches };
}
