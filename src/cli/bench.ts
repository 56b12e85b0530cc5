import { PretickError } from "../base/errors.ts";
import { timeOnnxRuntime } from "../measure/onnxruntime.ts";
import { type KernelTime, profileKernels } from "../measure/profile.ts";
import type { Model } from "../runtime/model.ts";
import { burstyArrivals, modelPeer, poissonArrivals, scheduleOf } from "../timing/arrivals.ts";
import { clockCost, type Latency, measure, PERCENTILES, type Percentile, subjectOf } from "../timing/latency.ts";
import { readyStream, timeArrivals, timeSustained, timeTicks } from "../timing/streams.ts";
import { compileOptions, type LatencyBudget, type ModelFlags } from "./arguments.ts";
import { readArrivals } from "./data/arrivals.ts";
import { openModel, refuseForBundle } from "./open.ts";
import { formatBytes, formatCount, formatLayers, formatMicros, formatNumber, report, table } from "./terminal.ts";

interface BenchFlags extends ModelFlags {
  readonly time: number;
  readonly gap: number;
  readonly batch?: readonly number[];
  readonly rate?: number;
  readonly arrivals?: string;
  readonly budget?: readonly LatencyBudget[];
  readonly profile?: boolean;
  readonly against?: "onnxruntime";
}

interface Measurement extends Latency {
  readonly runtime: "pretick" | "onnxruntime";
  /** A whole run; a stream's tick alone; its preparation and tick together; or from a row's arrival to its answer. */
  readonly timed: "run" | "tick" | "prepare + tick" | "arrival";
  /** For arrivals: where their times came from, and the share of rows that were pushed. */
  readonly source?: string;
  readonly pushed?: number;
  readonly batch: number;
  readonly gapMicros: number;
  /** Samples per second of time spent in calls. */
  readonly throughput: number;
  readonly sessionBytes?: number;
}

interface Result {
  readonly instructionSet: string;
  readonly compileMicros: number;
  readonly weightBytes: number;
  readonly processBytes: number;
  readonly clockMicros: number;
  readonly measurements: readonly Measurement[];
  readonly kernels?: readonly KernelTime[];
  readonly budgets: readonly (LatencyBudget & { readonly worstMicros: number; readonly met: boolean })[];
}

const NAMES = Object.keys(PERCENTILES) as Percentile[];
const BAR_WIDTH = 40;
const GENERATED = "in generated bursts";

/** When rows are due, by where those times came from. */
type Schedules = ReadonlyMap<string, Float64Array>;

export async function bench(path: string, flags: BenchFlags): Promise<boolean> {
  if (flags.time === 0) throw new PretickError("--time must be more than 0");
  const { batch: batches = [1], budget = [] } = flags;
  const seconds = flags.time / 1e6;
  const gaps = flags.gap > 0 ? [0, flags.gap] : [0];
  const optionsFor = (batch: number) => ({ ...compileOptions(flags), batch: batch === 1 ? undefined : batch });

  refuseForBundle(path, { batch: flags.batch, profile: flags.profile, against: flags.against });
  const started = performance.now();
  const model = await openModel(path, optionsFor(1));
  const compileMicros = (performance.now() - started) * 1000;
  const processBytes = process.memoryUsage.rss();
  const { machine, weightBytes, stream } = model.explain();
  if (!stream && (flags.rate || flags.arrivals))
    throw new PretickError("--rate and --arrivals time a stream: add --window or --state");

  const schedules: Schedules = stream ? await schedulesFor(flags, seconds) : new Map();
  const ours: Measurement[] = [];
  for (const batch of batches) {
    const batched = batch === 1 ? model : await openModel(path, optionsFor(batch));
    ours.push(
      ...(await (stream
        ? measureStream(batched, batch, gaps, seconds, schedules)
        : measureSession(batched, batch, gaps, seconds))),
    );
  }
  const theirs: Measurement[] = [];
  for (const gapMicros of flags.against ? gaps : []) {
    const latency = await timeOnnxRuntime(path, model.inputs, { seconds, gapMicros });
    theirs.push(measurement("onnxruntime", 1, gapMicros, latency));
  }
  for (const [source, due] of flags.against ? schedules : []) {
    const latency = modelPeer(due, theirs[0].p50, Boolean(stream?.windowRows));
    theirs.push({ ...theirs[0], ...latency, timed: "arrival", source });
  }
  const profiled = flags.profile ? await openModel(path, { ...optionsFor(batches[0]), profile: true }) : undefined;

  // A budget holds for the arrivals that its user named, not for a pattern of ours.
  const budgeted = ours.filter(({ timed, source }) => timed !== "prepare + tick" && source !== GENERATED);
  const result: Result = {
    instructionSet: machine.instructionSet,
    compileMicros,
    weightBytes,
    processBytes,
    clockMicros: await clockCost(),
    measurements: [...ours, ...theirs],
    kernels:
      profiled &&
      (await profileKernels(profiled, (ours.find(({ timed }) => timed === "prepare + tick") ?? ours[0]).p50, {
        seconds,
      })),
    budgets: budget.map((limit) => {
      const worstMicros = Math.max(...budgeted.map((latency) => latency[limit.percentile]));
      return { ...limit, worstMicros, met: worstMicros <= limit.micros };
    }),
  };
  report(result, flags.json, paragraphs);
  return result.budgets.every(({ met }) => met);
}

