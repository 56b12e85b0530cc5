// Prints the figures of docs/fpga.md: npx tsx bench/fpga.ts [--synthesize] mlp:1 dqn:16 ..., each a model and a reuse.
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { parseArgs } from "node:util";
import { buildVerilog } from "../src/index.ts";
import { mlp, normalData } from "../test/fpga/models.ts";

const { values, positionals } = parseArgs({ allowPositionals: true, options: { synthesize: { type: "boolean" } } });
const zoo = (file: string): URL => new URL(`../../shared/zoo/models/${file}`, import.meta.url);

const MODELS: Record<string, () => Parameters<typeof buildVerilog>> = {
  small: () => [mlp([16, 16, 3])],
  mlp: () => [mlp([16, 64, 32, 32, 5])],
  other: () => [mlp([40, 96, 24, 7], "Sigmoid")],
  dqn: () => [zoo("dqn/model.onnx")],
  ppo: () => [zoo("ppo/model.onnx"), { outputs: ["policy"] }],
  gbt: () => [zoo("gbt/model.txt")],
  gbt10: () => [zoo("gbt/model.txt"), { iterations: 10 }],
};

for (const job of positionals) {
  const [model, reuse = 1] = job.split(":");
  const [source, options] = MODELS[model]();
  const design = await buildVerilog(source, { ...options, data: normalData(1000), reuse: Number(reuse) });
  const folder = mkdtempSync(join(tmpdir(), "pretick-fpga-"));
  const saved = await design.save(folder);
  const measured = await (values.synthesize ? saved.synthesize() : saved.simulate());
  const { multipliers, memoryBits, error, flips } = design.report;
  console.log(JSON.stringify({ job, multipliers, memoryBits, error, flips, ...measured }));
  rmSync(folder, { recursive: true });
}
