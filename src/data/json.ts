import { PretickError } from "../base/errors.ts";
import { isRecord } from "../runtime/values.ts";
import type { RowBatch, TableSource } from "./batch.ts";
import { TextBatch } from "./csv.ts";
import { parsePythonJson } from "./python-json.ts";
import { readLineBlocks } from "./unpack.ts";

export interface JsonLine {
  readonly line: number;
  readonly value: unknown;
}

/** The lines that are not blank, a block at a time. */
export async function* readJsonLines(path: string): AsyncGenerator<JsonLine[]> {
  let line = 0;
  for await (const block of readLineBlocks(path)) {
    const lines: JsonLine[] = [];
    for (const text of block.slice(0, -1).split("\n")) {
      line++;
      try {
        if (text.trim()) lines.push({ line, value: parsePythonJson(text) });
      } catch (cause) {
        throw new PretickError(`line ${line}: ${(cause as Error).message}`, { cause });
      }
    }
    if (lines.length > 0) yield lines;
  }
}

/** Each line is an object, and the keys of the first are the header. A key that a later line lacks is an empty cell. */
export async function openJsonLines(path: string): Promise<TableSource> {
  let header: string[] | undefined;
  async function* batches(): AsyncGenerator<RowBatch> {
    for await (const lines of readJsonLines(path)) {
      const batch = new TextBatch();
      for (const { line, value } of lines) {
        if (!isRecord(value)) throw new PretickError(`line ${line} is not an object`);
        const keys = Object.keys(value);
        header ??= keys;
        const extra = keys.find((key, i) => key !== header?.[i] && !header?.includes(key));
        if (extra !== undefined) throw new PretickError(`line ${line} has "${extra}", which the first line lacks`);
        for (const key of header) {
          const cell = value[key] ?? "";
          batch.addCell(typeof cell === "object" ? JSON.stringify(cell) : String(cell));
        }
        batch.endRow(line, true);
      }
      yield batch;
    }
  }
  for await (const _ of batches()) break;
  return { header: header ?? [], decimal: ".", rowName: "line", batches };
}