async function schedulesFor({ rate, arrivals }: BenchFlags, seconds: number): Promise<Schedules> {
  const schedules = new Map<string, Float64Array>();
  if (rate)
    schedules.set(
      `${formatCount(rate)}/s at random`,
      scheduleOf(poissonArrivals(rate), { seconds, longestPause: 10_000 }),
    );
  if (arrivals) schedules.set("as recorded", scheduleOf(await readArrivals(arrivals), { seconds }));
  else schedules.set(GENERATED, scheduleOf(burstyArrivals(), { seconds }));
  return schedules;
}

async function measureSession(
  model: Model,
  batch: number,
  gaps: readonly number[],
  seconds: number,
): Promise<Measurement[]> {
  const rows: Measurement[] = [];
  for (const gapMicros of gaps)
    rows.push(measurement("pretick", batch, gapMicros, await measure(subjectOf(model), { seconds, gapMicros })));
  return rows.map((row) => ({ ...row, sessionBytes: model.explain().sessionBytes }));
}

async function measureStream(
  model: Model,
  batch: number,
  gaps: readonly number[],
  seconds: number,
  schedules: Schedules,
): Promise<Measurement[]> {
  const ready = readyStream(model);
  const rows: Measurement[] = [];
  for (const gapMicros of gaps)
    rows.push({
      ...measurement("pretick", batch, gapMicros, await timeTicks(ready, { seconds, gapMicros })),
      timed: "tick",
    });
  const sustained = measurement("pretick", batch, 0, await timeSustained(ready, { seconds }));
  rows.push({ ...sustained, timed: "prepare + tick" });
  for (const [source, due] of schedules)
    rows.push({ ...measurement("pretick", batch, 0, timeArrivals(ready, due, seconds / 4)), timed: "arrival", source });
  // No tick can be had without its preparation, so that is every row's throughput.
  return rows.map((row) => ({
    ...row,
    throughput: sustained.throughput,
    sessionBytes: model.explain().stream?.streamBytes,
  }));
}

function measurement(runtime: Measurement["runtime"], batch: number, gapMicros: number, latency: Latency): Measurement {
  return { runtime, timed: "run", batch, gapMicros, throughput: (batch * 1e6) / latency.mean, ...latency };
}

const pacing = ({ timed, gapMicros, source, pushed = 0 }: Measurement): string => {
  if (source) return `from arrival, ${source} (${Math.round(100 * pushed)}% pushed)`;
  return (timed === "run" ? "" : `${timed}, `) + (gapMicros ? `${formatMicros(gapMicros)} apart` : "back to back");
};

function paragraphs(result: Result): string[] {
  const { measurements, kernels, budgets } = result;
  const charted = measurements.filter(({ runtime, batch }) => runtime === "pretick" && batch === measurements[0].batch);
  return [
    table([
      ["compiled", `for ${result.instructionSet} in ${formatMicros(result.compileMicros)}`],
      ["memory", `${formatBytes(result.weightBytes)} of weights, ${formatBytes(result.processBytes)} in the process`],
      ["clock", `each time includes about ${formatMicros(result.clockMicros)} of reading it`],
    ]),
    latencyTable(measurements),
    speedups(measurements),
    ...charted.map(histogram),
    kernels ? kernelTable(kernels) : "",
    table(
      budgets.map(({ percentile, micros, worstMicros, met }) => [
        `budget ${percentile} = ${formatMicros(micros)}:`,
        `${met ? "met" : "MISSED"}, at worst ${formatMicros(worstMicros)}`,
      ]),
    ),
  ];
}

function latencyTable(measurements: readonly Measurement[]): string {
  const rows = measurements.map((row) => [
    row.runtime,
    pacing(row),
    String(row.batch),
    formatCount(row.calls),
    ...NAMES.map((name) => formatMicros(row[name])),
    (row.p99 / row.p50).toFixed(2),
    row.gapMicros || row.timed === "tick" || row.source ? "" : formatCount(row.throughput),
    row.sessionBytes === undefined ? "" : formatBytes(row.sessionBytes),
  ]);
  return table([["", "", "batch", "calls", ...NAMES, "p99/p50", "samples/s", "memory"], ...rows], "llrrrrrrrrrr");
}

function speedups(measurements: readonly Measurement[]): string {
  const [ours, theirs] = ["pretick", "onnxruntime"].map((name) =>
    measurements.filter(({ runtime, batch }) => runtime === name && batch === 1),
  );
  const ratios = ours.flatMap((row) => {
    const rival = theirs.find(({ gapMicros, source }) => gapMicros === row.gapMicros && source === row.source);
    if (!rival) return [];
    const tail = row.source ? `, and ${formatNumber(rival.p99 / row.p99)}x at p99` : "";
    return [`${formatNumber(rival.p50 / row.p50)}x ${pacing(row)}${tail}`];
  });
  return ratios.length > 0 ? `speed at p50, relative to onnxruntime: ${ratios.join("; ")}` : "";
}

function histogram(row: Measurement): string {
  const bins = row.histogram.map(({ upTo, calls }) => [
    `  up to`,
    formatMicros(upTo),
    formatCount(calls),
    "█".repeat(Math.round((BAR_WIDTH * calls) / row.calls)),
  ]);
  return `${pacing(row)}\n${table(bins, "lrr")}`;
}

function kernelTable(kernels: readonly KernelTime[]): string {
  const rows = kernels
    .toSorted((a, b) => b.share - a.share)
    .map(({ share, micros, calls, flops, summary, layers, phase }) => [
      `${(100 * share).toFixed(1)}%`,
      formatMicros(micros),
      formatCount(calls),
      flops && micros ? formatNumber(flops / micros / 1000) : "",
      phase ? `${phase}: ${summary}` : summary,
      formatLayers(layers),
    ]);
  return table([["share", "time", "calls", "GFLOP/s", "kernel", "layers"], ...rows], "rrrr");
}
