// Writes 0.1.0.zip with that release's own code: npx tsx test/released/make-fixtures.ts CHECKOUT
// CHECKOUT is commit 37dabf9 after `npm ci`. It needs x86-64 Linux, nats-server, and NumPy in python3 or $PRETICK_PYTHON.
// The fleet's keys are made here, and guard nothing.
import { execFile, spawn } from "node:child_process";
import { once } from "node:events";
import { cpSync, mkdirSync, mkdtempSync, readdirSync, readFileSync, rmSync, statSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join, resolve } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { promisify } from "node:util";
import { zipSync } from "fflate";
import { startLocalBroker } from "../../src/fleet/local-broker.ts";
import { node, writeModel } from "../support/onnx-writer.ts";
import {
  BUNDLES,
  bundleAnswers,
  FEATURES,
  keysOf,
  marketAnswers,
  newStream,
  PLAY,
  STREAMS,
  streamAnswers,
  TRAININGS,
  trainingCommand,
} from "./answers.ts";
import { namesOf } from "./names.ts";

const checkout = resolve(process.argv[2]);
const [root, scratch] = [0, 1].map(() => mkdtempSync(join(tmpdir(), "pretick-released-")));
const main = join(checkout, "dist/cli/main.js");
const open = (path: string) => import(join(checkout, "dist", path));
const read = (path: string): string => readFileSync(join(root, path), "utf8");
process.env.PRETICK_CACHE = join(scratch, "cache");

function write(path: string, content: string | Uint8Array | object): void {
  mkdirSync(dirname(join(root, path)), { recursive: true });
  writeFileSync(
    join(root, path),
    typeof content === "string" || content instanceof Uint8Array ? content : JSON.stringify(content),
  );
}

async function pretick(folder: string, command: string | string[]): Promise<string> {
  const args = typeof command === "string" ? command.split(" ") : command;
  console.error("pretick", ...args);
  return (await promisify(execFile)(process.execPath, [main, ...args], { cwd: join(root, folder), maxBuffer: 2 ** 28 }))
    .stdout;
}

/** The generated feed, a day after `--synthetic` begins, so that a context from that lies in its past. */
async function recording(seconds: number): Promise<string> {
  const lines: string[] = [...(await open("market/feeds/synthetic.js")).syntheticLines(seconds, 2)];
  return lines.map((line) => line.replace(/^\d+/, (time) => String(BigInt(time) + 86_400_000_000_000n))).join("");
}

