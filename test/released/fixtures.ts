import { mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { strFromU8, unzipSync } from "fflate";
import { expect } from "vitest";
import { scratchFolder } from "../support/scratch.ts";

/** What make-fixtures.ts wrote: the release's manual, the files that it stored, and what it answered from them. */
export const FILES = unzipSync(readFileSync(new URL("0.1.0.zip", import.meta.url)));
export const textOf = (file: string): string => strFromU8(FILES[file]);
export const jsonOf = (file: string) => JSON.parse(textOf(file));

/** The stored native code is for x86-64 Linux with AVX2. */
export const RUNS_HERE = process.platform === "linux" && process.arch === "x64";

/** Copies one of the archive's folders. The files are private, as keys must be. */
export function unpack(from: string, folder = scratchFolder()): string {
  for (const [name, bytes] of Object.entries(FILES).filter(([name]) => name.startsWith(`${from}/`))) {
    const path = join(folder, name.slice(from.length));
    mkdirSync(dirname(path), { recursive: true });
    writeFileSync(path, bytes, { mode: 0o600 });
  }
  return folder;
}

/** Matches the same JSON, with each number equal to so many decimals. */
export function closeTo(value: unknown, decimals: number): unknown {
  if (typeof value === "number") return expect.closeTo(value, decimals);
  if (Array.isArray(value)) return value.map((item) => closeTo(item, decimals));
  if (typeof value !== "object" || value === null) return value;
  return Object.fromEntries(Object.entries(value).map(([key, item]) => [key, closeTo(item, decimals)]));
}
