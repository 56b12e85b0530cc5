import { copyFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "vitest";
import { buildFile, buildGraph } from "../../src/compiler/build.ts";
import { openModelFile } from "../../src/compiler/source.ts";
import { compile } from "../../src/index.ts";
import { saveBundle } from "../../src/runtime/files.ts";
import { HOST_PLATFORM } from "../../src/runtime/host.ts";
import { example, scratchFolder } from "../support/scratch.ts";
import { describeWith } from "../support/tools.ts";
import { PRETICK_PYTHON, runPython } from "./python.ts";
import { decayingSum, picker, squares, waves } from "./series-models.ts";

describeWith([`${PRETICK_PYTHON} -c "import pandas, polars, pyarrow"`], "a series in Python", () => {
  test("passes its tests, on bundles and answers from Node", async () => {
    const cwd = scratchFolder();
    const [path, window] = [example("signal.onnx"), { ticks: 1 }];
    const [pick, decay] = [picker(), decayingSum()];
    const named = { ...squares(), features: { names: ["bid_size", "ask", "side"], spelling: "rewritten" as const } };
    const builds = {
      signal: () => buildFile(openModelFile(path), { window, predict: true }),
      rowwise: () => buildFile(openModelFile(path), { window, predict: false }),
      pick: () => buildGraph(pick.graph, { ...pick.options, predict: true }),
      decay: () => buildGraph(decay.graph, { ...decay.options, predict: true }),
      square: () => buildGraph(named, { predict: true }),
      "rowwise-square": () => buildGraph(named),
      refusing: () => buildGraph({ ...named, seriesRefusal: "its first axis may be time" }),
    };
    for (const [name, build] of Object.entries(builds))
      await saveBundle(join(cwd, `${name}.ptk`), (await build()).artifacts);
    if (HOST_PLATFORM === "linux-x64")
      copyFileSync(join(import.meta.dirname, "signal.v1.ptk"), join(cwd, "stored.ptk"));

    const ticks = waves(4 * 2000);
    const { odds } = await (await compile(path, { window, predict: false })).predict({ ticks });
    writeFileSync(join(cwd, "node.json"), JSON.stringify({ ticks: [...ticks], odds: [...odds] }));
    runPython(cwd, ["-m", "unittest", "test_predict"]);
  });
});
