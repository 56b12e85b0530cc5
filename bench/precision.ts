// Quantizes models within a budget, and times them beside float32 and ONNX Runtime's own int8.
import { execFileSync } from "node:child_process";
import { mkdtempSync, readdirSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { Command } from "commander";
import { nonNegative, share } from "../src/cli/arguments.ts";
import { formatPercent } from "../src/cli/terminal.ts";
import { type CompileOptions, compile, type Model, type Quantized, quantize } from "../src/index.ts";
import { measure, subjectOf } from "../src/timing/latency.ts";
import { readyStream, timeTicks } from "../src/timing/streams.ts";
import { findModels, randomSamples, streamOptions } from "./models.ts";
import { INSTRUCTION_SET } from "./options.ts";
import { installPeers, timeNativePeers } from "./peers.ts";
import { type Column, markdownTable, micros, ratio } from "./table.ts";

const command = new Command("npm run bench:precision --")
  .argument("[models...]", "names in the zoo, or folders", [
    "mlp_295k",
    "lstm_s",
    "lstm_m",
    "lstm_step",
    "cnn_tiny",
    "deeplob",
    "tft_128",
  ])
  .option("--no-peers", "time Pretick alone")
  .option("--ticks", "also quantize and time each model's stream, which takes minutes for the large ones")
  .option("--seconds <number>", "how long each measurement lasts", nonNegative, 1)
  .option("--max-error <share>", "the budget", share, 0.05)
  .addOption(INSTRUCTION_SET)
  .parse();
const { peers, ticks, seconds, maxError, instructionSet } = command.opts<{
  instructionSet?: CompileOptions["instructionSet"];
  peers: boolean;
  ticks?: true;
  seconds: number;
  maxError: number;
}>();

/** All in int8 if that fits the budget, which is quick to find out; else what the search finds. */
async function withinBudget(
  path: string,
  options: CompileOptions,
  data: ReturnType<typeof randomSamples>,
  set = {},
): Promise<Quantized> {
  const request = { ...options, instructionSet, data, set, maxError };
  const forced = await quantize(path, { ...request, precision: "int8" });
  return forced.model ? forced : quantize(path, request);
}

/** The faster of its two ways, whatever its error, on one thread and on two. */
function timeOnnxRuntimeInt8(path: string): number[] {
  const folder = mkdtempSync(join(tmpdir(), "pretick-bench-"));
  try {
    execFileSync(process.env.PYTHON ?? "python3", [join(import.meta.dirname, "zoo/onnxruntime_int8.py"), path, folder]);
    const times = readdirSync(folder).flatMap((name) =>
      timeNativePeers(installPeers(), join(folder, name), seconds / 2),
    );
    return [1, 2].map((count) =>
      Math.min(
        ...times.filter(({ peer, threads }) => peer === "onnxruntime" && threads === count).map(({ p50 }) => p50),
      ),
    );
  } finally {
    rmSync(folder, { recursive: true });
  }
}

const timeRuns = async (model?: Model): Promise<number> =>
  model ? (await measure(subjectOf(model), { seconds })).p50 : Number.NaN;
const timeTick = async (model?: Model): Promise<number> =>
  model ? (await timeTicks(readyStream(model), { seconds })).p50 : Number.NaN;

type Result = Record<"float32" | "quantized" | "onTwo" | "error" | "tick" | "quantizedTick", number> & {
  readonly name: string;
  readonly peer: readonly number[];
};

const results: Result[] = [];
for (const entry of findModels(command.processedArgs[0])) {
  const streaming = streamOptions(entry);
  const exact = await compile(entry.path, { ...streaming, instructionSet });
  const whole = await withinBudget(entry.path, {}, randomSamples(exact.inputs, 400));
  const onTwo = await withinBudget(entry.path, { threads: 2 }, randomSamples(exact.inputs, 400));
  const takes = ticks && streaming && exact.createStream().takes;
  const streamed =
    takes &&
    (await withinBudget(entry.path, streaming, randomSamples(takes.tick, 2000), randomSamples(takes.early, 1)[0]));
  results.push({
    name: entry.name,
    float32: await timeRuns(await compile(entry.path, { instructionSet })),
    quantized: await timeRuns(whole.model),
    onTwo: await timeRuns(onTwo.model),
    error: whole.report.after?.error ?? Number.NaN,
    peer: peers ? timeOnnxRuntimeInt8(entry.path) : [],
    tick: await timeTick(takes ? exact : undefined),
    quantizedTick: await timeTick(streamed ? streamed.model : undefined),
  });
  console.error(`${entry.name}: ${whole.report.after?.summary}`);
}

const columns: Column<Result>[] = [
  micros("float32", ({ float32 }) => float32),
  micros("quantized", ({ quantized }) => quantized),
  { heading: "error", value: ({ error }) => error, format: formatPercent },
  ratio("vs float32", ({ float32, quantized }) => float32 / quantized),
  micros("ONNX Runtime int8", ({ peer }) => peer[0]),
  ratio("vs that", ({ peer, quantized }) => peer[0] / quantized),
  micros("quantized, 2 threads", ({ onTwo }) => onTwo),
  micros("ONNX Runtime, 2 threads", ({ peer }) => peer[1]),
  ratio("best vs best", ({ peer, quantized, onTwo }) => Math.min(...peer) / Math.min(quantized, onTwo)),
  micros("tick, float32", ({ tick }) => tick),
  micros("tick, quantized", ({ quantizedTick }) => quantizedTick),
];
console.log(markdownTable(results, columns, {}));
