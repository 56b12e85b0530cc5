// Times the example pipeline from raw messages and from decoded events, beside another build if one is given.
import { execFileSync } from "node:child_process";
import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join, resolve } from "node:path";
import { buffer } from "node:stream/consumers";
import { fileURLToPath, pathToFileURL } from "node:url";
import { Command } from "commander";
import { nonNegative } from "../src/cli/arguments.ts";
import { formatMicros, formatNumber, table } from "../src/cli/terminal.ts";
import { readBytes } from "../src/data/unpack.ts";
import { EVENT_BYTES, EVENT_FLAGS, EVENT_OFFSETS, EVENT_KINDS as KIND } from "../src/market/events.ts";
import { percentile, summarize } from "../src/timing/latency.ts";

const fromHere = (path: string): string => fileURLToPath(new URL(path, import.meta.url));
const RECORDINGS = ["spot", "usdm"].map((venue) =>
  fromHere(`../../shared/market/binance/${venue}_btcusdt_20240808.gz`),
);
const PIPELINE = fromHere("../examples/binance/pipeline.json");
const PASSES = 7;

const command = new Command("npm run bench:market --")
  .argument("[recordings...]", "Binance recordings", RECORDINGS)
  .option("--against <folder>", "a built checkout of version 0.1.0, whose books and features are JavaScript")
  .option("--seconds <number>", "how much of a recording is played at its own pace", nonNegative, 5)
  .parse();
const { against, seconds } = command.opts<{ against?: string; seconds: number }>();

async function openBuild(root: string) {
  const load = (path: string) => import(pathToFileURL(resolve(root, "dist/market", path)).href);
  const [market, { BinanceRecording }] = await Promise.all([load("index.js"), load("feeds/binance/recording.js")]);
  const plan = await market.loadPipeline(PIPELINE);
  /** Takes a line, and tells whether it gave a score. */
  const fromLines = (): ((bytes: Buffer) => boolean) => {
    const pipeline = plan.create();
    const recording = new BinanceRecording(pipeline.market);
    return (bytes) => recording.takeLine(bytes, 0, bytes.length) && pipeline.tick() === "ready";
  };
  return { market, plan, fromLines };
}

const ours = await openBuild(fromHere(".."));
const theirs = against === undefined ? undefined : await openBuild(against);

interface Line {
  readonly bytes: Buffer;
  readonly millis: number;
}

/** The times, in microseconds, of the lines that gave a score. From `pacedFrom` on, it sleeps until each is due. */
function timeLines(take: (bytes: Buffer) => boolean, lines: readonly Line[], pacedFrom = lines.length): Float64Array {
  const times = new Float64Array(lines.length);
  const neverWoken = new Int32Array(new SharedArrayBuffer(4));
  let count = 0;
  let origin = 0;
  for (let i = 0; i < lines.length; i++) {
    if (i === pacedFrom) [count, origin] = [0, performance.now() - lines[i].millis];
    if (i > pacedFrom) Atomics.wait(neverWoken, 0, 0, origin + lines[i].millis - performance.now());
    const start = performance.now();
    if (take(lines[i].bytes)) times[count++] = 1000 * (performance.now() - start);
  }
  return times.slice(0, count).sort();
}

