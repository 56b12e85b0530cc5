// Checks and times models of one operator beside ONNX Runtime, both on one thread, and prints the worst ratios first.
import { mkdtemp, rm, writeFile } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { Command } from "commander";
import { nonNegative } from "../src/cli/arguments.ts";
import { compile, type Model } from "../src/index.ts";
import { Agreement } from "../src/measure/agreement.ts";
import { openOnnxRuntime } from "../src/measure/onnxruntime.ts";
import { measure, refresher, subjectOf } from "../src/timing/latency.ts";
import { writeModel } from "../test/support/onnx-writer.ts";
import { OPERATOR_CASES, type OperatorCase } from "./operator-cases.ts";
import { installPeers, timeOnnxRuntime } from "./peers.ts";
import { type Column, markdownTable, micros, ratio } from "./table.ts";

interface Row {
  readonly name: string;
  readonly pretick: number;
  readonly peer: number;
  readonly compileSeconds: number;
}

/** As a share of an output's largest value. ONNX Runtime's own long transforms, in float32, need this much. */
const TOLERANCE = 1e-3;

const speedup = ({ peer, pretick }: Row): number => peer / pretick;

const COLUMNS: Column<Row>[] = [
  micros("Pretick", ({ pretick }) => pretick),
  micros("ONNX Runtime", ({ peer }) => peer),
  ratio("vs ONNX Runtime", speedup),
  { heading: "compile", value: ({ compileSeconds }) => compileSeconds, format: (seconds) => `${seconds.toFixed(2)} s` },
];

async function checkAnswers(model: Model, path: string): Promise<void> {
  const reference = await openOnnxRuntime(path, model.inputs);
  for (const input of reference.inputs) refresher(input)();
  const expected = await reference.run();
  await reference.release();
  const session = model.createSession();
  session.run(Object.fromEntries(reference.inputs.map(({ name, data }) => [name, data])));
  for (const { name, dtype } of model.outputs) {
    const { data } = expected[name];
    const largest = data instanceof Float32Array ? data.reduce((most, y) => Math.max(most, Math.abs(y)), 0) : 0;
    const agreement = new Agreement({ atol: TOLERANCE * largest, rtol: 0 });
    const { failures, values, largestError } = agreement.add(session.outputs[name], data);
    if (failures > 0) throw new Error(`${failures} of ${values} ${dtype} values are wrong, by up to ${largestError}`);
  }
}

interface SizedCase {
  readonly name: string;
  readonly operator: OperatorCase;
  readonly n: number;
}

async function race({ name, operator, n }: SizedCase, peers: string, seconds: number): Promise<Row> {
  const cache = await mkdtemp(join(tmpdir(), "pretick-bench-"));
  try {
    const [path, referencePath] = ["model.onnx", "reference.onnx"].map((file) => join(cache, file));
    await writeFile(path, writeModel(operator.model(n)));
    await writeFile(referencePath, writeModel((operator.reference ?? operator.model)(n)));
    const started = performance.now();
    const model = await compile(path, { cache });
    const compileSeconds = (performance.now() - started) / 1000;
    await checkAnswers(model, referencePath);
    const { p50 } = await measure(subjectOf(model), { seconds });
    model.dispose();
    return { name, pretick: p50, peer: timeOnnxRuntime(peers, path, seconds), compileSeconds };
  } finally {
    await rm(cache, { recursive: true });
  }
}

const command = new Command("npm run bench:operators --")
  .argument("[names...]", "such as DFT, DFT/real or DFT/real/512; default: all")
  .option("--seconds <number>", "how long each measurement lasts", nonNegative, 0.05)
  .parse();
const { seconds } = command.opts<{ seconds: number }>();

const cases = Object.entries(OPERATOR_CASES).flatMap(([title, operator]) =>
  operator.sizes.map((n): SizedCase => ({ name: `${title}/${n}`, operator, n })),
);
const matches = (name: string, choice: string): boolean => `${name}/`.startsWith(`${choice}/`);
const unknown = command.args.find((choice) => !cases.some(({ name }) => matches(name, choice)));
if (unknown) command.error(`there is no case "${unknown}"; the cases are ${Object.keys(OPERATOR_CASES).join(", ")}`);

const peers = installPeers();
const rows: Row[] = [];
for (const sized of cases) {
  const { name } = sized;
  if (command.args.length > 0 && !command.args.some((choice) => matches(name, choice))) continue;
  try {
    const row = await race(sized, peers, seconds);
    rows.push(row);
    console.error(`${name}: ${row.pretick.toFixed(2)} µs, against ${row.peer.toFixed(2)} µs`);
  } catch (error) {
    console.error(`${name}: FAILED.`, (error as Error).message);
    process.exitCode = 1;
  }
}
rows.sort((a, b) => speedup(a) - speedup(b));
if (rows.length > 0) console.log(markdownTable(rows, COLUMNS, {}));
