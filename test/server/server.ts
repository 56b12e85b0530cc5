import { spawn } from "node:child_process";
import { once } from "node:events";
import { createInterface } from "node:readline";
import { onTestFinished } from "vitest";
import { type ModelSpec, node, writeModel } from "../support/onnx-writer.ts";
import { ROOT, scratchFile } from "../support/scratch.ts";

/** y = factor * x, for any batch. */
export const scaling = (factor: number): ModelSpec => ({
  inputs: { x: ["batch", 2] },
  initializers: { factor: { dims: [1], data: [factor] } },
  nodes: [node("y", "Mul", "x factor")],
  outputs: ["y"],
});

/** Served with `--state sum=next`, it adds up `factor` * x. */
export const summing = (factor: number): ModelSpec => ({
  ...scaling(factor),
  inputs: { x: [1, 2], sum: [1, 2] },
  nodes: [node("scaled", "Mul", "x factor"), node("next", "Add", "scaled sum")],
  outputs: ["next"],
});

const integers = (...data: number[]) => ({ dims: [data.length], dtype: "int64", data }) as const;

/** y[t] = x[t] - x[t - 5]. */
export const LAGGED: ModelSpec = {
  inputs: { x: ["time", 1] },
  initializers: { pads: integers(5, 0, 0, 0), start: integers(0), end: integers(-5) },
  nodes: [node("padded", "Pad", "x pads"), node("past", "Slice", "padded start end start"), node("y", "Sub", "x past")],
  outputs: ["y"],
};

export const modelFile = (spec: ModelSpec) => scratchFile("m.onnx", writeModel(spec));

export const floats = (name: string, shape: number[], data: unknown[]) => ({ name, datatype: "FP32", shape, data });

/** Runs `pretick serve` until the test ends. */
export async function serve(path: string, flags: string[] = [], token = "") {
  const args = ["build/cli/main.js", "serve", path, "--port", "0", "--json", ...flags];
  const child = spawn(process.execPath, args, { cwd: ROOT, env: { ...process.env, PRETICK_TOKEN: token } });
  const closed = once(child, "close");
  let log = "";
  child.stderr.on("data", (text) => {
    log += text;
  });
  const stop = async () => {
    child.kill("SIGTERM");
    return { code: (await closed)[0], log };
  };
  onTestFinished(async () => void (await stop()));
  const [line] = await Promise.race([once(createInterface(child.stdout), "line"), closed.then(() => [])]);
  if (!line) throw new Error(log);
  const addresses: { model: string; http: string; grpc: string } = JSON.parse(line);

  const post = async (route: string, body: unknown = {}, headers = {}) => {
    const response = await fetch(`${addresses.http}/v2/${route}`, {
      method: "POST",
      headers: { authorization: `Bearer ${token}`, ...headers },
      body: typeof body === "string" || body instanceof Uint8Array ? body : JSON.stringify(body),
    });
    return { status: response.status, ...JSON.parse(await response.text()) };
  };
  const infer = (body: unknown, headers = {}) => post(`models/${addresses.model}/infer`, body, headers);
  return { ...addresses, pid: child.pid, closed, post, infer, stop };
}
