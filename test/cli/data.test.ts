import { readdirSync, readFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { zipSync } from "fflate";
import { dump } from "npyjs";
import { describe, expect, test } from "vitest";
import type { Shape } from "../../src/base/tensor.ts";
import { readSamples } from "../../src/cli/data/read.ts";
import type { CsvOptions } from "../../src/cli/data/table-samples.ts";
import { writeOutputs } from "../../src/cli/data/write.ts";
import type { TensorInfo } from "../../src/runtime/manifest.ts";
import type { Arrays } from "../../src/runtime/ports.ts";
import { scratchFile, scratchFolder } from "../support/scratch.ts";

const tensor = (name: string, dims: Shape): TensorInfo => ({ name, dtype: "float32", dims });
const ROW = [tensor("x", [1, 3])];
const WINDOW = [tensor("x", [1, 2, 3])];
const PAIR = [tensor("a", [1, 2]), tensor("b", [1])];
const VALUES = [1.5, -2, 3, 4, 5.25, 6];
const TWO_ROWS = [{ x: VALUES.slice(0, 3) }, { x: VALUES.slice(3) }];

async function readPath(path: string, tensors: TensorInfo[], options?: CsvOptions): Promise<unknown[]> {
  const samples = [];
  for await (const sample of readSamples(path, tensors, options)) {
    samples.push(Object.fromEntries(Object.entries(sample).map(([name, values]) => [name, Array.from(values)])));
  }
  return samples;
}

const read = (name: string, content: string | Uint8Array, tensors = ROW, options?: CsvOptions) =>
  readPath(scratchFile(name, content), tensors, options);

const npy = (values: number[], dims: number[]): Buffer => Buffer.from(dump(Float64Array.from(values), dims));

describe("CSV", () => {
  test.each<[string, string | Buffer, CsvOptions?]>([
    ["bare", "1.5,-2,3\n4,5.25,6"],
    ["with a header, a byte order mark and CRLF", "\ufeffa,b,c\r\n1.5,-2,3\r\n4,5.25,6\r\n"],
    ["in UTF-16 with tabs", Buffer.from("\ufeffa\tb\tc\n1.5\t-2\t3\n4\t5.25\t6\n", "utf16le")],
    ["with decimal commas", "a;b;c\n1,5;-2;3\n4;5,25;6\n"],
    ["with title rows and empty rows", "Quotes of 2024,,\n\na,b,c\n1.5,-2,3\n,,\n4,5.25,6\n\n"],
    ["from numpy.savetxt", "1.5e+00 -2e+00  3e+00\n4e+00 5.25e+00 6e+00\n"],
    ["with pandas' row index", ",a,b,c\n0,1.5,-2,3\n1,4,5.25,6\n"],
    ["with the model's own headings in any order", "x[2],time,x[0],x[1]\n3,09:00,1.5,-2\n6,09:01,4,5.25\n"],
    ["with chosen columns", "time,c,a,b\n09:00,3,1.5,-2\n09:01,6,4,5.25\n", { columns: ["3-4", "c"] }],
    ["with numbers for headings", "0,1,2\n1.5,-2,3\n4,5.25,6\n", { header: true }],
  ])("reads a table %s", async (_, content, options) => {
    expect(await read("in.csv", content, ROW, options)).toEqual(TWO_ROWS);
  });

  test("makes a window of consecutive rows, and splits a row among inputs", async () => {
    expect(await read("in.csv", "1.5,-2,3\n4,5.25,6", WINDOW)).toEqual([{ x: VALUES }]);
    expect(await read("in.csv", "1,2,NaN", PAIR)).toEqual([{ a: [1, 2], b: [Number.NaN] }]);
  });

  test.each([
    ["1,2,3\n4,5", "line 2: it has 2 columns, not 3"],
    ["1,2x,3\n4,5,6", 'line 1: column 2 is "2x", which is not a number'],
    ["1,2,3\n4,5,6,7", "line 2: it has 4 columns, not 3"],
    ["1,2,3,4", "choose them with --columns"],
    ["1,234;2;3", "name the decimal mark with --decimal"],
    ["0,1,2\n4,5,6", "say --header or --no-header"],
    ["a,b,c\n", "holds no rows"],
  ])("refuses %j", async (content, message) => {
    await expect(read("in.csv", content)).rejects.toThrow(message);
  });

  test.each([
    ["in.csv", "a,b,c\n1,,NA"],
    ["in.json", "[1, null, NaN]"],
    ["in.jsonl", '{"a": 1, "b": null, "c": ""}'],
  ])("a missing value in %s is NaN", async (name, content) => {
    expect(await read(name, content)).toEqual([{ x: [1, Number.NaN, Number.NaN] }]);
  });

  test("a row of dashes under the header gives units, not values", async () => {
    expect(await read("in.csv", "a,b,c\n-,-,-\n1.5,-2,3\n4,5.25,6")).toEqual(TWO_ROWS);
  });

  test("refuses rows that do not fill the last window", async () => {
    await expect(read("in.csv", "1,2,3\n4,5,6\n7,8,9", WINDOW)).rejects.toThrow(
      "takes 2 rows, and the last has only 1",
    );
  });
});

describe("JSON and NumPy", () => {
  const columnMajor = npy([1.5, 4, -2, 5.25, 3, 6], [2, 3]);
  columnMajor.write("True ", columnMajor.indexOf("False"));

  test.each<[string, string | Uint8Array]>([
    ["bare.json", "[[1.5, -2, 3], [4, 5.25, 6]]"],
    ["named.json", '{"x": [[[1.5, -2, 3]], [[4, 5.25, 6]]]}'],
    ["list.json", JSON.stringify(TWO_ROWS)],
    ["lines.jsonl", TWO_ROWS.map((row) => `${JSON.stringify(row)}\n\n`).join("")],
    ["rows.npy", npy(VALUES, [2, 3])],
    ["columns.npy", columnMajor],
    ["unnamed.npz", zipSync({ "arr_0.npy": npy(VALUES, [2, 3]) })],
  ])("reads %s", async (name, content) => {
    expect(await read(name, content)).toEqual(TWO_ROWS);
  });

  test("reads NaN, infinities and long integers as Python writes them", async () => {
    const content = '{"NaN": [NaN, -Infinity, 9007199254740993, 0.12345678901234568]}';
    const values = [Number.NaN, -Infinity, 9007199254740993n, 0.12345678901234568];
    expect(await read("in.json", content, [tensor("NaN", [4])])).toEqual([{ NaN: values }]);
  });

  test.each<[string, string | Uint8Array, string]>([
    ["ragged.json", "[[1, 2, 3], [4, 5]]", "is ragged"],
    ["word.json", '{"x": [[1, "a", 3], [4, 5, 6]]}', 'element 1 of "x" is'],
    ["misnamed.json", '{"y": [1]}', '"y" is not one of the model\'s "x"'],
    ["transposed.npy", npy(VALUES, [3, 2]), "has shape [3, 2], but the model's is [1, 2, 3]"],
    ["short.npy", npy(VALUES, [2, 3]).subarray(0, -8), "cut short"],
    ["sheet.xlsx", "", "must end in one of"],
  ])("refuses %s", async (name, content, message) => {
    await expect(read(name, content, WINDOW)).rejects.toThrow(message);
  });
});

describe("writing", () => {
  const results =
    (fail = false) =>
    async (emit: (arrays: Arrays) => void) => {
      const a = Float32Array.of(0.5, Number.NaN);
      emit({ a, b: Float32Array.of(-Infinity) });
      if (fail) throw new Error("no second sample");
      emit({ a: a.fill(2), b: Float32Array.of(3) });
    };

  test.each(["json", "jsonl", "csv", "npz", "tsv", "parquet", "feather", "csv.gz", "npz.gz", "parquet.gz"])(
    "a .%s file reads back",
    async (extension) => {
      const path = join(scratchFolder(), `out.${extension}`);
      await writeOutputs(path, PAIR, results());
      expect(await readPath(path, PAIR)).toEqual([
        { a: [0.5, Number.NaN], b: [-Infinity] },
        { a: [2, 2], b: [3] },
      ]);
    },
  );

  test("a failure leaves the old file as it was", async () => {
    const path = scratchFile("out.csv", "old");
    await expect(writeOutputs(path, PAIR, results(true))).rejects.toThrow("no second sample");
    expect([readdirSync(dirname(path)), readFileSync(path, "utf8")]).toEqual([["out.csv"], "old"]);
  });

  test("a name stays text in a spreadsheet", async () => {
    const path = join(scratchFolder(), "out.csv");
    await writeOutputs(path, [tensor("=a,b", [1])], async (emit) => emit({ "=a,b": Float32Array.of(-0.1) }));
    expect(readFileSync(path, "utf8")).toBe(`"'=a,b"\n-0.1\n`);
  });
});
