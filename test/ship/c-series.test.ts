import { execFileSync } from "node:child_process";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { range } from "../../src/base/lists.ts";
import { buildModel } from "../../src/compiler/build.ts";
import { saveLibrary } from "../../src/compiler/library.ts";
import { compile } from "../../src/index.ts";
import { json } from "../support/command.ts";
import { example, scratchFolder } from "../support/scratch.ts";
import { describeWith, execute } from "../support/tools.ts";
import { decayingSum, picker, squares, waves } from "./series-models.ts";

const SANITIZED = "-fsanitize=address";
/** Around a window of 3 and one of 16, under a block, and several blocks with a part of one. */
const LENGTHS = [0, 1, 2, 3, 15, 16, 17, 30, 701];
const WAVES = waves(4096);

async function answersInNode(): Promise<number[]> {
  const [pick, decay] = await Promise.all(
    [picker(), decayingSum()].map(({ graph, options }) => buildModel(graph, { ...options, predict: false })),
  );
  const signal = await compile(example("signal.onnx"), { window: { ticks: 1 }, predict: false });
  const answers: Float32Array[] = [];
  for (const rows of LENGTHS) {
    const [x, triples, ticks] = [1, 3, 4].map((size) => WAVES.subarray(0, size * rows));
    const index = range(rows).map((row) => row % 3);
    const { odds } = await signal.predict({ ticks });
    const { y, next } = await decay.predict({ x, decay: [0.5] });
    answers.push(odds, odds, signal.createStream().run({ ticks }).odds);
    for (const gain of [[3], x]) answers.push((await pick.predict({ x, index, gain })).y);
    answers.push(pick.createStream().run({ x, index, gain: [3] }).y, y, next);
    answers.push(triples.map((value) => value * value));
  }
  return answers.flatMap((values) => [...values]);
}

describeWith(["make --version", "c++ --version"], "a series in a C library", () => {
  test("gets Node's bits, from four libraries in one program, under the address sanitizer", async () => {
    const folder = scratchFolder();
    const [pick, decay] = [picker(), decayingSum()];
    await json("build", example("signal.onnx"), "--window", "ticks", "--emit", "c", "--name", "signal", "-o", folder);
    await saveLibrary(folder, pick.graph, { ...pick.options, name: "pick", predict: true, threads: 3 });
    await saveLibrary(folder, decay.graph, { ...decay.options, name: "decay", predict: true });
    await saveLibrary(folder, squares(), { name: "square", predict: true });
    const names = ["signal", "pick", "decay", "square"];
    for (const name of names) execute(folder, "make", "-f", `${name}.mk`, `CFLAGS=${SANITIZED}`);
    const archives = names.map((name) => `lib${name}_model.a`);
    const flags = ["-Wall", "-Wextra", "-Werror", SANITIZED, "-I.", "-pthread"];
    execute(folder, "cc", ...flags, join(import.meta.dirname, "series.c"), ...archives, "-lm", "-o", "main");
    execute(folder, "c++", ...flags, "-fsyntax-only", "-xc++", ...names.map((name) => `${name}_model.h`));

    const written = execFileSync(join(folder, "main"), LENGTHS.map(String), { input: Buffer.from(WAVES.buffer) });
    expect([...new Float32Array(Uint8Array.from(written).buffer)]).toEqual(await answersInNode());

    const needs = archives.map((archive) => execute(folder, "nm", "-u", archive));
    expect(needs.map((symbols) => symbols.includes("pthread_"))).toEqual([false, true, false, false]);
    expect(execute(folder, "nm", "-u", "signal_kernels0.o")).not.toMatch(/ (m|c|re|aligned_)alloc$/m);
  });

  test("is left out where the model refuses one, and the header says why", async () => {
    const folder = scratchFolder();
    const seriesRefusal = 'its input "*/ x" may be time';
    await saveLibrary(folder, { ...squares(), seriesRefusal }, { name: "square", predict: true });
    const header = readFileSync(join(folder, "square_model.h"), "utf8");
    expect(header).toContain('/* There is no square_predict, because its input "__ x" may be time */');
    expect(header).not.toContain("square_predict(");
  });
});
