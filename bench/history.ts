// Builds a bundle of each model, for history.py to time.
import { spawnSync } from "node:child_process";
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { parseArgs } from "node:util";
import { compile } from "../src/index.ts";
import { findModels, hasModel, streamOptions } from "./models.ts";

const MODELS = [
  ...["cnn_tiny", "mamba2", "lstm_s", "lstm_m", "deeplob", "tft_64", "tft_128", "encoder", "encoder_512"],
  ...["cnn_dilated"].filter(hasModel),
  ...["dqn", "ppo", "mlp_295k"],
];

const { values, positionals } = parseArgs({
  allowPositionals: true,
  options: { seconds: { type: "string" }, "peer-times": { type: "string" } },
});
const folder = mkdtempSync(join(tmpdir(), "pretick-bench-"));
try {
  const bundles: string[] = [];
  for (const model of findModels(positionals.length > 0 ? positionals : MODELS)) {
    const bundle = join(folder, `${model.name}.ptk`);
    console.error(`compiling ${model.name}`);
    await (await compile(model.path, { ...streamOptions(model), predict: true })).save(bundle);
    bundles.push(bundle);
  }
  const flags = Object.entries(values).map(([name, value]) => `--${name}=${value}`);
  const script = join(import.meta.dirname, "history.py");
  const { status, error } = spawnSync(process.env.PRETICK_PYTHON ?? "python3", [script, ...flags, ...bundles], {
    env: { ...process.env, PYTHONPATH: ["../python", "zoo"].map((path) => join(import.meta.dirname, path)).join(":") },
    stdio: "inherit",
  });
  if (error) throw error;
  process.exitCode = status ?? 1;
} finally {
  rmSync(folder, { recursive: true });
}
