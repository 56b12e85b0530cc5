// Times CatBoost's models on one row, beside CatBoost's own evaluator.
import { execFileSync } from "node:child_process";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { Command } from "commander";
import { range } from "../src/base/lists.ts";
import { nonNegative } from "../src/cli/arguments.ts";
import { type CompileOptions, compile } from "../src/index.ts";
import { Agreement } from "../src/measure/agreement.ts";
import { measure } from "../src/timing/latency.ts";
import { INSTRUCTION_SET } from "./options.ts";
import { type Column, markdownTable, micros, ratio } from "./table.ts";

const MODELS = ["100-6-20-0", "1000-6-50-0", "500-8-50-0", "1000-6-200-0", "100-6-20-4", "1000-6-50-4"];

const command = new Command("npm run bench:catboost --")
  .argument("[models...]", "each as TREES-DEPTH-NUMERIC-CATEGORICAL, with up to 4 categorical features", MODELS)
  .option("--seconds <number>", "how long each measurement lasts", nonNegative, 0.5)
  .addOption(INSTRUCTION_SET)
  .parse();
const { seconds, ...options } = command.opts<{ seconds: number } & Pick<CompileOptions, "instructionSet">>();
const names: string[] = command.processedArgs[0];
const python = process.env.PRETICK_TREES ?? command.error("set PRETICK_TREES to a Python that has catboost");
const folder = join(import.meta.dirname, "peers/build/catboost");

type Result = Record<"pretick" | "catboost", number> & { readonly name: string };

const bufferOf = (file: string): ArrayBuffer => Uint8Array.from(readFileSync(join(folder, file))).buffer;

/** The median, on rows whose answers must be CatBoost's. */
async function timeRows(name: string): Promise<number> {
  const model = await compile(join(folder, `${name}.cbm`), options);
  const session = model.createSession<Float32Array>();
  const { x } = session.inputs;
  const table = new Float32Array(bufferOf(`${name}.rows`));
  const rows = range(table.length / x.length).map((row) => table.subarray(row * x.length, (row + 1) * x.length));
  const answers = Float32Array.from(rows, (row) => session.run({ x: row }).y[0]);
  const expected = Float32Array.from(new Float64Array(bufferOf(`${name}.answers`)));
  const { failures, largestError } = new Agreement({ atol: 1e-6, rtol: 1e-6 }).add(answers, expected);
  if (failures > 0) throw new Error(`${name}: ${failures} answers are wrong, by up to ${largestError}`);
  let next = 0;
  const before = (): void => x.set(rows[next++ % rows.length]);
  const { p50 } = await measure({ inputs: [], before, run: () => void session.run() }, { seconds });
  model.dispose();
  return p50;
}

const args = [join(import.meta.dirname, "peers/catboost_row.py"), folder, String(seconds), ...names];
const peer: { version: string; medians: Record<string, number> } = JSON.parse(
  execFileSync(python, args, { encoding: "utf8" }),
);
const results: Result[] = [];
for (const name of names) results.push({ name, pretick: await timeRows(name), catboost: peer.medians[name] });

const columns: Column<Result>[] = [
  micros("Pretick", ({ pretick }) => pretick),
  micros(`CatBoost ${peer.version}`, ({ catboost }) => catboost),
  ratio("ratio", ({ catboost, pretick }) => catboost / pretick),
];
console.log(markdownTable(results, columns, options));
