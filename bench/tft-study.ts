// What size, batch, precision, fusion and fused attention each do to the Temporal Fusion Transformer.

import { execFileSync } from "node:child_process";
import { join } from "node:path";
import { Command } from "commander";
import { nonNegative } from "../src/cli/arguments.ts";
import { formatBytes, formatNumber, formatPercent } from "../src/cli/terminal.ts";
import { buildModel } from "../src/compiler/build.ts";
import type { BuildOptions } from "../src/compiler/options.ts";
import { readGraph } from "../src/compiler/read.ts";
import { openModelFile } from "../src/compiler/source.ts";
import { batchGraph } from "../src/graph/batch.ts";
import type { ModelGraph } from "../src/graph/node.ts";
import type { Model } from "../src/index.ts";
import { runPasses } from "../src/passes/order.ts";
import type { Format } from "../src/quantize/precisions.ts";
import { Trials } from "../src/quantize/trials.ts";
import { CalibratedGraph } from "../src/quantize/variants.ts";
import { hostMachine } from "../src/runtime/host.ts";
import { measure, subjectOf } from "../src/timing/latency.ts";
import { readyStream, timeSustained, timeTicks } from "../src/timing/streams.ts";
import { findModels, hasModel, randomSamples, streamOptions } from "./models.ts";

const SIZES = ["tft_64", "tft_128", "tft_256", "tft_512", "dqn", "ppo", "mamba2"];
const WINDOWS = ["tft_128", "tft_128_w256", "tft_128_w512", "encoder", "encoder_256", "encoder_512"];
const FORMATS: Format[] = ["float16", "bfloat16", "int8-dynamic", "int4"];
const BATCHES = [2, 4, 8];

const { seconds } = new Command("npm run bench:tft --")
  .option("--seconds <number>", "how long each measurement lasts", nonNegative, 1)
  .parse()
  .opts<{ seconds: number }>();
const machine = hostMachine();

/** Each model is optimized once, since folding the largest one's weights takes longer than all the rest. */
function open(name: string) {
  const [entry] = findModels([name]);
  const graph = readGraph(openModelFile(entry.path), {});
  return { graph: { ...graph, ...runPasses("optimize", graph, { machine }) }, streaming: streamOptions(entry) };
}

const build = (graph: ModelGraph, options?: BuildOptions): Promise<Model> =>
  buildModel(graph, { ...options, cache: false, optimized: () => graph });

async function p95(model: Model): Promise<string> {
  const { p95 } = await measure(subjectOf(model), { seconds });
  model.dispose();
  return formatNumber(p95);
}

async function streamCells(model: Model): Promise<string[]> {
  if (!model.explain().stream) return ["", ""];
  const ready = readyStream(model);
  return [await timeTicks(ready, { seconds }), await timeSustained(ready, { seconds })].map(({ p95 }) =>
    formatNumber(p95),
  );
}

function print(caption: string, [headings, ...rows]: readonly (readonly string[])[]): void {
  const rule = headings.map((_, i) => (i === 0 ? "---" : "---:"));
  console.log(`${caption}\n\n${[headings, rule, ...rows].map((row) => `| ${row.join(" | ")} |`).join("\n")}\n`);
}

const missing = [...SIZES, ...WINDOWS].filter((name) => !hasModel(name));
if (missing.length > 0)
  execFileSync(process.env.PYTHON ?? "python3", [join(import.meta.dirname, "zoo/export.py"), ...missing], {
    stdio: ["ignore", 2, 2],
  });

const sizes = [["model", "batch 1", ...BATCHES.map(String), "batch 1, no fusion", "weights", "session"]];
const precisions = [["model", ...FORMATS]];
const ticks = [["model", "tick", "with prepare", "tick, int8", "with prepare, int8"]];
for (const name of SIZES) {
  const { graph, streaming } = open(name);
  const exact = await build(graph);
  const { weightBytes, sessionBytes } = exact.explain();
  const trials = new Trials(exact, randomSamples(exact.inputs, 48), {});
  const times = [await p95(exact)];
  for (const size of BATCHES) times.push(await p95(await build(batchGraph(graph, size))));
  sizes.push([
    name,
    ...times,
    await p95(await build(graph, { disable: ["fusion"] })),
    formatBytes(weightBytes),
    formatBytes(sessionBytes),
  ]);

  const calibrated = await CalibratedGraph.calibrate(graph, trials.calibration, (probe) => build(probe));
  const [cells, streams] = [[name], [name, ...(await streamCells(await build(graph, streaming)))]];
  for (const format of FORMATS) {
    const variant = calibrated.variant(calibrated.uniform(format), machine);
    const model = await build(variant);
    const { error } = trials.fidelity(model);
    cells.push(`${await p95(model)} (${formatPercent(error)})`);
    if (format === "int8-dynamic") streams.push(...(await streamCells(await build(variant, streaming))));
  }
  precisions.push(cells);
  if (streaming) ticks.push(streams);
  console.error(name);
}

const attention = [["model", "window", "fused", "session", "not fused", "session"]];
for (const name of WINDOWS) {
  const { graph } = open(name);
  const cells = [
    name,
    String(Math.max(...graph.inputs.filter(({ shape }) => shape.length === 3).map(({ shape }) => shape[1]))),
  ];
  for (const disable of [[], ["attention"]]) {
    const model = await build(graph, { disable });
    const { sessionBytes } = model.explain();
    cells.push(await p95(model), formatBytes(sessionBytes));
  }
  attention.push(cells);
}

print("p95 in µs of a whole run, in float32:", sizes);
print("p95 in µs at batch 1 with every layer in one format, and the error:", precisions);
print("p95 in µs as a stream:", ticks);
print("p95 in µs with and without fused attention:", attention);
