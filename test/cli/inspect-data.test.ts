import { join } from "node:path";
import { gzipSync } from "node:zlib";
import { zipSync } from "fflate";
import { describe, expect, test, vi } from "vitest";
import { holdsData } from "../../src/cli/data-file.ts";
import { inspectData } from "../../src/cli/inspect-data.ts";
import { formatReadings } from "../../src/cli/reading.ts";
import { encodeNpy } from "../../src/data/numpy.ts";
import { recordedFeed } from "../../src/market/feeds/recorded.ts";
import { Gaps } from "../../src/market/replay/gaps.ts";
import { messagesOf } from "../market/support.ts";
import { pretick } from "../support/command.ts";
import { example, scratchFile } from "../support/scratch.ts";
import { describeShared, SHARED } from "../support/shared.ts";

const fileOf = (...lines: string[]) => scratchFile("data.csv", `${lines.join("\n")}\n`);

async function inspected(path: string, data = {}, silence?: number) {
  const log = vi.spyOn(console, "log").mockImplementation(() => {});
  try {
    await inspectData(path, { data, silence, json: true });
    return JSON.parse(log.mock.calls[0][0]);
  } finally {
    log.mockRestore();
  }
}

const BARS = ["start,open,high,low,close,note", ...[0, 1, 2, 5].map((at) => `2024-01-02 09:0${at},1,2,1,2,x`)];
const TWO = ["time,symbol,bid,ask", ...["A", "B", "B"].map((name, at) => `170000000${at},${name},1,2`)];

describe("a market file", () => {
  test.each([
    ["plain", (bytes: Buffer) => bytes],
    ["gzipped", gzipSync],
    ["zipped", (bytes: Buffer) => zipSync({ "bars.csv": bytes })],
  ])("has its layout, span, columns and missing bars told: %s", async (_, pack) => {
    const path = scratchFile("bars", pack(Buffer.from(BARS.join("\n"))));
    expect(await holdsData(path)).toBe(true);
    expect(await inspected(path)).toMatchObject({
      layout: "table",
      holds: "bars",
      barStamp: "start",
      used: ["start", "close"],
      ignored: ["open", "high", "low", "note"],
      ticks: 4,
      first: "2024-01-02T09:01:00Z",
      last: "2024-01-02T09:06:00Z",
      silences: { count: 1, longest: [{ from: "2024-01-02T09:03:00Z", nanos: 180e9 }] },
    });
  });

  test("of several instruments is listed, and any can be chosen", async () => {
    const instruments = [
      { name: "A", rows: 1 },
      { name: "B", rows: 2 },
    ];
    expect(await inspected(fileOf(...TWO))).toMatchObject({ instruments, played: "A", ticks: 1 });
    const chosen = await inspected(fileOf(...TWO), { symbol: "B" }, 1000);
    expect(chosen).toMatchObject({ instruments, played: "B", ticks: 2, silences: { count: 1 } });
    await expect(inspected(fileOf(...TWO), { symbol: "C" })).rejects.toThrow(/data.symbol, "C"/);
  });

  test("of Tardis tells exchanges apart", async () => {
    const rows = ["x", "y", "y"].map((exchange, at) => `${exchange},S,1,170000000${at}000000,buy,1,1`);
    const path = fileOf("exchange,symbol,id,local_timestamp,side,price,amount", ...rows);
    expect(await inspected(path)).toMatchObject({ holds: "trades", played: "S x", trades: 1, ignored: ["id"] });
    expect(await inspected(path, { exchange: "y" })).toMatchObject({ played: "S y", trades: 2 });
  });

  test("of messages has a lost one told, until the next snapshot", async () => {
    const snapshot = (id: number) => `{"lastUpdateId":${id},"bids":[["1","1"]],"asks":[["2","1"]]}`;
    const change = (symbol: string, id: number) =>
      `{"e":"depthUpdate","s":"${symbol}","U":${id},"u":${id},"b":[["1","2"]],"a":[]}`;
    const messages = [snapshot(1), change("AB", 2), change("CD", 3), change("AB", 4), change("AB", 5), snapshot(5)];
    const lines = [...messages, change("AB", 9)].map((message, at) => `170000000${at}000 ${message}`);
    expect(await inspected(fileOf(...lines))).toMatchObject({
      instruments: [
        { name: "AB", rows: 4 },
        { name: "CD", rows: 1 },
      ],
      brokenBooks: {
        count: 2,
        longest: [
          { from: "2023-11-14T22:13:26Z", nanos: null },
          { from: "2023-11-14T22:13:23Z", nanos: 2e9 },
        ],
      },
    });
    await expect(inspected(fileOf(...lines, "nonsense"))).rejects.toThrow(/line 8: /);
  });

  test("that cannot be played gets the reader's own message", async () => {
    const path = fileOf("time,price", "1700000000,1", "1700000001,oops");
    const said = await messagesOf(recordedFeed([path])).catch((error) => error.message);
    expect(said).toMatch(/line 3: .*oops/);
    await expect(inspected(path)).rejects.toThrow(said);
  });

  test("gets one line from replay, shared by files that are alike", async () => {
    const readings = new Map();
    const paths = [fileOf("time,price,note", "1700000000,1,x"), fileOf("time,price,note", "1700000001,1,x")];
    await messagesOf(recordedFeed(paths, {}, (reading, path) => readings.set(path, reading)));
    expect(formatReadings(readings)).toEqual([
      `read ${paths.join(", ")} as a table of prices; using time, price; ignoring note`,
    ]);
  });
});

