// Times streams from each row's recorded arrival to its answer, beside the best native peer under the same arrivals.
import { existsSync, readdirSync, readFileSync, writeFileSync } from "node:fs";
import { basename, join } from "node:path";
import { readArrivals } from "../src/cli/data/arrivals.ts";
import { formatNumber } from "../src/cli/terminal.ts";
import { type CompileOptions, compile } from "../src/index.ts";
import { modelPeer, type QueuedLatency, scheduleOf } from "../src/timing/arrivals.ts";
import { readyStream, timeArrivals, timeTicks } from "../src/timing/streams.ts";
import { findModels, streamOptions, type ZooModel } from "./models.ts";
import { bestMedian, installPeers, type PeerTime, timeNativePeers } from "./peers.ts";
import { type Column, geometricMean, markdownTable, micros, ratio } from "./table.ts";
import { checkAfterBursts, checkTicks } from "./ticks.ts";

export interface BurstSettings extends Pick<CompileOptions, "threads" | "disable"> {
  readonly peers: boolean;
  readonly seconds: number;
  readonly rows: number;
  readonly from?: number;
  readonly arrivals?: readonly string[];
  readonly peerTimes?: string;
  readonly json?: boolean;
}

interface Result {
  readonly name: string;
  /** The medians of the peer's run and of a lone tick. */
  readonly peer: number;
  readonly tick: number;
  /** For each recording in turn. */
  readonly queues: readonly {
    readonly recording: string;
    readonly ours: QueuedLatency;
    /** On as many threads as we have, and on as many as suit it. */
    readonly peer: QueuedLatency;
    readonly widePeer: QueuedLatency;
  }[];
}

const MODELS = ["cnn_tiny", "mamba2", "lstm_s", "deeplob", "lstm_m", "tft_64", "tft_128"];
const BINANCE = join(import.meta.dirname, "../../shared/market/binance");
const COMPARED = ["p50", "p99"] as const;

async function scheduleFrom(file: string, { rows, from }: BurstSettings): Promise<Float64Array> {
  const times = await readArrivals(file);
  const start = from ?? Math.max(0, Math.min(times.length >> 1, times.length - rows));
  if (start >= times.length) throw new Error(`${file} has only ${times.length} rows`);
  return scheduleOf(times.slice(start), { rows });
}

function peerTimesOf({ name, path }: ZooModel, { peers, seconds, peerTimes }: BurstSettings): PeerTime[] {
  if (!peers) return [];
  const saved = peerTimes && existsSync(peerTimes) ? JSON.parse(readFileSync(peerTimes, "utf8")) : {};
  saved[name] ??= timeNativePeers(installPeers(), path, seconds);
  if (peerTimes) writeFileSync(peerTimes, JSON.stringify(saved));
  return saved[name];
}

function recordingTable(results: readonly Result[], index: number, options: CompileOptions): string {
  const rows = results.map(({ name, queues }) => ({ name, ...queues[index] }));
  const columns = COMPARED.flatMap((at): Column<(typeof rows)[number]>[] => [
    micros(at, ({ ours }) => ours[at]),
    micros(`peer ${at}`, ({ peer }) => peer[at]),
    ratio(`ratio at ${at}`, ({ ours, peer }) => peer[at] / ours[at]),
    ratio("against all cores", ({ ours, widePeer }) => widePeer[at] / ours[at]),
  ]);
  const [, table] = markdownTable(rows, columns, options).split("\n\n");
  return `${rows[0].recording}, in µs:\n\n${table}`;
}

/** The table that the README's chart is drawn from. */
function summaryTable(results: readonly Result[], options: CompileOptions): string {
  const mean = ({ queues }: Result, side: "ours" | "peer", at: "p50" | "p99" = "p50"): number =>
    geometricMean(queues.map((queue) => queue[side][at]));
  const columns: Column<Result>[] = [
    micros("best peer", ({ peer }) => peer),
    micros("from arrival", (result) => mean(result, "ours")),
    micros("peer from arrival", (result) => mean(result, "peer")),
    micros("tick", ({ tick }) => tick),
    ...COMPARED.map((at) => ratio<Result>(`ratio at ${at}`, (row) => mean(row, "peer", at) / mean(row, "ours", at))),
  ];
  return `Geometric means over the recordings. ${markdownTable(results, columns, options)}`;
}

function lowestRatio(results: readonly Result[], at: "p50" | "p99"): string {
  const [{ times, where }] = results
    .flatMap(({ name, queues }) =>
      queues.map(({ recording, ours, peer }) => ({ times: peer[at] / ours[at], where: `${name} on ${recording}` })),
    )
    .sort((a, b) => a.times - b.times);
  return `The lowest ratio at ${at} is ${formatNumber(times)}x: ${where}.`;
}

export async function benchBursts(choices: readonly string[], settings: BurstSettings): Promise<void> {
  const { seconds, threads, disable } = settings;
  const options = { threads, disable };
  const files = settings.arrivals ?? readdirSync(BINANCE).map((file) => join(BINANCE, file));
  const schedules = await Promise.all(files.map((file) => scheduleFrom(file, settings)));
  const results: Result[] = [];
  for (const entry of findModels(choices.length > 0 ? choices : MODELS)) {
    const streaming = streamOptions(entry);
    if (!streaming) continue;
    const times = peerTimesOf(entry, settings);
    const [peer, widePeer] = [threads ?? 1, Infinity].map((most) =>
      settings.peers ? bestMedian(times, most) : Number.NaN,
    );
    const model = await compile(entry.path, { ...options, ...streaming });
    checkTicks(model, entry);
    const ready = readyStream(model);
    const { p50: tick } = await timeTicks(ready, { seconds: seconds / 4 });
    const queues = schedules.map((due, i) => {
      const ours = timeArrivals(ready, due);
      checkAfterBursts(model, ready);
      const queued = (micros: number): QueuedLatency => modelPeer(due, micros, streaming.window !== undefined);
      return { recording: basename(files[i]), ours, peer: queued(peer), widePeer: queued(widePeer) };
    });
    model.dispose();
    results.push({ name: entry.name, peer, tick, queues });
  }
  if (results.length === 0) throw new Error("none of these models has a window or a state");
  const paragraphs = [
    ...files.map((_, i) => recordingTable(results, i, options)),
    summaryTable(results, options),
    ...(settings.peers ? COMPARED.map((at) => lowestRatio(results, at)) : []),
  ];
  console.log(settings.json ? JSON.stringify(results) : paragraphs.join("\n\n"));
}
