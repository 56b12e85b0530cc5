// Times `predict` and a pipeline through each interface, on few rows and on many.
import { execFileSync } from "node:child_process";
import { cpSync, mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { Command } from "commander";
import { range } from "../../src/base/lists.ts";
import { rawBytes, sizeOf } from "../../src/base/tensor.ts";
import { counts } from "../../src/cli/arguments.ts";
import { formatCount, formatMicros, table } from "../../src/cli/terminal.ts";
import { compile } from "../../src/index.ts";
import { syntheticLines } from "../../src/market/feeds/synthetic.ts";
import { decode, loadPipeline, recordedFeed } from "../../src/market/index.ts";
import { serveModel } from "../../src/server/index.ts";
import type { modelMetadata } from "../../src/server/metadata.ts";
import { median, randomNormal } from "../../src/timing/latency.ts";
import { findModels, streamOptions, type ZooModel } from "../models.ts";

const command = new Command("npm run bench:bulk --")
  .argument("[models...]", "names in the zoo, or folders; each has one input and one output", ["mlp_7", "cnn_7", "gbt"])
  .option("--rows <counts>", "answers, or messages", counts, [1000, 100_000, 1_000_000])
  .parse();
const ROOT = join(import.meta.dirname, "../..");
const SIZES: number[] = command.opts().rows;
const CALLS = 3;
const MESSAGES_A_SECOND = 322;
const REQUEST_BYTES = 8 << 20;
/** A model with as many features is also timed behind these. */
const FEATURES = [
  "imbalance(3)",
  "rollingZscore(spread, 70)",
  "ema(tradeFlow(30ms), 11)",
  "rollingRank(mid, 130)",
  "rollingCorr(imbalance(1), diff(mid, 1), 700ms)",
  "(mid - rollingMin(mid, 3s)) / mid",
  "return(70ms)",
];

const cwd = mkdtempSync(join(tmpdir(), "pretick-bench-"));
const env = { ...process.env, PYTHONPATH: join(ROOT, "python") };
const run = (program: string, ...args: string[]): string =>
  execFileSync(program, args, { cwd, env, encoding: "utf8", stdio: "pipe" });
const pretick = (...args: string[]): string => run(process.execPath, join(ROOT, "dist/cli/main.js"), ...args);
const python = (...args: string[]): number =>
  Number(run(process.env.PRETICK_PYTHON ?? "python3", join(import.meta.dirname, "calls.py"), ...args));

async function microsOf(call: () => unknown): Promise<number> {
  const times: number[] = [];
  for (const _ of range(CALLS)) {
    const start = performance.now();
    await call();
    times.push(1000 * (performance.now() - start));
  }
  return median(times);
}

function buildBundleAndC(kind: "model" | "pipeline", file: string, flags: string[], ...defines: string[]): void {
  pretick("build", file, ...flags, "-o", "timed.ptk");
  pretick("build", file, ...flags, "--emit", "c", "--name", "timed", "-o", kind);
  run("make", "-j2", "-C", kind, "-f", "timed.mk");
  const source = join(import.meta.dirname, "calls.c");
  run("cc", "-O2", `-I${kind}`, ...defines, source, `${kind}/libtimed_${kind}.a`, "-lm", "-pthread", "-o", "calls");
}

const rows = [["", "rows", "Node", "Python", "C", "command", "server"]];
const add = (name: string, size: number, ...times: (number | undefined)[]): void =>
  void rows.push([name, formatCount(size), ...times.map((time) => (time ? formatMicros(time) : ""))]);

async function timeModel(zoo: ZooModel): Promise<void> {
  const options = streamOptions(zoo);
  const model = await compile(zoo.path, { ...options, predict: true });
  const [{ name, dims }] = model.inputs;
  const window = options ? dims[1] : 1;
  const width = sizeOf(dims) / window;
  const flags = options ? ["--window", name] : [];
  buildBundleAndC("model", zoo.path, flags, `-DINPUTS=${width}`, `-DOUTPUTS=${sizeOf(model.outputs[0].dims)}`);
  const server = await serveModel(join(cwd, "timed.ptk"), { port: 0 });
  const url = `${server.http}/v2/models/timed`;
  const { inputs } = (await (await fetch(url)).json()) as ReturnType<typeof modelMetadata>;
  const takesBatches = !options && inputs[0].shape[0] === -1;
  for (const size of SIZES) {
    const values = new Float32Array((size + window - 1) * width).map(randomNormal);
    const bytes = rawBytes(values);
    writeFileSync(join(cwd, "rows"), bytes);
    const step = REQUEST_BYTES - (REQUEST_BYTES % (4 * width));
    const request = async (): Promise<void> => {
      for (let at = 0; at < bytes.length; at += step) {
        const headers = { "inference-header-content-length": "0" };
        const body = bytes.subarray(at, at + step);
        const response = await fetch(`${url}/infer`, { method: "POST", headers, body });
        if (!response.ok) throw new Error(await response.text());
        await response.arrayBuffer();
      }
    };
    add(
      `predict, ${zoo.name}`,
      size,
      await microsOf(() => model.predict({ [name]: values })),
      python("predict", `${width}`),
      Number(run("./calls", "rows")),
      await microsOf(() => pretick("run", "timed.ptk", "--input", "rows.npy", "--output", "answers.npy")),
      takesBatches ? await microsOf(request) : undefined,
    );
  }
  await server.close();
  if (width === FEATURES.length) await timePipeline(zoo);
}

async function timePipeline(zoo: ZooModel): Promise<void> {
  const file = join(cwd, "pipeline.json");
  cpSync(zoo.path, join(cwd, "model.onnx"));
  writeFileSync(join(cwd, "model.onnx.features.json"), JSON.stringify(FEATURES));
  const model = { file: "model.onnx", options: streamOptions(zoo), index: 0 };
  writeFileSync(file, JSON.stringify({ features: FEATURES, model }));
  const plan = await loadPipeline(file);
  buildBundleAndC("pipeline", file, []);
  for (const size of SIZES) {
    writeFileSync(join(cwd, "feed.txt"), [...syntheticLines(size / MESSAGES_A_SECOND)].join(""));
    const events = await decode(plan, recordedFeed([join(cwd, "feed.txt")]));
    writeFileSync(join(cwd, "events"), events);
    add(
      `pipeline, ${zoo.name}`,
      plan.create().process(events).rows,
      await microsOf(() => plan.create().process(events)),
      python("process"),
      Number(run("./calls", "events")),
      await microsOf(() => pretick("replay", file, "feed.txt", "--signals-out", "signals.parquet")),
      await microsOf(() =>
        pretick("serve", file, "--feed", "feed.txt", "--speed", "Infinity", "--signals-out", "/dev/null"),
      ),
    );
  }
}

try {
  for (const model of findModels(command.processedArgs[0])) await timeModel(model);
  console.log(table(rows, "lrrrrrr"));
} finally {
  rmSync(cwd, { recursive: true });
}
