// From the bytes that a server writes to a loopback socket to a node's handler, at the recorded pace.
import { fork } from "node:child_process";
import { once } from "node:events";
import { cpSync, existsSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { createServer } from "node:http";
import type { AddressInfo, Socket } from "node:net";
import { tmpdir } from "node:os";
import { join, resolve } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { gunzipSync } from "node:zlib";
import { Command } from "commander";
import { WebSocketServer } from "ws";
import { defined } from "../src/base/errors.ts";
import { count } from "../src/cli/arguments.ts";
import { reserveCpus } from "../src/edge/hot/affinity.ts";
import { BinanceDecoder } from "../src/market/feeds/binance/decoder.ts";
import { percentile } from "../src/timing/latency.ts";
import { marketOption, plan } from "./recordings.ts";

const options = new Command("npm run bench:socket --")
  .addOption(marketOption)
  .option("--recording <file>", "in that folder", "binance/usdm_btcusdt_20240808.gz")
  .option("--against <folder>", "another checkout, built")
  .option("--warm-up <count>", "ticks that are not timed", count, 6000)
  .option("--ticks <count>", "ticks that are timed", count, 3000)
  .option("--cpu <number>", "the pipeline's", count, 1)
  .parse()
  .opts<{ market: string; recording: string; against?: string; warmUp: number; ticks: number; cpu: number }>();
const LONGEST_PAUSE_NANOS = 3e6;
const LONGEST_WARM_UP_PAUSE_NANOS = 3e5;
const total = options.warmUp + options.ticks;

interface Message {
  readonly frame: Buffer;
  readonly pauseNanos: bigint;
  readonly ticks: boolean;
}

function frameOf(payload: Buffer): Buffer {
  const { length } = payload;
  const long = Buffer.alloc(8);
  long.writeBigUInt64BE(BigInt(length));
  const size = length < 126 ? [length] : length < 1 << 16 ? [126, ...long.subarray(6)] : [127, ...long];
  return Buffer.concat([Buffer.from([0x81, ...size]), payload]);
}

/** Snapshots go over the socket too, so that each build makes a tick of the same messages. */
function readMessages(): Message[] {
  const pipeline = plan.create();
  const decoder = new BinanceDecoder(pipeline.market);
  const messages: Message[] = [];
  let last = Infinity;
  let ticked = 0;
  for (const line of gunzipSync(readFileSync(join(options.market, options.recording)))
    .toString()
    .split("\n")) {
    if (ticked === total) return messages;
    const space = line.indexOf(" ");
    if (space < 0) continue;
    const nanos = Number(line.slice(0, space).padEnd(19, "0"));
    const payload = Buffer.from(line.slice(space + 1));
    pipeline.market.advance({ seconds: Math.floor(nanos / 1e9), nanos: nanos % 1e9 });
    const ticks = decoder.decode(payload);
    if (ticks) pipeline.tick();
    const longest = ticked < options.warmUp ? LONGEST_WARM_UP_PAUSE_NANOS : LONGEST_PAUSE_NANOS;
    const pauseNanos = BigInt(Math.max(0, Math.min(longest, nanos - last)));
    messages.push({ frame: frameOf(payload), pauseNanos, ticks });
    last = nanos;
    ticked += Number(ticks);
  }
  throw new Error(`the recording has only ${ticked} ticks`);
}

/** Returns the time just before the write of each message that makes a tick. */
function replay(socket: Socket, messages: readonly Message[]): bigint[] {
  const written: bigint[] = [];
  let time = process.hrtime.bigint();
  for (const { frame, pauseNanos, ticks } of messages) {
    const due = time + pauseNanos;
    do time = process.hrtime.bigint();
    while (time < due);
    socket.write(frame);
    if (ticks) written.push(time);
  }
  return written;
}

async function measure(checkout: string, messages: readonly Message[]): Promise<Float64Array> {
  const folder = mkdtempSync(join(tmpdir(), "pretick-bench-"));
  // A request for a snapshot is left waiting.
  const server = createServer();
  const connection = once(new WebSocketServer({ server }), "connection");
  await once(server.listen(0, "127.0.0.1"), "listening");
  const host = `127.0.0.1:${(server.address() as AddressInfo).port}`;
  cpSync(join(checkout, "examples/binance"), folder, { recursive: true });
  const pipeline = join(folder, "pipeline.json");
  const config = JSON.parse(readFileSync(pipeline, "utf8"));
  Object.assign(config.feed, { streamUrl: `ws://${host}`, depthUrl: `http://${host}/depth` });
  writeFileSync(pipeline, JSON.stringify(config));
  const library = defined(["edge", "node"].map((name) => join(checkout, "dist", name, "index.js")).find(existsSync));
  const args = [library, pipeline, join(folder, "node"), `${options.cpu}`, `${total + 1}`];
  const node = fork(join(import.meta.dirname, "socket-node.js"), args, { execArgv: [], serialization: "advanced" });
  try {
    const [[, { socket }]] = await Promise.all([connection, once(node, "message")]);
    await sleep(500);
    const written = replay(socket, messages);
    await sleep(200);
    node.send("stop");
    const answered: bigint[] = (await once(node, "message"))[0];
    if (answered.indexOf(0n) !== total) throw new Error(`${checkout} did not answer each of ${total} ticks once`);
    return Float64Array.from(written, (time, i) => Number(answered[i] - time) / 1e3)
      .subarray(options.warmUp)
      .sort();
  } finally {
    node.kill();
    server.close().closeAllConnections();
    rmSync(folder, { recursive: true });
  }
}

const messages = readMessages();
// Else the server would take turns with the pipeline on its CPU.
reserveCpus([options.cpu]);
const medians: number[] = [];
for (const checkout of [join(import.meta.dirname, ".."), ...(options.against ? [resolve(options.against)] : [])]) {
  const micros = await measure(checkout, messages);
  const [p50, p99] = [0.5, 0.99].map((share) => percentile(micros, share));
  console.log(`${checkout}: p50 ${p50.toFixed(1)} µs, p99 ${p99.toFixed(1)} µs`);
  medians.push(p50);
}
if (medians.length > 1) console.log(`At p50, this build is ${(medians[1] / medians[0]).toFixed(2)} times as fast.`);
