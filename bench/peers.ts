import { execFileSync } from "node:child_process";
import { existsSync } from "node:fs";
import { join } from "node:path";

export interface PeerTime {
  readonly peer: "onnxruntime" | "openvino" | "onnxruntime-node" | "onnxruntime-web" | "lleaves" | "tl2cgen";
  readonly threads?: number;
  readonly p50: number;
  readonly p99: number;
}

/** The path of the program that times the native peers: $PRETICK_PEERS, or one built here on first use. */
export function installPeers(): string {
  if (process.env.PRETICK_PEERS) return process.env.PRETICK_PEERS;
  const folder = join(import.meta.dirname, "peers/build");
  const program = join(folder, "peers");
  if (!existsSync(program)) {
    console.error(`installing ONNX Runtime and OpenVINO in ${folder}, with micromamba and g++; --no-peers skips this`);
    execFileSync(join(import.meta.dirname, "peers/install"), [folder], { stdio: ["ignore", 2, 2] });
  }
  return program;
}

function timesFrom(program: string, args: readonly string[]): PeerTime[] {
  const lines = execFileSync(program, args, { encoding: "utf8" }).split("\n");
  return lines.filter((line) => line.startsWith("{")).map((line) => JSON.parse(line));
}

/** One time per peer and thread count. A peer that refuses the model is left out. */
export function timeNativePeers(program: string, model: string, seconds: number): PeerTime[] {
  return timesFrom(program, [model, String(seconds)]);
}

/** The warm median of ONNX Runtime on one thread, without waiting for the other peers. */
export function timeOnnxRuntime(program: string, model: string, seconds: number): number {
  return timesFrom(program, [model, String(seconds), "--baseline"])[0].p50;
}

/** The warm median of the fastest native peer on up to `threads`. Infinite if all refuse the model. */
export const bestMedian = (times: readonly PeerTime[], threads = Infinity): number =>
  Math.min(...times.filter((time) => (time.threads ?? 1) <= threads).map(({ p50 }) => p50));

/** Times lleaves and tl2cgen, if $PRETICK_TREE_PEERS names a Python that has them. */
export function timeTreePeers(booster: string): PeerTime[] {
  const python = process.env.PRETICK_TREE_PEERS;
  const [script, folder] = ["peers/trees.py", "peers/build"].map((path) => join(import.meta.dirname, path));
  return python ? timesFrom(python, [script, booster, folder]) : [];
}