async function manual(): Promise<void> {
  for (const name of ["README.md", "docs", "examples"])
    cpSync(join(checkout, name), join(root, "manual", name), { recursive: true });
  const pages = [
    "README.md",
    ...readdirSync(join(checkout, "docs")).flatMap((name) => (name.endsWith(".md") ? `docs/${name}` : [])),
  ];
  const words = new Set(
    pages
      .flatMap((page) => read(`manual/${page}`).match(/```.*?```|`[^`\n]+`/gs) ?? [])
      .flatMap((code) => code.match(/[\w-]+/g) ?? []),
  );
  const names = await namesOf(checkout, join(checkout, "dist"), scratch, process.env.PRETICK_PYTHON ?? "python3");
  // The manual gives the C names by their pattern, and leaves some flags to --help.
  write(
    "names.json",
    names.filter((name) => /^(C|pretick [a-z]+) /.test(name) || words.has(name.split(" ").at(-1) ?? "")),
  );
}

async function models(): Promise<void> {
  const [library, folder] = [await open("index.js"), join(root, "models")];
  for (const name of ["signal.onnx", "lightgbm.txt", "history.csv"])
    write(`models/${name}`, readFileSync(join(checkout, "examples", name)));
  write(
    "models/state.onnx",
    writeModel({
      inputs: { x: [1, 2], sum: [1, 2], gain: [1, 2] },
      nodes: [node("term", "Mul", "x gain"), node("y", "Add", "term sum")],
      outputs: ["y"],
    }),
  );
  for (const name of keysOf(BUNDLES)) {
    await pretick("models", `${BUNDLES[name]} -o ${name}`);
    write(`models/${name}.answers.json`, await bundleAnswers(library, folder, name));
  }
  for (const name of keysOf(STREAMS)) {
    const stream = newStream(await library.load(join(folder, name), { instructionSet: "avx2" }));
    streamAnswers(stream, 0, 20);
    write(`models/${name}.snapshot`, stream.snapshot());
    write(`models/${name}.resumed.json`, streamAnswers(stream, 20, 5));
  }
}

async function market(): Promise<void> {
  write("market/recording.txt", await recording(13));
  write("market/states.json", { features: ["imbalance(1)", "return(10ms)"], labels: ["50ms"] });
  await pretick("market", "replay states.json --synthetic 1 --context-out context.json --latency 0");
  write("market/features.json", { features: FEATURES });

  const example = JSON.parse(read("manual/examples/binance/pipeline.json"));
  await pretick("market", "build ../manual/examples/binance/model.onnx --target avx2 -o model.ptk");
  write("market/model.ptk.features.json", example.features);
  write("market/bundled.json", { features: example.features, model: { file: "model.ptk" } });
  write("market/answers.json", await marketAnswers(await open("market/index.js"), join(root, "market")));
}

async function training(): Promise<void> {
  write("training/features.json", { features: ["imbalance(1)", "ofi(50ms)"], labels: ["50ms"] });
  await pretick("training", "replay features.json ../market/recording.txt --features-out rows.csv --latency 0");
  write("training/rows.csv", `${read("training/rows.csv").split("\n").slice(0, 1200).join("\n")}\n`);
  write(
    "training/cumulative.onnx",
    writeModel({
      inputs: { x: ["rows", 2] },
      initializers: { w: { dims: [2, 1], data: [0.5, 0.2] }, axis: { dims: [], dtype: "int64", data: [0] } },
      nodes: [node("term", "MatMul", "x w"), node("y", "CumSum", "term axis")],
      outputs: ["y"],
    }),
  );
  for (const name of keysOf(TRAININGS)) {
    await pretick("training", [
      ...trainingCommand(name, 2),
      "--checkpoint",
      `${name}.checkpoint`,
      "-o",
      `${name}.onnx`,
    ]);
    write(
      `training/${name}.json`,
      await pretick("training", [...trainingCommand(name, 4), "-o", `${name}.unbroken.onnx`]),
    );
  }
}

/** Two nodes, a change of keys, three rollouts, and a federated round that spends an epsilon of 4.38. */
async function fleet(): Promise<void> {
  const { readParameters, writeParameters } = await open("train/index.js");
  const onnx = readFileSync(join(checkout, "examples/binance/model.onnx"));
  const { feed, ...example } = JSON.parse(read("manual/examples/binance/pipeline.json"));
  write("fleet/pipeline.json", { ...example, labels: ["50ms"] });
  write("fleet/model.onnx", onnx);
  write("fleet/recording.txt", read("market/recording.txt"));
  writeFileSync(join(scratch, "long.txt"), await recording(30));
  await pretick("fleet", "fleet init prod");

  const broker = await startLocalBroker(join(root, "fleet/broker"));
  const operate = (command: string) => pretick("fleet", `fleet ${command} --broker ${broker.url}`);
  const nodes = Object.entries({ tokyo: 5, osaka: 100 }).map(([name, epsilon], i) => {
    const command = `serve pipeline.json --name ${name} --dir ${name} --trust pretick-fleet/keyring.json --synthetic ${i + 1} --speed 10 --no-signals --federate --epsilon ${epsilon} --broker ${broker.url}`;
    return spawn(process.execPath, [main, ...command.split(" ")], { cwd: join(root, "fleet"), stdio: "ignore" });
  });
  const statusOf = async () => JSON.parse(await operate("status --json"));
  const gates = "--p99 1s --quality none --max-disagreement 100% --steps none";
  const releases: object[] = [];
  async function rollOut(scale: number, flags = ""): Promise<void> {
    write(
      "fleet/model.onnx",
      writeParameters(
        onnx,
        readParameters(onnx).map((value: number) => value * scale),
      ),
    );
    const printed = await operate(`rollout pipeline.json --target avx2 --json --note x${scale} ${gates}${flags}`);
    const { id } = JSON.parse(printed).release;
    while (JSON.parse(read("fleet/tokyo/pipelines/binance-mlp/state.json")).good[0].id !== id) await sleep(100);
    // A copy of a node's folder starts on that release.
    cpSync(join(root, "fleet/tokyo/pipelines"), join(scratch, id, "pipelines"), { recursive: true });
    const lines = (await pretick("fleet", [...PLAY, "--dir", join(scratch, id)])).trim().split("\n");
    const signals = lines.slice(-50).map((line) => JSON.parse(line));
    if (signals.some(({ release }) => !id.startsWith(release))) throw new Error(`the copy did not run ${id}`);
    releases.push({ id, ticks: lines.length, scores: signals.map(({ score }) => score) });
  }
  try {
    while ((await statusOf()).nodes.length < nodes.length) await sleep(500);
    await operate("enroll tokyo osaka");
    await operate("keys --add ci --roles release,control");
    await rollOut(1);
    // No model is this fast, so the round's result fails in the shadow, and the command exits 1.
    await operate("round binance-mlp --clip 0.01 --noise 2 --rows 1000 --p99 1ns").catch((error) => {
      if (error.code !== 1) throw error;
    });
    await rollOut(1.1, " --key pretick-fleet/ci.key");
    await rollOut(1.2, ` --data ${join(scratch, "long.txt")} --drift-window 25`);
    await sleep(2000);
    write("fleet/status.json", await statusOf());
    write("fleet/releases.json", releases);
  } finally {
    await Promise.all(nodes.map((child) => child.kill() && once(child, "close")));
    await broker.stop();
  }
  // Only a stored release can then give the stored scores.
  write("fleet/model.onnx", onnx);
  rmSync(join(root, "fleet/recording.txt"));
}

for (const part of [manual, models, market, training, fleet]) await part();

const paths = readdirSync(root, { recursive: true, encoding: "utf8" }).filter((path) =>
  statSync(join(root, path)).isFile(),
);
const files = paths.sort().map((path) => [path, readFileSync(join(root, path))] as const);
for (const [path, bytes] of files)
  if ([checkout, root, scratch].some((folder) => bytes.includes(folder)))
    throw new Error(`${path} holds a path of this machine`);
writeFileSync(new URL("0.1.0.zip", import.meta.url), zipSync(Object.fromEntries(files), { level: 9 }));
for (const folder of [root, scratch]) rmSync(folder, { recursive: true });