/** Version 0.1.0 has no events, so each becomes the call that its decoder would have made. */
function playAsCalls(events: Uint8Array, plan: Awaited<ReturnType<typeof openBuild>>["plan"]): () => void {
  const floats = new Float64Array(events.buffer, events.byteOffset, events.length / 8);
  const times = new BigInt64Array(events.buffer, events.byteOffset, events.length / 8);
  const instants = Float64Array.from({ length: floats.length / 2 }, (_, i) =>
    Number(i % 2 === 0 ? times[2 * i] / 1_000_000_000n : times[2 * i - 2] % 1_000_000_000n),
  );
  return () => {
    const pipeline = plan.create();
    const { market } = pipeline;
    const { book } = market;
    const instant = { seconds: 0.5, nanos: 0.5 };
    for (let i = 0, begins = true; i < events.length / EVENT_BYTES; i++) {
      if (begins) {
        instant.seconds = instants[2 * i];
        instant.nanos = instants[2 * i + 1];
        market.advance(instant);
        market.confirmBook();
      }
      const kind = events[i * EVENT_BYTES + EVENT_OFFSETS.kind];
      const price = floats[4 * i + 1];
      const size = floats[4 * i + 2];
      const side = kind % 2 === 1 ? book.bids : book.asks;
      if (kind === KIND.bid || kind === KIND.ask) side.set(price, size);
      else if (kind === KIND.bidQuote || kind === KIND.askQuote) side.overlay(price, size);
      else if (kind === KIND.buy || kind === KIND.sell) market.trade(kind === KIND.buy ? size : -size);
      else if (kind === KIND.clear) book.clear();
      else if (kind === KIND.truncate) book.markTruncated();
      begins = (events[i * EVENT_BYTES + EVENT_OFFSETS.flags] & EVENT_FLAGS.end) !== 0;
      if (begins) pipeline.tick();
    }
  };
}

/** In microseconds. */
function medianOf(run: () => void): number {
  const times = Float64Array.from({ length: PASSES }, () => {
    const start = performance.now();
    run();
    return 1000 * (performance.now() - start);
  });
  return percentile(times.sort(), 0.5) as number;
}

const folder = mkdtempSync(join(tmpdir(), "pretick-bench-"));
const inFolder = (program: string, ...args: string[]): string =>
  execFileSync(program, args, { cwd: folder, encoding: "utf8" });
try {
  inFolder(
    process.execPath,
    fromHere("../dist/cli/main.js"),
    "build",
    PIPELINE,
    "--emit",
    "c",
    "--name",
    "timed",
    "-o",
    ".",
  );
  inFolder("make", "-j", "-f", "timed.mk");
  inFolder("cc", "-O2", "-I.", fromHere("market.c"), "libtimed_pipeline.a", "-lm", "-o", "market");

  for (const path of command.processedArgs[0] as string[]) {
    const rows = [["", "p50", "p99", ...(theirs ? ["0.1.0 p50", "p99", "ratio of p50"] : [])]];
    const add = (name: string, own: readonly number[], other?: readonly number[]): void => {
      const cells = ([p50, p99]: readonly number[]): string[] => [formatMicros(p50), p99 ? formatMicros(p99) : ""];
      rows.push([name, ...cells(own), ...(other ? [...cells(other), `${formatNumber(other[0] / own[0])}x`] : [])]);
    };

    const events: Uint8Array = await ours.market.decode(ours.plan, ours.market.recordedFeed([path]));
    const messages = ours.plan.create().process(events).rows;
    const inBulk = medianOf(() => ours.plan.create().process(events));
    add(
      "events, from Node in bulk, for each message",
      [inBulk / messages],
      theirs && [medianOf(playAsCalls(events, theirs.plan)) / messages],
    );
    writeFileSync(join(folder, "all.events"), events);
    const [ofEvents, ofMessages] = inFolder("./market", "all.events").trim().split("\n");
    add("events, from C, each event", ofEvents.split(" ").map(Number));
    add("events, from C, those that end a message", ofMessages.split(" ").map(Number));

    const texts = (await buffer(readBytes(path))).toString().trim().split("\n");
    const lines = texts.map((text) => ({ bytes: Buffer.from(text), millis: Number(text.slice(0, 19)) / 1e6 }));
    const pacedFrom = lines.findIndex(({ millis }) => millis >= lines[lines.length - 1].millis - 1000 * seconds);
    const timeOf = (build: typeof ours, from?: number): number[] => {
      timeLines(build.fromLines(), lines);
      const { p50, p99 } = summarize(timeLines(build.fromLines(), lines, from));
      return [p50, p99];
    };
    add("raw messages, back to back", timeOf(ours), theirs && timeOf(theirs));
    add("raw messages, at the recorded pace", timeOf(ours, pacedFrom), theirs && timeOf(theirs, pacedFrom));
    console.log(`${path}: ${messages} messages, ${events.length / EVENT_BYTES} events\n${table(rows, "lrrrrr")}\n`);
  }
} finally {
  rmSync(folder, { recursive: true });
}
