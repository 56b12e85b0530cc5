import { cpSync, rmSync, symlinkSync } from "node:fs";
import { delimiter, join } from "node:path";
import { expect, test } from "vitest";
import { compile } from "../../src/index.ts";
import { example, ROOT, scratchFolder } from "../support/scratch.ts";
import { execute } from "../support/tools.ts";

/** CI names one of each supported version. */
const NODES = process.env.PRETICK_NODES?.split(delimiter) ?? [process.execPath];

const COMPILER = ["cli", "compiler", "formats", "graph", "kernels", "measure", "passes", "targets"];

test.each(NODES)(
  "%s compiles a bundle, and serves it in workers, without the compiler and without leaks",
  async (node) => {
    const app = scratchFolder();
    execute(ROOT, "node_modules/.bin/tsc", "--noCheck", "--outDir", join(app, "dist"));
    cpSync(join(ROOT, "package.json"), join(app, "package.json"));
    cpSync(join(import.meta.dirname, "deployed.js"), join(app, "deployed.js"));
    symlinkSync(join(ROOT, "node_modules"), join(app, "node_modules"));
    execute(app, node, "dist/cli/main.js", "build", example("signal.onnx"), "-o", "signal.ptk");
    for (const folder of COMPILER) rmSync(join(app, "dist", folder), { recursive: true });

    const { footprints, answers } = JSON.parse(execute(app, node, "--expose-gc", "deployed.js", "signal.ptk"));
    const ticks = Float32Array.from({ length: 64 }, (_, i) => Math.sin(i));
    const odds = [...(await compile(example("signal.onnx"))).createSession().run({ ticks }).odds];
    expect(answers).toEqual([odds, odds, odds]);
    const [before, after] = footprints;
    expect(after).toMatchObject({ descriptors: before.descriptors, libraries: 0 });
    // Keeping only the code of each model would take twice this.
    expect(after.bytes - before.bytes).toBeLessThan(8e6);
  },
);
