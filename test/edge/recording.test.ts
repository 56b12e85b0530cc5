// Nodes that record, against their own signals and their own record.
import { cpSync, readdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { constants, gunzipSync, gzipSync } from "node:zlib";
import { expect, it, onTestFinished } from "vitest";
import { type NodeSignal, verifyRecording } from "../../src/edge/index.ts";
import { recordingsFeed } from "../../src/market/feeds/open.ts";
import { loadPipeline, type PipelineFile } from "../../src/market/index.ts";
import { json, pretick } from "../support/command.ts";
import { LocalBinance } from "../support/local-binance.ts";
import { scratchFolder } from "../support/scratch.ts";
import { accumulating, Desk, eventually, isUnbroken, linear, lookUp, TILT, windowed } from "./support.ts";

const WINDOW = { options: { window: { x: 1 } } };
const STATE = { options: { state: { sum: "y" } } };

const folderOf = (desk: Desk): string => join(desk.folder, "recording");

function filesOf(desk: Desk): string[] {
  const folder = join(folderOf(desk), "alpha");
  return readdirSync(folder)
    .filter((name) => name.endsWith(".gz"))
    .map((name) => join(folder, name));
}

const textOf = (file: string): string =>
  gunzipSync(readFileSync(file), { finishFlush: constants.Z_SYNC_FLUSH }).toString();

const answerOf = ({ time, status, score, side }: NodeSignal) => [time, status, score, side];

async function replayed(pipeline: string | PipelineFile, files: readonly string[], symbol?: string) {
  const plan = await loadPipeline(pipeline);
  const answers: unknown[][] = [];
  await plan.create().run(recordingsFeed({ ...plan.config, data: { symbol } }, files), (row) => {
    answers.push([String(row.timestamp), row.status, Number.isNaN(row.score) ? null : row.score, row.side]);
  });
  return answers;
}

/** Verifies a copy of the recording and of the record, after a change. */
function verifyChanged(desk: Desk, change: (files: string[], record: string) => void) {
  const [folder, dir] = [scratchFolder(), scratchFolder()];
  cpSync(folderOf(desk), folder, { recursive: true });
  cpSync(join(desk.dir, "record.jsonl"), join(dir, "record.jsonl"));
  change(
    filesOf(desk).map((file) => file.replace(folderOf(desk), folder)),
    join(dir, "record.jsonl"),
  );
  return verifyRecording(folder, dir);
}

function rewrite(path: string, change: (text: string) => string): void {
  const isPacked = path.endsWith(".gz");
  const before = isPacked ? textOf(path) : readFileSync(path, "utf8");
  const after = change(before);
  expect(after).not.toBe(before);
  writeFileSync(path, isPacked ? gzipSync(after) : after);
}

it("verifies a run through changes of model and features, and fails on any change to it", async () => {
  const desk = new Desk(windowed(4), WINDOW);
  desk.steer({ until: 50 });
  const served = await desk.serve(["--record", folderOf(desk), "--rotate-size", "0.001"]);
  const playTo = async (until: number, size = 1): Promise<void> => {
    desk.steer({ until, size });
    await eventually(() => expect(served.signals).toHaveLength(until));
  };
  await playTo(50);
  const changes = [
    () => desk.setModel(accumulating(1), { ...STATE, onSwap: "replay" }),
    () => desk.setModel(accumulating(2), { ...STATE, onSwap: "carry" }),
    () => desk.setFeatures({ features: ["rollingMean(imbalance(1), 30)", "bidSize(1)"] }).setModel(windowed(8), WINDOW),
    () => desk.setSign(-1).setFeatures(TILT).setModel(lookUp),
  ];
  for (const [i, change] of changes.entries()) {
    change();
    expect(await served.reload()).toEqual({ release: expect.any(String) });
    await playTo(150 + 100 * i);
  }
  await playTo(500, 400);
  await served.kill("SIGTERM");
  expect(await served.closed).toEqual([0, null]);
  expect(new Set(served.signals.map(({ release }) => release)).size).toBe(5);
  expect(served.signals.map(({ status }) => status)).toContain("non-finite");
  // The recording has what it needs of this.
  desk.setSign(7);
  const { code, stdout } = await pretick("verify", folderOf(desk), "--dir", desk.dir);
  expect([code, stdout]).toEqual([0, expect.stringContaining("500 ticks are equal, bit for bit.")]);

  const { time } = served.signals[200];
  const message = await verifyChanged(desk, (files) => {
    const file = files.find((one) => textOf(one).includes(`${time} #events`)) ?? expect.fail();
    rewrite(file, (text) => text.replace(new RegExp(`(${time} #events .*?bid \\S+) \\S+,`), "$1 5,"));
  });
  const { from = Infinity, until = 0 } = message.runs[0].firstDifference ?? {};
  expect([message.verdict, from <= 200 && 200 < until, message.equal >= from]).toEqual(["different", true, true]);

  const digest = await verifyChanged(desk, (_, record) =>
    rewrite(record, (text) => text.replace(/("stretches":\[\[0,0,\d+,")\w+/, "$10123456789abcdef")),
  );
  expect(digest).toMatchObject({ verdict: "different", runs: [{ firstDifference: { from: 0 } }] });

  const losses: Parameters<typeof verifyChanged>[1][] = [
    (files) => rmSync(files[0]),
    (files) => rmSync(files[2]),
    (files) => rmSync(files[files.length - 1]),
    (files) => rmSync(join(files[0], "../releases"), { recursive: true }),
    (_, record) => rewrite(record, (text) => text.replace(/.*"digests".*\n/, "")),
    (_, record) => rewrite(record, (text) => text.replace(/.*"digests".*\n(?![\s\S]*"digests")/, "")),
    (_, record) => rewrite(record, () => ""),
  ];
  for (const lose of losses) {
    const { verdict, equal, uncompared } = await verifyChanged(desk, lose);
    expect([verdict, equal + uncompared, uncompared > 0]).toEqual(["incomplete", 500, true]);
  }
});

it("records a live feed's messages through a gap and a lost connection, and plays them by symbol and by file", async () => {
  const symbols = ["AAA", "BBB", "CCC"];
  const server = await LocalBinance.start(symbols);
  onTestFinished(() => server.close());
  const features = ["imbalance(3)", "bidSize(1)"];
  const desk = new Desk(linear(1)).setFeatures({ symbols, feed: server.feed, features });
  const flags = ["--record", folderOf(desk), "--rotate-size", "0.01", "--threads", "2"];
  const served = await desk.serve(flags, { feed: [] });
  const signalsOf = (symbol: string) => served.signals.filter((signal) => signal.symbol === symbol);
  const playUntil = (check: () => void) => eventually(() => server.publish(20).then(check));
  const recovers = (status: NodeSignal["status"]) => () => {
    const statuses = symbols.map((symbol) => signalsOf(symbol).map((signal) => signal.status));
    expect([statuses[1].includes(status), ...statuses.map((all) => all.at(-1))].join()).toBe("true,ready,ready,ready");
  };
  await playUntil(recovers("ready"));
  server.spoil("AAA", "damaged");
  server.spoil("BBB", "lost");
  await playUntil(recovers("gap"));
  server.drop();
  await playUntil(recovers("stale"));
  const recovered = signalsOf("BBB").at(-1)?.time ?? "";
  const startsLater = (file: string): boolean => {
    const start = /^(\d+) BBB #start/m.exec(textOf(file))?.[1] ?? "";
    return start > recovered && signalsOf("BBB").findLast(({ time }) => time < start)?.status === "ready";
  };
  await playUntil(() => expect(filesOf(desk).filter(startsLater).length).toBeGreaterThan(1));
  await served.kill("SIGTERM");

  const files = filesOf(desk);
  expect(await verifyRecording(folderOf(desk), desk.dir)).toMatchObject({
    verdict: "equal",
    equal: served.signals.length,
  });
  expect(files.map(textOf).join("")).toMatch(/^\d{19} BBB \{"stream":"bbb@/m);
  for (const symbol of symbols)
    expect(await replayed(desk.pipeline, files, symbol)).toEqual(signalsOf(symbol).map(answerOf));

  const alone = await replayed(desk.pipeline, files.filter(startsLater).slice(0, 1), "BBB");
  const live = signalsOf("BBB").map(answerOf);
  const first = live.findIndex(([time]) => time === alone[0][0]);
  expect(alone).toEqual(live.slice(first, first + alone.length));
  await expect(replayed({ features }, files)).rejects.toThrow("set data.symbol to one of AAA, BBB, CCC");
  const { instruments, played } = await json("inspect", files.filter(startsLater)[0], "--symbol", "bbb");
  expect([played, instruments.map(({ name }: { name: string }) => name)]).toEqual([
    "BBB",
    expect.arrayContaining(["BBB"]),
  ]);

  const again = await desk.serve(["--speed", "Infinity"], { feed: files });
  expect(await again.closed).toEqual([0, null]);
  for (const symbol of symbols)
    expect(again.signals.filter((one) => one.symbol === symbol).map(answerOf)).toEqual(signalsOf(symbol).map(answerOf));
});

it("verifies coalesced runs that are killed and start warm, and plays a file that is torn anywhere", async () => {
  const features = ["rollingMean(imbalance(1), 200ms)", "bidSize(1)"];
  const desk = new Desk(windowed(4), WINDOW).setFeatures({ bridge: "20ms", features });
  const serve = async (from: number) => {
    writeFileSync(
      desk.feed,
      `export default async (market, onTick) => {
        for (let i = ${from}; i < ${from + 400}; i++) {
          market.advance({ seconds: 1.7e9 + Math.floor(i / 1000), nanos: (i % 1000) * 1e6 });
          market.setBook([[99 + Math.sin(i), 2 + Math.cos(i)]], [[102, 1]]);
          onTick();
          if (i % 7 < 2) await new Promise(setImmediate);
        }
        await new Promise(() => {});
      };`,
    );
    const served = await desk.serve(["--record", folderOf(desk), "--coalesce"]);
    await eventually(() => expect(served.signals.at(-1)?.sequence).toBe(399));
    return served;
  };
  await (await serve(0)).kill("SIGTERM");
  const served = await serve(405);
  expect(served.signals.findIndex(({ side }) => side !== 0)).toBeLessThan(50);
  await eventually(async () =>
    expect((await verifyRecording(folderOf(desk), desk.dir)).equal).toBeGreaterThanOrEqual(400),
  );
  await eventually(() => expect(textOf(filesOf(desk)[1])).toContain('"rows":400'));
  await served.kill();
  const { verdict, equal, uncompared } = await verifyRecording(folderOf(desk), desk.dir);
  expect([verdict, equal + uncompared]).toEqual(["equal", 800]);

  const [, file] = filesOf(desk);
  const [whole, bytes] = [await replayed({ features }, [file]), readFileSync(file)];
  const counts: number[] = [];
  for (const share of [0.1, 0.35, 0.6, 0.999]) {
    writeFileSync(file, bytes.subarray(0, share * bytes.length));
    const answers = await replayed({ features }, [file]);
    expect(answers).toEqual(whole.slice(0, answers.length));
    counts.push(answers.length);
  }
  expect([whole.length, new Set(counts).size]).toEqual([400, 4]);
});

it("stops recording on a full disk, loudly, and goes on signalling", async () => {
  const desk = new Desk(linear(1));
  await desk.play();
  desk.steer({ burst: 100 });
  const served = await desk.serve(["--record", folderOf(desk)], { fullDisk: true });
  await eventually(async () => expect((await served.request("/health")).status).toBe(503));
  expect(await (await served.request("/metrics")).text()).toContain('pretick_recording{pipeline="alpha"} 0');
  const count = served.signals.length;
  await eventually(() => expect(served.signals.length).toBeGreaterThan(count + 300));
  await served.kill("SIGTERM");
  expect([await served.closed, isUnbroken(served.signals)]).toEqual([[1, null], true]);
  expect(served.log).toContainEqual(expect.objectContaining({ msg: "recording-stopped" }));
  expect(desk.record).toContainEqual(expect.objectContaining({ event: "recording-stopped" }));
  expect(await verifyRecording(folderOf(desk), desk.dir)).toMatchObject({ verdict: "incomplete", differing: 0 });
});
