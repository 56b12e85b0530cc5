import { execFileSync } from "node:child_process";
import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { range } from "../../src/base/lists.ts";
import { type TranslateOptions, translate } from "../../src/compiler/translate.ts";
import type { ModelGraph } from "../../src/graph/node.ts";
import { Ops } from "../../src/graph/ops.ts";
import { compile } from "../../src/index.ts";
import { hostMachine, targetMachine } from "../../src/runtime/host.ts";
import { printLibrary } from "../../src/targets/c/library.ts";
import { json, pretick } from "../support/command.ts";
import { example, scratchFolder } from "../support/scratch.ts";
import { describeWith, execute } from "../support/tools.ts";
import { ARM_TOOLS } from "./emulated.ts";

const MODEL = example("signal.onnx");
const STRICT = ["-Wall", "-Wextra", "-Werror"];

/** The sum of a window of three, times a gain. */
function gainedSum(window: string, gain: string, output: string): ModelGraph {
  const ops = new Ops();
  const inputs = [ops.input(window, "float32", [3]), ops.input(gain, "float32", [])];
  return { inputs, outputs: [ops.mul(ops.reduceAxes("add", inputs[0], [0]), inputs[1])], outputNames: [output] };
}

function makeLibrary(folder: string, name: string, graph: ModelGraph, options: Partial<TranslateOptions>, cc = "cc") {
  for (const [file, text] of printLibrary(name, translate(graph, { machine: hostMachine(), ...options })))
    writeFileSync(join(folder, file), text);
  execute(folder, "make", "-f", `${name}.mk`, `CC=${cc}`);
}

describeWith(["make --version", "c++ --version", "clang --version"], "a C library", () => {
  test.each(["gcc", "clang"])("built by %s gives the C++ example the bits that Node gets", async (cc) => {
    const folder = join(scratchFolder(), "signal");
    await json("build", MODEL, "--window", "ticks", "--emit", "c", "-o", folder);
    execute(folder, "make", "-f", "signal.mk", `CC=${cc}`);
    execute(folder, "c++", ...STRICT, "-I.", example("signal.cpp"), "libsignal_model.a", "-o", "trade");

    const rows = range(30).map((row) => range(4).map((i) => Math.fround(Math.sin(4 * row + i))));
    const stream = (await compile(MODEL, { window: { ticks: 1 } })).createStream();
    const expected = rows.flatMap((ticks) => (stream.tick({ ticks }) === "ready" ? [...stream.outputs.odds] : []));
    const printed = execFileSync(join(folder, "trade"), { input: rows.flat().join(" "), encoding: "utf8" });
    expect(expected).toHaveLength(45);
    expect(printed.trim().split(/\s/).map(Number).map(Math.fround)).toEqual(expected);
  });

  test("links beside another, whatever the model's names", () => {
    const folder = scratchFolder();
    makeLibrary(folder, "plain", gainedSum("x", "gain", "y"), { window: { x: 0 }, early: ["gain"], threads: 2 });
    makeLibrary(folder, "odd", gainedSum('*/ "\n#error', "цена??/", "%s\\"), { window: { '*/ "\n#error': 0 } });
    writeFileSync(join(folder, "main.c"), readFileSync(join(import.meta.dirname, "two-models.c")));
    execute(folder, "cc", ...STRICT, "main.c", "libplain_model.a", "libodd_model.a", "-pthread", "-lm", "-o", "main");
    expect(execute(folder, "./main")).toBe("an early input has no value yet\n-1 -1 0 60\n30\n");
  });

  test("makes its name of the folder's, unless C cannot use that", async () => {
    const folder = join(scratchFolder(), "My model-2");
    await json("build", MODEL, "--emit", "c", "-o", folder);
    expect(readFileSync(join(folder, "my_model_2.mk"), "utf8")).toContain("libmy_model_2_model.a");
    const { code, stderr } = await pretick("build", MODEL, "--emit", "c", "-o", join(scratchFolder(), "2027"));
    expect([code, stderr]).toEqual([2, expect.stringContaining("give --name")]);
  });
});

describeWith(["make --version", ...ARM_TOOLS], "a C library for Arm", () => {
  test("declines to start on a CPU that lacks its instructions", () => {
    const [folder, cc] = [scratchFolder(), "aarch64-linux-gnu-gcc"];
    makeLibrary(folder, "dot", gainedSum("x", "gain", "y"), { machine: targetMachine("neondot") }, cc);
    const main = '#include <stdio.h>\n#include "dot_model.h"\nint main(void) { printf("%d", !!dot_session_new()); }';
    writeFileSync(join(folder, "main.c"), main);
    execute(folder, cc, "-static", "main.c", "libdot_model.a", "-o", "main");
    const starts = ["cortex-a53", "cortex-a76"].map((cpu) => execute(folder, "qemu-aarch64", "-cpu", cpu, "main"));
    expect(starts).toEqual(["0", "1"]);
  });
});
