import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { mkdirSync, readFileSync, renameSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { onTestFinished, vi } from "vitest";
import { range } from "../../src/base/lists.ts";
import type { NodeSignal, NodeStatus } from "../../src/edge/index.ts";
import { compile } from "../../src/index.ts";
import { decodeBundle, encodeBundle } from "../../src/runtime/bundle.ts";
import { type ModelSpec, node, writeModel } from "../support/onnx-writer.ts";
import { ROOT, scratchFolder } from "../support/scratch.ts";

export const FEATURES = ["imbalance(1)", "bidSize(1)"];
/** The same features, with the imbalance from a plugin that `Desk.setSign` writes. */
export const TILT = { plugins: ["tilt.js"], features: ["tilt", "bidSize(1)"] };
export const TOKEN = "a-token-for-these-tests";

export const eventually = <T>(check: () => T | Promise<T>): Promise<T> =>
  vi.waitFor(check, { timeout: 90_000, interval: 25 });

/** Its score is `weight` times the imbalance. */
export const linear = (weight: number): ModelSpec => ({
  inputs: { x: [1, 2] },
  initializers: { w: { dims: [2, 1], data: [weight, 0] } },
  nodes: [node("y", "MatMul", "x w")],
  outputs: ["y"],
});

export const accumulating = (weight: number): ModelSpec => ({
  ...linear(weight),
  inputs: { x: [1, 2], sum: [1, 1] },
  nodes: [node("term", "MatMul", "x w"), node("y", "Add", "term sum")],
});

/** The same as `linear`, until a size is above 100: then NaN. */
export const brittle = (weight: number): ModelSpec => ({
  inputs: { x: [1, 2] },
  initializers: {
    w: { dims: [2, 1], data: [weight, 0] },
    limit: { dims: [1], data: [100] },
    tiny: { dims: [2, 1], data: [1e-9, 1e-9] },
  },
  nodes: [
    node("a", "MatMul", "x w"),
    node("room", "Sub", "limit x"),
    node("root", "Sqrt", "room"),
    node("b", "MatMul", "root tiny"),
    node("y", "Add", "a b"),
  ],
  outputs: ["y"],
});

/** Its score is 1 for a size under 199. From 400 on, its index is out of range. */
export const lookUp: ModelSpec = {
  inputs: { x: [1, 2] },
  initializers: { w: { dims: [2, 1], data: [0, 1 / 199] }, table: { dims: [2], data: [1, 2] } },
  nodes: [
    node("place", "MatMul", "x w"),
    node("index", "Cast", "place", { to: 7 }),
    node("y", "Gather", "table index"),
  ],
  outputs: ["y"],
};

export const windowed = (rows: number): ModelSpec => ({
  inputs: { x: [1, rows, 2] },
  initializers: { w: { dims: [1, rows, 2], data: range(2 * rows).map((i) => Math.sin(i + rows)) } },
  nodes: [node("terms", "Mul", "x w"), node("y", "ReduceSum", "terms")],
  outputs: ["y"],
});

/** A bundle that is in order, except that running it kills the process. */
export async function crashingBundle(): Promise<Uint8Array> {
  const [bundle, library] = ["m.ptk", "m.so"].map((name) => join(scratchFolder(), name));
  await (await compile(writeModel(linear(1)))).save(bundle);
  execFileSync("cc", ["-shared", "-fPIC", "-xc", "-", "-o", library], {
    input: "int pretick_run(void) { __builtin_trap(); }",
  });
  return encodeBundle(
    decodeBundle(readFileSync(bundle)).map((artifact) => ({ ...artifact, code: readFileSync(library) })),
  );
}

/** A folder with a pipeline, its model, and a feed that the test steers. */
export class Desk {
  readonly folder = scratchFolder();
  readonly pipeline = join(this.folder, "pipeline.json");
  readonly feed = join(this.folder, "feed.js");
  readonly dir = join(this.folder, "node");
  #file = { name: "alpha", features: FEATURES, labels: ["2ms"], model: undefined as { file: string } | undefined };

  constructor(model: ModelSpec | Uint8Array | undefined, { seed = 1, ...settings }: Record<string, unknown> = {}) {
    const [world, steering] = [join(import.meta.dirname, "world.js"), join(this.folder, "feed.json")].map((path) =>
      JSON.stringify(path),
    );
    writeFileSync(join(this.folder, "package.json"), '{ "type": "module" }');
    writeFileSync(this.feed, `import { worldFeed } from ${world}; export default worldFeed(${steering}, ${seed});`);
    mkdirSync(this.dir);
    this.steer({});
    this.setModel(model, settings);
  }

  setModel(model: ModelSpec | Uint8Array | undefined, settings: object = {}): this {
    const file = model instanceof Uint8Array ? "model.bin" : "model.onnx";
    if (model) writeFileSync(join(this.folder, file), model instanceof Uint8Array ? model : writeModel(model));
    return this.setFeatures({ model: model && { file, threshold: 0.3, ...settings } });
  }

  /** Changes keys of the pipeline's file. Its model is taken to be trained on its features. */
  setFeatures(keys: object): this {
    this.#file = { ...this.#file, ...keys };
    const { model, features } = this.#file;
    if (model) writeFileSync(join(this.folder, `${model.file}.features.json`), JSON.stringify(features));
    writeFileSync(this.pipeline, JSON.stringify(this.#file));
    return this;
  }

  /** Writes the plugin of `TILT`, whose sign comes through two imports, from ES modules into CommonJS. */
  setSign(sign: number): this {
    const update = "row[at] = (sign * (bidSizes[0] - askSizes[0])) / (bidSizes[0] + askSizes[0])";
    const files = {
      "tilt.js": `import sign from "./settings.cjs";
        export const tilt = () => ({ depth: 1, memory: 0, update({ bidSizes, askSizes }, row, at) { ${update}; } });`,
      "settings.cjs": 'module.exports = require("./sign.cjs");',
      "sign.cjs": `module.exports = ${sign};`,
    };
    for (const [name, text] of Object.entries(files)) writeFileSync(join(this.folder, name), text);
    return this;
  }

  /** Runs a node for so many ticks, and gives the last. */
  async play(ticks = 20, flags: readonly string[] = []): Promise<NodeSignal> {
    this.steer({ until: ticks, end: true });
    const { signals, closed } = await this.serve(flags);
    await closed;
    return signals[ticks - 1];
  }

  steer(conditions: object): void {
    writeFileSync(join(this.folder, "feed.next"), JSON.stringify(conditions));
    renameSync(join(this.folder, "feed.next"), join(this.folder, "feed.json"));
  }

  get record() {
    const lines = readFileSync(join(this.dir, "record.jsonl"), "utf8").trim().split("\n");
    return lines.map((line) => JSON.parse(line));
  }

  /** Runs `pretick serve` until the test ends. With `fullDisk`, no file of the process can grow past 64 KiB. */
  async serve(flags: readonly string[] = [], { fullDisk = false, token = TOKEN, env = {}, feed = [this.feed] } = {}) {
    const args = [
      "serve",
      this.pipeline,
      ...(feed.length > 0 ? ["--feed", ...feed] : []),
      "--dir",
      this.dir,
      "--all-ticks",
      "--port",
      "0",
      ...flags,
    ];
    const { child, closed, log } = startCommand(
      args,
      { ...env, PRETICK_TOKEN: token },
      fullDisk ? "ulimit -f 128" : ":",
    );
    const signals: NodeSignal[] = [];
    createInterface(child.stdout).on("line", (line) => line.endsWith("}") && signals.push(JSON.parse(line)));
    const started = () => log.find(({ msg }) => msg === "started") ?? (child.exitCode === null ? undefined : null);
    if (!(await vi.waitUntil(() => started() !== undefined, { timeout: 90_000 }).then(started)))
      throw new Error(JSON.stringify(log));
    const { http, key } = started() as Record<string, string>;
    const request = (path: string, body?: object) =>
      fetch(http + path, {
        headers: { authorization: `Bearer ${token}`, ...(body && { "content-type": "application/json" }) },
        ...(body && { method: "POST", body: JSON.stringify(body) }),
      });
    return {
      signals,
      log,
      key,
      request,
      closed,
      reload: async (moment = {}) =>
        (await (await request("/pipelines/alpha/reload", moment)).json()) as Record<string, string>,
      status: async () => ((await (await request("/status")).json()) as NodeStatus).pipelines[0],
      async kill(signal: NodeJS.Signals = "SIGKILL") {
        child.kill(signal);
        if (signal !== "SIGHUP") await closed;
      },
    };
  }
}

export type Served = Awaited<ReturnType<Desk["serve"]>>;

/** Runs a built command, after a line of shell, until the test ends. */
export function startCommand(args: readonly string[], env = {}, before = ":", runtime = process.execPath) {
  const command = [runtime, join(ROOT, "build/cli/main.js"), ...args];
  const child = spawn("sh", ["-c", `${before}; exec "$@"`, "sh", ...command], { env: { ...process.env, ...env } });
  const closed = once(child, "close");
  const log: Record<string, string>[] = [];
  createInterface(child.stderr).on("line", (line) => log.push(line.startsWith("{") ? JSON.parse(line) : { msg: line }));
  onTestFinished(async () => {
    child.kill("SIGTERM");
    await closed;
  });
  return { child, closed, log };
}

export const isUnbroken = (signals: readonly NodeSignal[]): boolean =>
  signals.every(({ sequence }, i) => sequence === i);
