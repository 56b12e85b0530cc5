// Loads `pretick serve` with h2load, over REST with JSON, REST with binary tensors, and gRPC.
import { execFile, spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { promisify } from "node:util";
import { Command } from "commander";
import { rawBytes, type Scalar } from "../src/base/tensor.ts";
import { count, counts } from "../src/cli/arguments.ts";
import { formatCount, formatMicros, table } from "../src/cli/terminal.ts";
import { frame } from "../src/server/grpc-frames.ts";
import { INFER_REQUEST } from "../src/server/grpc-messages.ts";
import type { ModelServer } from "../src/server/index.ts";
import type { modelMetadata } from "../src/server/metadata.ts";
import { summarize } from "../src/timing/latency.ts";
import { findModels, type ZooModel } from "./models.ts";

const command = new Command("npm run bench:serve --")
  .description("needs h2load, which Debian has in nghttp2-client")
  .argument("[models...]", "names in the zoo, or folders of models", ["dqn"])
  .option("--seconds <count>", "of each measurement, after one of warming up", count, 5)
  .option("--clients <counts>", "connections, each with one request under way", counts, [1, 32])
  .parse();
const { seconds, clients } = command.opts<{ seconds: number; clients: number[] }>();
const scratch = mkdtempSync(join(tmpdir(), "pretick-bench-"));

interface Load {
  readonly name: string;
  readonly url: string;
  readonly body: string | Uint8Array;
  readonly flags: readonly string[];
}

/** The model's first stored input, in each form. The server's answer to it is checked first. */
async function loadsFor({ runs: [run] }: ZooModel, { model, http, grpc }: ModelServer): Promise<Load[]> {
  const metadata = (await (await fetch(`${http}/v2/models/${model}`)).json()) as ReturnType<typeof modelMetadata>;
  const inputs = metadata.inputs.map((input) => ({ ...input, shape: input.shape.map(Math.abs) }));
  const raw = run.inputs.map(rawBytes);
  const url = `${http}/v2/models/${model}/infer`;
  const json = JSON.stringify({
    inputs: inputs.map((input, i) => ({ ...input, data: Array.from<Scalar, number>(run.inputs[i], Number) })),
  });
  const { outputs } = (await (await fetch(url, { method: "POST", body: json })).json()) as {
    outputs: { data: number[] }[];
  };
  const close = (value: number, wanted: number): boolean => Math.abs(value - wanted) <= 3e-5 * (1 + Math.abs(wanted));
  if (!run.outputs.every((data, i) => data.every((wanted, at) => close(outputs[i].data[at], Number(wanted)))))
    throw new Error("the server's answer is wrong");

  const head = Buffer.from(
    JSON.stringify({
      inputs: inputs.map((input, i) => ({ ...input, parameters: { binary_data_size: raw[i].length } })),
      parameters: { binary_data_output: true },
    }),
  );
  const tensors = inputs.map(({ name, datatype, shape }) => ({ name, datatype, shape }));
  return [
    { name: "REST, JSON", url, body: json, flags: ["--h1"] },
    {
      name: "REST, binary",
      url,
      body: Buffer.concat([head, ...raw]),
      flags: ["--h1", `--header=inference-header-content-length: ${head.length}`],
    },
    {
      name: "gRPC",
      url: `http://${grpc}/inference.GRPCInferenceService/ModelInfer`,
      body: frame(INFER_REQUEST.encode({ model, inputs: tensors, raw })),
      flags: ["--header=content-type: application/grpc", "--header=te: trailers"],
    },
  ];
}

/** h2load takes a gRPC error for a success, so the server is asked. */
async function countAnswers({ http }: ModelServer): Promise<{ good: number; bad: number }> {
  const metrics = await (await fetch(`${http}/metrics`)).text();
  const tally = { good: 0, bad: 0 };
  for (const [, status, requests] of metrics.matchAll(/^pretick_requests_total.*status="(\d+)".* (\d+)$/gm))
    tally[status === "200" ? "good" : "bad"] += Number(requests);
  return tally;
}

async function measure({ url, body, flags }: Load, connections: number, server: ModelServer): Promise<string[]> {
  const [data, log] = [join(scratch, "body"), join(scratch, "log")];
  writeFileSync(data, body);
  writeFileSync(log, "");
  const before = await countAnswers(server);
  const timing = ["--warm-up-time=1", `--duration=${seconds}`, `--clients=${connections}`];
  await promisify(execFile)("h2load", [...flags, ...timing, `--data=${data}`, `--log-file=${log}`, url]);
  const after = await countAnswers(server);
  const micros = Array.from(readFileSync(log, "utf8").matchAll(/\t200\t(\d+)$/gm), ([, time]) => Number(time));
  if (micros.length === 0 || micros.length > after.good - before.good) throw new Error(`requests to ${url} failed`);
  const { p50, p99 } = summarize(Float64Array.from(micros).sort());
  return [formatCount(micros.length / seconds), formatMicros(p50), formatMicros(p99), `${after.bad - before.bad}`];
}

try {
  for (const model of findModels(command.processedArgs[0])) {
    const main = join(import.meta.dirname, "../src/cli/main.ts");
    const child = spawn(process.execPath, [...process.execArgv, main, "serve", model.path, "--port", "0", "--json"], {
      stdio: ["ignore", "pipe", "inherit"],
      env: { ...process.env, PRETICK_TOKEN: "" },
    });
    const exited = once(child, "exit");
    try {
      const [line] = await Promise.race([once(createInterface(child.stdout), "line"), exited.then(() => [])]);
      if (!line) throw new Error(`${model.name} could not be served`);
      const server: ModelServer = JSON.parse(line);
      const rows = [[model.name, "clients", "requests a second", "p50", "p99", "refused"]];
      for (const load of await loadsFor(model, server))
        for (const connections of clients)
          rows.push([load.name, `${connections}`, ...(await measure(load, connections, server))]);
      console.log(`${table(rows, "lrrrrr")}\n`);
    } finally {
      child.kill();
      await exited;
    }
  }
} finally {
  rmSync(scratch, { recursive: true });
}
