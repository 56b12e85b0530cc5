import { copyFileSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "vitest";
import { range } from "../../src/base/lists.ts";
import { buildModel } from "../../src/compiler/build.ts";
import { Ops } from "../../src/graph/ops.ts";
import { compile } from "../../src/index.ts";
import { decodeBundle } from "../../src/runtime/bundle.ts";
import { saveBundle } from "../../src/runtime/files.ts";
import { HOST_PLATFORM } from "../../src/runtime/host.ts";
import { example, scratchFolder } from "../support/scratch.ts";
import { describeWith } from "../support/tools.ts";
import { hasNumpy, PRETICK_PYTHON, runPython } from "./python.ts";

const { PRETICK_CONDA_PYTHON = "conda-python" } = process.env;
/** The second is built for old systems, and lacks some of the first's system calls. */
const PYTHONS = { "the usual Python": PRETICK_PYTHON, "conda-forge's Python": PRETICK_CONDA_PYTHON };

/** Picks one row of a window of three. */
function lookup() {
  const ops = new Ops();
  const inputs = [ops.input("x", "float32", [3]), ops.input("index", "int32", [])];
  const graph = { inputs, outputs: [ops.gather(inputs[0], inputs[1])], outputNames: ["y"] };
  return buildModel(graph, { window: { x: 0 }, early: ["index"], threads: 2 });
}

function testModule(python: string): void {
  test("passes its tests, on bundles and answers from Node", async () => {
    const cwd = scratchFolder();
    const model = await compile(example("signal.onnx"), { window: { ticks: 1 } });
    await model.save(join(cwd, "signal.ptk"));
    if (HOST_PLATFORM === "linux-x64")
      copyFileSync(join(import.meta.dirname, "signal.v1.ptk"), join(cwd, "stored.ptk"));
    await (await lookup()).save(join(cwd, "lookup.ptk"));
    const [artifact] = decodeBundle(readFileSync(join(cwd, "signal.ptk")));
    await saveBundle(join(cwd, "foreign.ptk"), [{ ...artifact, needs: ["avx1024"] }]);

    const rows = range(30).map((row) => range(4).map((i) => Math.sin(4 * row + i)));
    const stream = model.createStream();
    const answers = {
      rows,
      session: [...model.createSession().run({ ticks: rows.slice(0, 16).flat() }).odds],
      stream: rows.flatMap((ticks) => (stream.tick({ ticks }) === "ready" ? [[...stream.outputs.odds]] : [])),
    };
    writeFileSync(join(cwd, "node.json"), JSON.stringify(answers));
    runPython(cwd, ["-m", "unittest", "test_pretick"], python);
  });
}

for (const [name, python] of Object.entries(PYTHONS))
  describeWith([hasNumpy(python)], `the module, on ${name},`, () => testModule(python));
