import { readFileSync } from "node:fs";
import { join } from "node:path";
import * as arrow from "@uwdata/flechette";
import fc from "fast-check";
import { zipSync } from "fflate";
import { expect, test } from "vitest";
import { range } from "../../src/base/lists.ts";
import { formatterOf, parseCell } from "../../src/data/numbers.ts";
import { openTable } from "../../src/data/table.ts";
import { writeTable } from "../../src/data/write.ts";
import { recordedFeed } from "../../src/market/feeds/recorded.ts";
import { Listener } from "../market/support.ts";
import { scratchFile, scratchFolder } from "../support/scratch.ts";

async function cellsOf(content: string | Uint8Array): Promise<unknown[]> {
  const rows: unknown[] = [];
  await (await openTable(scratchFile("table", content))).forEach((row) => void rows.push([row.line, ...row.cells]));
  return rows;
}

async function play(path: string): Promise<number[][]> {
  const { market } = new Listener();
  const ticks: number[][] = [];
  await recordedFeed([path])(market, () => ticks.push([market.seconds, market.nanos]));
  return ticks;
}

test("a decimal is read as JavaScript reads it, and a float32 is written so that it reads back", () => {
  const decimals = fc.stringMatching(/^-?\d{1,9}\.\d{0,9}$/);
  fc.assert(
    fc.property(decimals, (text) => Object.is(parseCell(text, "."), Number(text))),
    { seed: 1, numRuns: 2000 },
  );
  const format = formatterOf(new Float32Array());
  const readsBack = (value: number) => Math.fround(Number(format(value))) === value;
  fc.assert(fc.property(fc.float({ noNaN: true }), readsBack), { seed: 1, numRuns: 5000 });
  expect([0.1, -1234.5, 1e-30, Number.NaN].map(Math.fround).map(format)).toEqual(["0.1", "-1234.5", "1e-30", "NaN"]);
});

test.each(["csv", "jsonl", "parquet", "feather", "npz", "csv.gz"])(
  "a long .%s keeps its nanoseconds",
  async (ending) => {
    const path = join(scratchFolder(), `table.${ending}`);
    const rows = range(ending === "feather" ? 70_000 : 10_000);
    const others = ending === "parquet" ? range(30).map((i) => ({ name: `x${i}`, type: "uint8" }) as const) : [];
    const fields = [{ name: "time_ns", type: "int64" }, { name: "close", type: "float64" }, ...others] as const;
    await writeTable(path, fields, async (writer) => {
      for (const row of rows) {
        writer.columns[0][writer.row] = 1_700_000_000_999_999_999n + BigInt(row) * 1_000_000_000n;
        writer.columns[1][writer.row] = 1 + row / 3;
        writer.next();
      }
    });
    expect((await play(path)).join()).toBe(rows.map((row) => [1_700_000_000 + row, 999_999_999]).join());
    const table = await openTable(path);
    let wrong = 0;
    let row = 0;
    await table.forEach((cells) => {
      wrong += Number(table.number(cells, 1) !== 1 + row++ / 3);
    });
    expect([row, wrong]).toEqual([rows.length, 0]);
  },
);

test("quoted line breaks and CRLF may fall between blocks", async () => {
  const rows = range(12_000).map((i) => `${i},"a,\r\nb"\r\n`);
  const cells = await cellsOf(`n,note\r\n${rows.join("")}`);
  expect(cells.join("|")).toBe(rows.map((_, i) => [2 * i + 3, i, "a,\nb"]).join("|"));
  await expect(cellsOf('n,note\n1,2\n2,"a\n')).rejects.toThrow("never closed");
});

test.each(["file", "stream"] as const)("an Arrow %s has dictionaries, nulls and dates", async (format) => {
  const columns = { symbol: ["A", "B", "A"], size: [1, null, 3], day: [0, 86_400_000, null] };
  const table = arrow.tableFromArrays(columns, { maxBatchRows: 2, types: { day: arrow.dateDay() } });
  expect(await cellsOf(arrow.tableToIPC(table, { format }) as Uint8Array)).toEqual([
    [1, "A", "1", "1970-01-01"],
    [2, "B", "", "1970-01-02"],
    [3, "A", "3", ""],
  ]);
});

test("a zipped Binance archive plays, unless it is damaged or holds more", async () => {
  const trades = Buffer.from("1,100.1,2,200.2,1735689600010,false\n2,100,1,100,1735689601010,true\n");
  const zipped = (files: Record<string, Uint8Array>, level: 0 | 6 = 6) =>
    scratchFile("t.zip", zipSync(files, { level }));
  expect(await play(zipped({ "t.csv": trades }))).toEqual([
    [1735689600, 1e7],
    [1735689601, 1e7],
  ]);
  await expect(play(zipped({ "a.csv": trades, "b.csv": trades }))).rejects.toThrow("several files");
  const damaged = readFileSync(zipped({ "t.csv": trades }, 0));
  damaged.write("9", damaged.indexOf("100.1"));
  await expect(play(scratchFile("t.zip", damaged))).rejects.toThrow("checksum does not match");
});
