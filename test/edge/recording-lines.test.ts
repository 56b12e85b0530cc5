// The recorder, its writer and the reader, in one thread.

import { readdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { MessageChannel } from "node:worker_threads";
import { gunzipSync } from "node:zlib";
import fc from "fast-check";
import { expect, it, onTestFinished } from "vitest";
import { range } from "../../src/base/lists.ts";
import { seededUniform } from "../../src/base/random.ts";
import { TimedPipeline } from "../../src/edge/hot/timed-pipeline.ts";
import { ByteRing, ENTRY, ENTRY_HEAD_BYTES } from "../../src/edge/recording/byte-ring.ts";
import { SymbolRecorder } from "../../src/edge/recording/symbol-recorder.ts";
import { RecordingWriter } from "../../src/edge/recording/writer.ts";
import { EVENT_BYTES, EventBuffer } from "../../src/market/events.ts";
import { recordingsFeed } from "../../src/market/feeds/open.ts";
import { loadPipeline, type PipelineFile } from "../../src/market/index.ts";
import type { Market } from "../../src/market/market.ts";
import { decode } from "../../src/market/pipeline/decode.ts";
import { loadFeatures, readPipeline } from "../../src/market/pipeline/load.ts";
import { marketsFor } from "../../src/market/pipeline/ticker.ts";
import { PRETICK_PYTHON, runPython } from "../ship/python.ts";
import { scratchFolder } from "../support/scratch.ts";
import { describeWith } from "../support/tools.ts";

const PAIR = {
  instruments: { eth: {}, btc: {} },
  features: ["eth.bidSize(2)", "btc.askSize(2)", "eth.column(a)", "eth.column(b)"],
};

/** Each step of its writer ends a file. */
async function recorderOf(file: PipelineFile, ringBytes = 1 << 20) {
  const source = readPipeline(file);
  const { config } = source;
  const loaded = await loadFeatures(source);
  const { manifest } = loaded.code;
  const events = new EventBuffer(new Uint8Array(512 * EVENT_BYTES), () => expect.fail());
  const [market] = marketsFor(events, manifest, config);
  const served = { pipeline: "p", index: 0, market, sequence: 0, swap: 0, release: "" };
  const table = { width: 0, values: new Float64Array() };
  const serving = new TimedPipeline({ number: 1, id: "", loaded, config, table }, served);
  const [folder, memory, { port1, port2 }] = [scratchFolder(), ByteRing.allocate(ringBytes), new MessageChannel()];
  onTestFinished(() => port1.close());
  const ring = new ByteRing(memory);
  const state = { serving, standbys: [], hasUnansweredRow: false, isMidMessage: false, coalesces: false };
  const recorder = new SymbolRecorder({ ...served, ...state }, ring, port1, false);
  const instruments = manifest.instruments.map(({ name, columns }) => ({ name, columns: [...columns] }));
  const header = { format: 1, pipeline: "p", run: "r", instruments } as const;
  const rotation = { millis: 1e12, bytes: 1 };
  const writer = new RecordingWriter({ folder, header, rotation, channels: [{ memory, port: port2 }] }, () => {});
  const [sent, rows]: [Uint8Array[], unknown[][]] = [[], []];
  return {
    ring,
    writer,
    sent,
    rows,
    send(write: (market: Market) => void): void {
      write(market);
      events.endMessage();
      recorder.takeEvents(events);
      sent.push(events.bytes.slice(0, events.count * EVENT_BYTES));
      serving.receive(events);
      events.clear();
      while (serving.makeRow(true, false)) rows.push([serving.timestamp, ...serving.features.row]);
    },
    close(): string[] {
      writer.close();
      return readdirSync(folder).map((name) => join(folder, name));
    },
  };
}

async function rowsOf(file: PipelineFile, args: readonly string[]) {
  const plan = await loadPipeline(file);
  const rows: unknown[][] = [];
  await plan.create().run(recordingsFeed(plan.config, args), (row) => rows.push([row.timestamp, ...row.features.row]));
  return rows;
}

/** Any kind of message, for either instrument. */
function messages(seed: number, firstSecond: number): (market: Market) => void {
  const uniform = seededUniform(seed);
  const pick = <T>(choices: readonly T[]): T => choices[Math.floor(uniform() * choices.length)];
  const side = (best: number, step: number) => range(pick([1, 3, 4])).map((i) => [best + i * step, uniform()]);
  let count = 0;
  return ({ instruments }) => {
    const market = pick(instruments);
    market.advance({ seconds: firstSecond + Math.floor(count / 1000), nanos: (count++ % 1000) * 1e6 });
    const levels = [
      () => market.book.bids.set(pick([95, 96, 97, 98, 99]), pick([0, uniform()])),
      () => market.book.asks.set(pick([101, 102, 103, 104, 105]), pick([0, uniform()])),
      () => market.setBook(side(99, -1), side(101, 1)),
      () => market.setQuote(pick([98, 99, 100]), uniform(), 101, uniform(), pick([true, false])),
      () => instruments[0].setColumn(pick([0, 1]), pick([Number.NaN, -0, Infinity, 5e-324, uniform()])),
    ];
    const troubles = [
      () => market.tradeBy(pick([-1, 0, 1]), uniform(), Number.NaN),
      () => Object.assign(market.book, { broken: true }),
      () => Object.assign(market, { suspended: !market.suspended }),
    ];
    if (market.suspended && uniform() < 0.3) market.suspended = false;
    pick(pick([levels, levels, levels, levels, troubles]))();
  };
}

it.each([1_700_000_000, -1])("keeps events exactly from second %i, and each file plays by itself", async (second) => {
  const recorder = await recorderOf(PAIR);
  const next = messages(1, second);
  for (const i of range(1200)) {
    recorder.send(next);
    if (i % 30 === 29) recorder.writer.step();
  }
  const files = recorder.close();
  const plan = await loadPipeline(PAIR);
  expect(files).toHaveLength(40);
  expect(Buffer.concat(recorder.sent).equals(await decode(plan, recordingsFeed(plan.config, files)))).toBe(true);
  const alone: unknown[][] = [];
  for (const file of files)
    await plan
      .create()
      .run(recordingsFeed(plan.config, [file]), (row) => alone.push([row.timestamp, ...row.features.row]));
  expect(alone).toEqual(recorder.rows);
  expect(alone.filter((row) => !row.includes(Number.NaN)).length).toBeGreaterThan(50);
});

it("plays by name, with other columns, and refuses what a file lacks", async () => {
  const recorder = await recorderOf(PAIR);
  const next = messages(2, 1.7e9);
  for (const _ of range(200)) recorder.send(next);
  const [file] = recorder.close();
  expect(await rowsOf(PAIR, [`eth=${file}`, `btc=${file}`])).toEqual(recorder.rows);
  const own = await rowsOf({ instruments: { eth: {} }, features: ["column(b)"] }, [file]);
  const times = new Set(own.map(([time]) => time));
  expect([own.length > 50, own]).toEqual([
    true,
    recorder.rows.filter(([time]) => times.has(time)).map((row) => [row[0], row[4]]),
  ]);
  await expect(rowsOf({ instruments: { eth: {} }, features: ["column(c)"] }, [file])).rejects.toThrow(
    "no column c, only a, b",
  );
  await expect(rowsOf({ features: ["mid"] }, [file])).rejects.toThrow("several instruments");
  const text = gunzipSync(readFileSync(file)).toString();
  const faults = [
    ['"format":1', '"format":2', "of format 2"],
    [" btc #events", " sol #events", 'does not list "sol"'],
    ["#events bid ", "#events bit ", 'unknown kind "bit"'],
    ["\n17", "\nx7", "line 2: a line must start with its receive time"],
  ];
  for (const [right, wrong, message] of faults) {
    writeFileSync(file, text.replace(right, wrong));
    await expect(rowsOf(PAIR, [file])).rejects.toThrow(message);
  }
});

describeWith([`${PRETICK_PYTHON} -c "import numpy, pyarrow"`], "in Python", () => {
  it("plays by name, and goes on from a checkpoint", async () => {
    const recorder = await recorderOf(PAIR);
    const next = messages(4, 1.7e9);
    for (const i of range(200)) {
      recorder.send(next);
      if (i === 99) recorder.writer.step();
    }
    const script = `import json, sys, pretick
pipeline, first, second = pretick.Pipeline(json.loads(sys.argv[1])), *sys.argv[2:]
for start in (None, pipeline.checkpoint(eth=first, btc=first)):
    print(pipeline.run(eth=second, btc=second, start=start)["eth.bidSize(2)"].to_pylist())`;
    const printed = runPython(scratchFolder(), ["-c", script, JSON.stringify(PAIR), ...recorder.close()]);
    const sizes = printed
      .trim()
      .split("\n")
      .map((line) => line.slice(1, -1).split(", ").map(Number));
    const expected = recorder.rows.slice(100).map((row) => row[1]);
    expect([sizes, expected.some(Number.isFinite)]).toEqual([[expected, expected], true]);
  });
});

it("marks a hole where its ring was full, and goes on after it from the books", async () => {
  const recorder = await recorderOf(PAIR, 1 << 12);
  const next = messages(3, 1.7e9);
  for (const i of range(300)) {
    recorder.send(next);
    if (i > 100) recorder.writer.step();
  }
  const files = recorder.close();
  const rows = await rowsOf(PAIR, files);
  expect([recorder.ring.lost > 0, rows.length + recorder.ring.lost]).toEqual([true, 300]);
  expect(files.map((file) => gunzipSync(readFileSync(file))).join()).toContain('"after":"hole"');
  expect(rows.slice(-100)).toEqual(recorder.rows.slice(-100));
});

it("passes entries through its ring in order, and refuses only those that do not fit", () => {
  const steps = fc.array(fc.option(fc.nat(400), { freq: 4 }), { size: "large" });
  const property = fc.property(steps, (lengths) => {
    const memory = ByteRing.allocate(1024);
    const [writer, reader] = [new ByteRing(memory), new ByteRing(memory)];
    const waiting: Buffer[] = [];
    for (const [i, length] of [...lengths, null].entries()) {
      if (length === null) {
        const read: Buffer[] = [];
        const contentAt = (at: number) => reader.bytes.subarray(at + ENTRY_HEAD_BYTES).subarray(0, reader.ints[at / 4]);
        reader.read((at) => read.push(contentAt(at)) > 0);
        expect(Buffer.concat(read).equals(Buffer.concat(waiting.splice(0)))).toBe(true);
        continue;
      }
      const at = writer.reserve(ENTRY.message, 0, 0, length);
      if (at < 0) expect(waiting).not.toEqual([]);
      if (at < 0) continue;
      waiting.push(Buffer.alloc(length, i));
      writer.bytes.set(waiting[waiting.length - 1], at + ENTRY_HEAD_BYTES);
      writer.publish();
    }
  });
  fc.assert(property, { seed: 1, numRuns: 50 });
});
