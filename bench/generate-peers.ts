import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { existsSync, renameSync } from "node:fs";
import { type AddressInfo, createServer } from "node:net";
import { join, resolve } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import type { NetworkPrecision } from "../src/generate/index.ts";
import { locateModel } from "../src/generate/model/hub.ts";

export interface Run {
  readonly tokens: readonly number[];
  readonly firstTokenMs: number;
  readonly betweenMs: number;
}

export interface Job {
  readonly prompts: readonly (readonly number[])[];
  readonly maxTokens: number;
  readonly threads: number;
}

const SCRIPTS = join(import.meta.dirname, "peers");
const PEERS = resolve(process.env.PRETICK_GENERATE_PEERS ?? join(SCRIPTS, "build/generate"));
const LLAMA = process.env.PRETICK_LLAMA ?? join(PEERS, "llama/bin");

/** The same bits per weight as ours, scales included. */
const GGUF_TYPES = { bfloat16: "BF16", int8: "Q8_0", int4: "Q4_0" };
const ONNX_TYPES: Partial<Record<NetworkPrecision, string>> = { float32: "fp32", int8: "q8" };

function execute(program: string, ...args: string[]): void {
  const env = { ...process.env, PYTHONPATH: join(PEERS, "python") };
  execFileSync(program, args, { env, stdio: ["ignore", "ignore", "pipe"], maxBuffer: 2 ** 28 });
}

/** Installs the peers and exports the model for them, on first use. Returns the export's folder. */
export async function exportForPeers(model: string): Promise<string> {
  const python = process.env.PRETICK_PYTHON ?? "python3";
  const folder = join(PEERS, "models", model.replaceAll("/", "--"));
  if (!existsSync(join(PEERS, "installed"))) {
    console.error(`installing llama.cpp and transformers.js in ${PEERS}; --no-peers skips this`);
    execute(join(SCRIPTS, "install-generate"), PEERS, python);
  }
  if (!existsSync(join(folder, "onnx/model_quantized.onnx"))) {
    console.error(`exporting ${model}, with torch, transformers and onnxruntime in ${python}`);
    execute(python, join(SCRIPTS, "export-generate.py"), await locateModel(model), folder);
  }
  return folder;
}

function ggufIn(folder: string, precision: NetworkPrecision): string {
  const path = join(folder, `${precision}.gguf`);
  if (precision !== "float32" && !existsSync(path)) {
    execute(
      join(LLAMA, "llama-quantize"),
      "--pure",
      join(folder, "float32.gguf"),
      `${path}.part`,
      GGUF_TYPES[precision],
    );
    renameSync(`${path}.part`, path);
  }
  return path;
}

async function freePort(): Promise<number> {
  const probe = createServer().listen(0, "127.0.0.1");
  await once(probe, "listening");
  const { port } = probe.address() as AddressInfo;
  await once(probe.close(), "close");
  return port;
}

/** By its server's own clock, which leaves out HTTP and tokenizing. */
export async function timeLlama(
  folder: string,
  precision: NetworkPrecision,
  flashAttention: boolean,
  job: Job,
): Promise<Run[]> {
  const port = await freePort();
  const args = [
    "-m",
    ggufIn(folder, precision),
    "-t",
    job.threads,
    "-tb",
    job.threads,
    "-fa",
    flashAttention ? "on" : "off",
  ];
  const local = ["-c", 1024, "-np", 1, "-ngl", 0, "--cache-ram", 0, "--offline", "--host", "127.0.0.1", "--port", port];
  const server = spawn(join(LLAMA, "llama-server"), [...args, ...local].map(String), { stdio: "ignore" });
  const ended = once(server, "close");
  const run = async (prompt: readonly number[]): Promise<Run> => {
    const greedy = { samplers: ["top_k"], top_k: 1, ignore_eos: true };
    const body = JSON.stringify({
      prompt,
      n_predict: job.maxTokens,
      cache_prompt: false,
      return_tokens: true,
      ...greedy,
    });
    const response = await fetch(`http://127.0.0.1:${port}/completion`, { method: "POST", body });
    if (!response.ok) throw new Error(`llama-server: ${await response.text()}`);
    const { tokens, timings } = (await response.json()) as { tokens: number[]; timings: Record<string, number> };
    return { tokens, firstTokenMs: timings.prompt_ms, betweenMs: timings.predicted_ms / (timings.predicted_n - 1) };
  };
  try {
    while (!(await fetch(`http://127.0.0.1:${port}/health`).catch(() => undefined))?.ok) {
      if (server.exitCode !== null || server.signalCode) throw new Error(`llama-server ${args.join(" ")} failed`);
      await sleep(100);
    }
    await run(job.prompts[0]);
    const runs: Run[] = [];
    for (const prompt of job.prompts) runs.push(await run(prompt));
    return runs;
  } finally {
    server.kill();
    await ended;
  }
}

/** Undefined for a precision that the export lacks. */
export function timeTransformers(folder: string, precision: NetworkPrecision, job: Job): Run[] | undefined {
  const dtype = ONNX_TYPES[precision];
  if (!dtype) return undefined;
  const args = [join(SCRIPTS, "transformers.mjs"), PEERS, folder, dtype, `${job.threads}`];
  return JSON.parse(execFileSync(process.execPath, args, { input: JSON.stringify(job), encoding: "utf8" }));
}