describeShared("a real recording", () => {
  test.for([
    ["market/databento/futures_mbp-1_2024-07-01T23-58_2024-07-02T00-02.dbn.zst", { played: "ESU4", holds: "levels" }],
    ["reports/other/databento_ids/two-days.dbn", { instruments: [{ name: "AAPL" }, { name: "AAL" }], ticks: 2 }],
    ["reports/other/databento_ids/roll.csv", { played: "ES.v.0", breaks: { count: 1 } }],
  ] as const)("%s is understood", async ([path, expected]) => {
    expect(await inspected(join(SHARED, path))).toMatchObject(expected);
  });
});

describe("a table that is no market data", () => {
  test("has its columns described", async () => {
    expect(await inspected(fileOf("x,kind", "3,a", ",b", "-1,c"))).toMatchObject({
      rows: 3,
      columns: [
        { name: "x", holds: "numbers", missing: 1, least: -1, greatest: 3 },
        { name: "kind", holds: "text" },
      ],
    });
  });

  test.each([
    ["rows.csv", "1,2\n3,4\n"],
    ["rows.jsonl", '{"a":1,"b":2}\n{"a":3,"b":4}\n'],
    ["rows.npy", encodeNpy({ dims: [2, 2], data: Float32Array.of(1, 2, 3, 4) })],
  ])("may be %s", async (name, content) => {
    const columns = [{ least: 1 }, { greatest: 4 }];
    expect(await inspected(scratchFile(name, content))).toMatchObject({ rows: 2, columns });
  });

  test("is played as features if it has times", async () => {
    const path = fileOf("time,alpha", "1700000000,1", "1700000001,2");
    expect(await inspected(path)).toMatchObject({ holds: "features", ticks: 2, ignored: ["alpha"] });
  });
});

test("models and pipelines are not taken for data", async () => {
  const texts = ["tree\nversion=v4\n", '{"learner":{"a":{}}}\n', '[\n{"nodeid":0}\n]', "\b\x07\x12"];
  const paths = [example("signal.onnx"), example("odds.json"), ...texts.map((text) => scratchFile("model", text))];
  for (const path of paths) expect(await holdsData(path), path).toBe(false);
});

test("all gaps are counted, and the five longest kept", () => {
  const gaps = new Gaps();
  for (const nanos of [3, 9, 1, 7, 5, 8, 2]) gaps.add({ from: { seconds: 0, nanos: 0 }, nanos });
  expect([gaps.count, gaps.longest.map(({ nanos }) => nanos)]).toEqual([7, [9, 8, 7, 5, 3]]);
});

test("the command tries data options, and prints them for a pipeline's file", async () => {
  const path = fileOf("01/02/2024 09:30,1,2");
  const flags = [
    "--header",
    "when,b,a",
    "--time-column",
    "when",
    "--roles",
    "bid=b,ask=a",
    "--date-order",
    "day-first",
  ];
  const { stdout } = await pretick("inspect", path, ...flags, "--time-zone", "America/New_York");
  expect(stdout).toMatch(/a table of quotes\nspan +2024-02-01T14:30:00Z/);
  expect(stdout).toContain('"roles":{"bid":"b","ask":"a"}');
  expect((await pretick("inspect", path, "--kernels")).stderr).toContain("--kernels is for a model");
});
