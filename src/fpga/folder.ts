// Writes a design's files, and runs the simulator and the synthesizer on them.
import { execFile } from "node:child_process";
import { existsSync, readFileSync } from "node:fs";
import { mkdir, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { promisify } from "node:util";
import { PretickError } from "../base/errors.ts";
import { total } from "../base/lists.ts";
import { reading, replaceFile } from "../runtime/files.ts";
import { BANNER } from "../targets/verilog/module.ts";

export interface Simulation {
  readonly passed: boolean;
  /** What the test bench reports at its end. */
  readonly verdict: string;
  /** In cycles, as the bench counted them. */
  readonly latency?: number;
  readonly interval?: number;
}

/** AMD UltraScale+ cells, by the start of their names. */
const RESOURCES = {
  luts: /^(LUT|INV)/,
  flipFlops: /^FD/,
  carries: /^CARRY/,
  dsps: /^DSP/,
  blockRams: /^(RAMB|URAM)/,
  lutMemories: /^(RAM\d|SRL)/,
};

export type Resources = Readonly<Record<keyof typeof RESOURCES, number>>;

/** Writes nothing if that would replace a file of the user's, such as their own Makefile. */
export async function saveFiles(folder: string, files: ReadonlyMap<string, string>): Promise<void> {
  for (const path of [...files.keys()].map((file) => join(folder, file))) {
    if (existsSync(path) && !reading(path, () => readFileSync(path).subarray(0, 64).includes(BANNER))) {
      throw new PretickError(`${path} exists, and Pretick did not write it: choose another folder`);
    }
  }
  await mkdir(folder, { recursive: true }).catch((cause) => {
    throw new PretickError(`cannot make the folder ${folder}: ${cause.message}`, { cause });
  });
  for (const [file, text] of files) await replaceFile(join(folder, file), (draft) => writeFile(draft, text));
}

/** What `make` prints. It may fail only if that holds `result`. */
async function make(folder: string, goal: string, tool: string, result: RegExp): Promise<RegExpExecArray> {
  const run = promisify(execFile)("make", ["-s", "-C", folder, goal], { maxBuffer: 2 ** 28 });
  const { stdout = "", stderr, message } = await run.catch((error) => error);
  const found = result.exec(stdout);
  if (found) return found;
  throw new PretickError(`make ${goal} failed in ${folder}; it needs ${tool}:\n${(stderr || message).slice(-2000)}`);
}

export async function simulate(folder: string): Promise<Simulation> {
  const result = /^(?:FAIL.*|PASS.* latency (\d+), interval (\d+))$/m;
  const [verdict, latency, interval] = await make(folder, "test", "Verilator 5 and a C++ compiler", result);
  return latency ? { passed: true, verdict, latency: +latency, interval: +interval } : { passed: false, verdict };
}

export async function synthesize(folder: string): Promise<Resources> {
  const [, list] = await make(folder, "synth", "Yosys", /"num_cells_by_type":\s*(\{[^}]*\})/);
  const cells = Object.entries<number>(JSON.parse(list));
  const count = (kind: RegExp): number => total(cells.filter(([cell]) => kind.test(cell)).map(([, number]) => number));
  return Object.fromEntries(Object.entries(RESOURCES).map(([name, kind]) => [name, count(kind)])) as Resources;
}
