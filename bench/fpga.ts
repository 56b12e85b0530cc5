// Prints the figures of docs/fpga.md: npm run bench:fpga -- [--synthesize | --route] mlp:1 dqn:16 ...
// Each job is a model and a reuse.
import { execFileSync } from "node:child_process";
import { mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { parseArgs } from "node:util";
import { buildVerilog } from "../src/index.ts";
import { busWidth } from "../src/passes/fixed-point/ports.ts";
import { mlp, normalData } from "../test/fpga/models.ts";

const { values, positionals } = parseArgs({
  allowPositionals: true,
  options: { synthesize: { type: "boolean" }, route: { type: "boolean" } },
});
const zoo = (file: string): URL => new URL(`../../shared/zoo/models/${file}`, import.meta.url);

const MODELS: Record<string, () => Parameters<typeof buildVerilog>> = {
  tiny: () => [mlp([4, 4, 1])],
  small: () => [mlp([16, 16, 3])],
  mlp: () => [mlp([16, 64, 32, 32, 5])],
  other: () => [mlp([40, 96, 24, 7], "Sigmoid")],
  dqn: () => [zoo("dqn/model.onnx")],
  ppo: () => [zoo("ppo/model.onnx"), { outputs: ["policy"] }],
  gbt: () => [zoo("gbt/model.txt")],
  gbt3: () => [zoo("gbt/model.txt"), { iterations: 3 }],
  gbt10: () => [zoo("gbt/model.txt"), { iterations: 10 }],
};

/** The largest iCE40. Where the placer starts moves the clock by several percent, so it starts from each seed. */
const CHIP = ["--hx8k", "--package", "ct256"];
const SEEDS = [1, 2, 3];

/**
 * Puts a register on each port, so that the paths through the ports are timed too. The chip has too few pins for a whole
 * sample, so one word is repeated. The circuit stays a module of its own, or Yosys would merge the copies' logic.
 */
const harness = (inputBits: number, outputBits: number): string => `module harness (
  input wire aclk, input wire [34:0] pins_in, output reg [${outputBits + 2}:0] pins_out
);
  reg [34:0] given;
  wire [${inputBits - 1}:0] sample = {${Math.ceil(inputBits / 32)}{given[31:0]}};
  wire [${outputBits + 2}:0] answer;
  always @(posedge aclk) {given, pins_out} <= {pins_in, answer};
  (* keep_hierarchy *) model_axis circuit (
    .aclk(aclk), .aresetn(given[32]), .s_axis_tvalid(given[33]), .m_axis_tready(given[34]), .s_axis_tdata(sample),
    .s_axis_tready(answer[0]), .m_axis_tvalid(answer[1]), .m_axis_tuser(answer[2]), .m_axis_tdata(answer[${outputBits + 2}:3])
  );
endmodule
`;

interface RoutingReport {
  readonly fmax: Record<string, { readonly achieved: number }>;
  readonly utilization: Record<string, { readonly used: number }>;
}

/** The clocks that nextpnr's timing analysis allows, slowest first, and the cells of the circuit with its harness. */
function placeAndRoute(cwd: string, inputBits: number, outputBits: number) {
  writeFileSync(join(cwd, "harness.v"), harness(inputBits, outputBits));
  const script = "read_verilog -defer model_axis.v harness.v; synth_ice40 -top harness -json netlist.json";
  execFileSync("yosys", ["-q", "-p", script], { cwd, stdio: "pipe" });
  const reports = SEEDS.map((seed): RoutingReport => {
    const flags = ["--json", "netlist.json", "--report", "report.json", "--seed", String(seed), "--quiet"];
    execFileSync("nextpnr-ice40", [...CHIP, ...flags], { cwd, stdio: "pipe" });
    return JSON.parse(readFileSync(join(cwd, "report.json"), "utf8"));
  });
  const { ICESTORM_LC, ICESTORM_RAM } = reports[0].utilization;
  const megahertz = reports.map(({ fmax }) => Object.values(fmax)[0].achieved).sort((a, b) => a - b);
  return { logicCells: ICESTORM_LC.used, blockRams: ICESTORM_RAM.used, megahertz };
}

for (const job of positionals) {
  const [model, reuse = 1] = job.split(":");
  const [source, options] = MODELS[model]();
  const design = await buildVerilog(source, { ...options, data: normalData(1000), reuse: Number(reuse) });
  const folder = mkdtempSync(join(tmpdir(), "pretick-fpga-"));
  const saved = await design.save(folder);
  const measured = await (values.synthesize ? saved.synthesize() : saved.simulate());
  const { multipliers, memoryBits, error, flips, latency, inputs, outputs } = design.report;
  const routed = values.route ? placeAndRoute(folder, busWidth(inputs), busWidth(outputs)) : undefined;
  const nanoseconds = routed && (1000 * latency) / routed.megahertz[SEEDS.length >> 1];
  console.log(JSON.stringify({ job, multipliers, memoryBits, error, flips, ...measured, ...routed, nanoseconds }));
  rmSync(folder, { recursive: true });
}
