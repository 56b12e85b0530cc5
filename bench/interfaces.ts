// One whole run of each model, through each way in: the library, the drop-in, C, WebAssembly and a browser.
import { execFileSync } from "node:child_process";
import { mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { Command } from "commander";
import { build } from "esbuild";
import { chromium } from "playwright-core";
import { sizeOf } from "../src/base/tensor.ts";
import { compile } from "../src/index.ts";
import { InferenceSession, Tensor } from "../src/onnxruntime/index.ts";
import { measure, subjectOf } from "../src/timing/latency.ts";
import { findModels } from "./models.ts";
import { markdownTable, micros } from "./table.ts";

const command = new Command("npm run bench:interfaces --")
  .argument("[models...]", "names in the zoo, or folders; their one input is named x", ["dqn", "encoder"])
  .parse();
const ROOT = join(import.meta.dirname, "..");
const SECONDS = 0.3;
const run = (program: string, ...args: string[]): string => execFileSync(program, args, { encoding: "utf8" });

/** Prints the mean of the quickest of several stretches, on one input. So does the browser, whose clock is coarse. */
const C_MAIN = `#include <stdio.h>
#include <time.h>
#include "m_model.h"
static double now(void) { struct timespec t; clock_gettime(CLOCK_MONOTONIC, &t); return t.tv_sec * 1e6 + t.tv_nsec / 1e3; }
int main(void) {
  m_session *session = m_session_new();
  for (int i = 0; i < M_SESSION_INPUT_X_SIZE; i++) m_session_input_x(session)[i] = i * 37 % 101 / 29.0 - 1.7;
  double best = 1e99;
  for (int stretch = 0; stretch < 8; stretch++) {
    double start = now(), runs = 0;
    do for (int i = 0; i < 16; i++, runs++) m_session_run(session); while (now() - start < 4e4);
    if ((now() - start) / runs < best) best = (now() - start) / runs;
  }
  printf("%f", best);
}`;

const IN_PAGE = `async (base64) => {
  const session = (await pretick.compile(Uint8Array.from(atob(base64), (c) => c.charCodeAt(0)))).createSession();
  session.inputs.x.set(session.inputs.x.map((_, i) => ((i * 37) % 101) / 29 - 1.7));
  return Math.min(...Array.from({ length: 8 }, () => {
    let [start, runs] = [performance.now(), 0];
    do for (let i = 0; i < 16; i++, runs++) session.run(); while (performance.now() - start < 40);
    return (1000 * (performance.now() - start)) / runs;
  }));
}`;

function timeC(path: string): number {
  const folder = mkdtempSync(join(tmpdir(), "pretick-bench-"));
  try {
    run(process.execPath, join(ROOT, "dist/cli/main.js"), "build", path, "--emit", "c", "--name", "m", "-o", folder);
    writeFileSync(join(folder, "main.c"), C_MAIN);
    run("make", "-j2", "-C", folder, "-f", "m.mk");
    run(
      "cc",
      "-O2",
      ...["main.c", "libm_model.a"].map((name) => join(folder, name)),
      "-lm",
      "-o",
      join(folder, "main"),
    );
    return Number(run(join(folder, "main")));
  } finally {
    rmSync(folder, { recursive: true });
  }
}

async function timeDropIn(path: string, dims: readonly number[]): Promise<number> {
  const [session, data] = [await InferenceSession.create(path), new Float32Array(sizeOf(dims))];
  const inputs = [{ name: "x", dtype: "float32", dims, data } as const];
  return (
    await measure({ inputs, run: () => session.run({ x: new Tensor("float32", data, dims) }) }, { seconds: SECONDS })
  ).p50;
}

const script = await build({
  entryPoints: [join(ROOT, "dist/browser/index.js")],
  bundle: true,
  globalName: "pretick",
  write: false,
});
async function timeChromium(path: string): Promise<number> {
  const executablePath = run("sh", "-c", "command -v chromium").trim();
  const browser = await chromium.launch({ executablePath, args: ["--disable-gpu", "--disable-background-networking"] });
  try {
    const page = await browser.newPage();
    await page.addScriptTag({ content: script.outputFiles[0].text });
    return await page.evaluate(`(${IN_PAGE})("${readFileSync(path).toString("base64")}")`);
  } finally {
    await browser.close();
  }
}

const results: { name: string; times: Record<string, number> }[] = [];
for (const { name, path } of findModels(command.processedArgs[0])) {
  const [native, wasm] = [await compile(path), await compile(path, { backend: "wasm" })];
  const times = {
    library: (await measure(subjectOf(native), { seconds: SECONDS })).p50,
    "drop-in": await timeDropIn(path, native.inputs[0].dims),
    C: timeC(path),
    WebAssembly: (await measure(subjectOf(wasm), { seconds: SECONDS })).p50,
    Chromium: await timeChromium(path),
  };
  results.push({ name, times });
}
const columns = Object.keys(results[0].times).map((way) =>
  micros<(typeof results)[number]>(way, ({ times }) => times[way]),
);
console.log(markdownTable(results, columns, {}));
