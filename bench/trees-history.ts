// Times tree ensembles on many rows, on one thread, beside LightGBM's predict and lleaves.
import { execFileSync } from "node:child_process";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { Command } from "commander";
import { defined } from "../src/base/errors.ts";
import { nonNegative } from "../src/cli/arguments.ts";
import { type CompileOptions, compile } from "../src/index.ts";
import { findModels } from "./models.ts";
import { INSTRUCTION_SET } from "./options.ts";
import { type Column, markdownTable, micros, ratio } from "./table.ts";

/** The peers' script trains these from a seed. */
const SHAPES = ["leafwise", "classes"];

const command = new Command("npm run bench:trees --")
  .argument("[models...]", `names in the zoo, folders, ${SHAPES.join(" or ")}`, ["gbt", ...SHAPES])
  .option("--seconds <number>", "how long each measurement lasts", nonNegative, 1)
  .addOption(INSTRUCTION_SET)
  .parse();
const { seconds, ...options } = command.opts<{ seconds: number } & Pick<CompileOptions, "instructionSet">>();
const python =
  process.env.PRETICK_TREE_PEERS ?? command.error("set PRETICK_TREE_PEERS to a Python that has lleaves and lightgbm");

/** Microseconds for each row. */
type Result = Record<"float64" | "float32" | "lightgbm" | "lleaves", number> & { readonly name: string };

const readFloats = (path: string): Float64Array => new Float64Array(Uint8Array.from(readFileSync(path)).buffer);

/** The fastest pass over all the rows, whose answers must be LightGBM's. */
async function timeRows(folder: string, features: "float32" | "float64"): Promise<number> {
  const given = readFloats(join(folder, "rows"));
  const x = features === "float32" ? Float32Array.from(given) : given;
  const expected = readFloats(join(folder, "answers"));
  const model = await compile(join(folder, "model.txt"), { ...options, features });
  // The first call also compiles the code for many rows.
  const { y } = await model.predict<Float64Array>({ x }, { threads: 1 });
  let best = Infinity;
  const end = performance.now() + 1000 * seconds;
  do {
    const start = performance.now();
    await model.predict({ x }, { threads: 1 });
    best = Math.min(best, performance.now() - start);
  } while (performance.now() < end);
  model.dispose();
  const wrong = expected.findIndex((value, i) => !(Math.abs(y[i] - value) <= 1e-12 * (1 + Math.abs(value))));
  if (wrong >= 0) throw new Error(`${folder}: answer ${wrong} is ${y[wrong]}, and LightGBM's is ${expected[wrong]}`);
  return (1000 * best) / (x.length / model.inputs[0].dims[1]);
}

async function race(name: string, ...file: string[]): Promise<Result> {
  const folder = join(import.meta.dirname, "peers/build/history", name);
  const args = [join(import.meta.dirname, "peers/trees_history.py"), folder, String(seconds), name, ...file];
  const peers = JSON.parse(execFileSync(python, args, { encoding: "utf8" }));
  return { name, ...peers, float64: await timeRows(folder, "float64"), float32: await timeRows(folder, "float32") };
}

const results: Result[] = [];
for (const choice of command.processedArgs[0])
  if (SHAPES.includes(choice)) results.push(await race(choice));
  else
    for (const { name, booster } of findModels([choice])) results.push(await race(name, defined(booster, "model.txt")));

const columns: Column<Result>[] = [
  micros("float32", ({ float32 }) => float32),
  micros("float64", ({ float64 }) => float64),
  micros("LightGBM", ({ lightgbm }) => lightgbm),
  ratio("vs float64", ({ lightgbm, float64 }) => lightgbm / float64),
  micros("lleaves", ({ lleaves }) => lleaves),
  ratio("vs float64", ({ lleaves, float64 }) => lleaves / float64),
];
console.log(markdownTable(results, columns, options).replace("p50 in µs", "µs for each row, in the fastest pass"));
