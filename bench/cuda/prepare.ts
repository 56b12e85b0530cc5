// Makes a folder that checks and times the GPU's code on a machine with only CUDA and PyTorch: see bench/README.md.
import { execFileSync } from "node:child_process";
import { cpSync, mkdirSync, mkdtempSync, readdirSync, readFileSync, rmSync, statSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { basename, join } from "node:path";
import { gzipSync } from "node:zlib";
import { Command } from "commander";
import { total } from "../../src/base/lists.ts";
import { buildFile } from "../../src/compiler/build.ts";
import { openModelFile } from "../../src/compiler/source.ts";
import { quantize } from "../../src/index.ts";
import { saveBundle } from "../../src/runtime/files.ts";
import { findModels, randomSamples, streamOptions } from "../models.ts";

const MODELS = ["tft_128", "tft_512", "lstm_m", "lstm_l", "encoder_512"];
const MOST_BYTES = 50e6;
const BENCH = join(import.meta.dirname, "..");
const SCRIPTS = ["cuda/networks", "cuda/peer", "cuda/run", "zoo/architectures", "zoo/cases", "zoo/timing"];

const command = new Command()
  .argument("<folder>")
  .argument("[models...]", `window models of the zoo; default: ${MODELS.join(", ")}`)
  .option("--resident <model>", "also build this one with a resident kernel, in float32 and float16", "lstm_l")
  .parse();
const [folder, ...named] = command.args;
const names = named.length > 0 ? named : MODELS;
process.env.PRETICK_CUDA_ARCHITECTURES ??= "sm_90";

const scratch = mkdtempSync(join(tmpdir(), "pretick-bench-"));
async function keep(name: string, save: (path: string) => Promise<unknown>): Promise<void> {
  console.error(`compiling ${name}`);
  await save(join(scratch, "bundle"));
  writeFileSync(join(folder, `${name}.ptk.gz`), gzipSync(readFileSync(join(scratch, "bundle"))));
}

try {
  mkdirSync(folder, { recursive: true });
  execFileSync(process.env.PRETICK_PYTHON ?? "python3", [join(BENCH, "cuda/networks.py"), scratch, ...names], {
    env: { ...process.env, PYTHONPATH: join(BENCH, "zoo"), PYTHONWARNINGS: "ignore" },
    stdio: "inherit",
  });
  for (const model of findModels(names.map((name) => join(scratch, name)))) {
    const options = streamOptions(model);
    const build = (resident: boolean) => async (path: string) =>
      saveBundle(
        path,
        (await buildFile(openModelFile(model.path), { ...options, predict: true, resident }, ["cuda"])).artifacts,
      );
    await keep(model.name, build(false));
    if (model.name !== command.opts().resident) continue;
    await keep(`${model.name}.resident`, build(true));
    const halved = await quantize(model.path, {
      ...options,
      resident: true,
      precision: "float16",
      data: async (exact) => {
        const { takes } = exact.createStream();
        const rows = 2 * (exact.explain().stream?.windowRows ?? 0) + 40;
        return { data: randomSamples(takes.tick, rows), set: randomSamples(takes.early, 1)[0] };
      },
    });
    await keep(`${model.name}.resident.float16`, (path) => halved.save(path, ["cuda"]));
  }
} finally {
  rmSync(scratch, { recursive: true });
}

for (const script of SCRIPTS) cpSync(join(BENCH, `${script}.py`), join(folder, `${basename(script)}.py`));
cpSync(join(BENCH, "../python/pretick"), join(folder, "pretick"), {
  recursive: true,
  filter: (path) => !path.endsWith("__pycache__"),
});
const files = readdirSync(folder, { recursive: true, encoding: "utf8" });
const bytes = total(files.map((file) => statSync(join(folder, file)).size));
console.log(`${folder} has ${(bytes / 1e6).toFixed(1)} MB. Where there is a GPU: python ${join(folder, "run.py")}`);
if (bytes > MOST_BYTES) throw new Error(`that is over ${MOST_BYTES / 1e6} MB`);
