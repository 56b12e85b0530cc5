import { readFileSync } from "node:fs";
import { strFromU8, unzipSync } from "fflate";
import { tensorOf } from "../../src/base/tensor.ts";
import { type CompileOptions, compile, type TypedArray } from "../../src/index.ts";
import { differences } from "../support/compiled.ts";

/** Rows, and what the model's own library predicts for them. Numbers are as Python prints them. */
export interface Case {
  readonly name: string;
  readonly file: string;
  readonly rows: number;
  readonly options: CompileOptions;
  readonly x: readonly string[];
  readonly y: readonly string[];
}

/** What make_fixtures.py wrote. */
export const FILES = unzipSync(readFileSync(new URL("fixtures.zip", import.meta.url)));
export const textOf = (file: string): string => strFromU8(FILES[file]);
export const CASES: readonly Case[] = JSON.parse(textOf("cases.json"));
export const numbers = (printed: readonly string[]): number[] =>
  printed.map((n) => Number(n.replace("inf", "Infinity")));

export async function errorsOn(
  { file, rows, options, x, y }: Case,
  bytes: Uint8Array = FILES[file],
): Promise<string[]> {
  const model = await compile(bytes, { ...options, batch: rows });
  const [{ dtype, dims }] = model.outputs;
  const data = model.createSession<TypedArray>().run({ x: numbers(x) }).y;
  const bound = dtype === "float64" ? 1e-12 : 1e-6;
  const expected = tensorOf(dtype, [rows, y.length / rows], numbers(y));
  return differences([{ dtype, dims, data }], [expected], { atol: bound, rtol: bound });
}
