// What 0.1.0 stored gives today the answers that it gave then.
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, it } from "vitest";
import * as library from "../../src/index.ts";
import * as markets from "../../src/market/index.ts";
import { readParameters } from "../../src/train/index.ts";
import { ROOT } from "../support/scratch.ts";
import { execute } from "../support/tools.ts";
import {
  BUNDLES,
  bundleAnswers,
  keysOf,
  marketAnswers,
  STREAMS,
  streamAnswers,
  TRAININGS,
  trainingCommand,
} from "./answers.ts";
import { closeTo, FILES, jsonOf, RUNS_HERE, unpack } from "./fixtures.ts";

describe.runIf(RUNS_HERE)("from 0.1.0", () => {
  it.each(keysOf(BUNDLES))("the bundle %s answers with the same bits", async (name) => {
    const answers = await bundleAnswers(library, unpack("models"), name);
    // JSON has no negative zero.
    expect(JSON.parse(JSON.stringify(answers))).toEqual(jsonOf(`models/${name}.answers.json`));
  });

  it.each(keysOf(STREAMS))("a snapshot of %s goes on, in that bundle and in a new build", async (name) => {
    const [folder, [file, roles]] = [unpack("models"), STREAMS[name]];
    const resumed = jsonOf(`models/${name}.resumed.json`);
    for (const model of [await library.load(join(folder, name)), await library.compile(join(folder, file), roles)]) {
      const stream = model.createStream();
      stream.restore(FILES[`models/${name}.snapshot`]);
      expect(streamAnswers(stream, 20, 5)).toEqual(closeTo(resumed, 6));
    }
  });

  it("a context file, a model's list of features and a feed of one's own give the same values", async () => {
    expect(await marketAnswers(markets, unpack("market"))).toEqual(closeTo(jsonOf("market/answers.json"), 6));
  });

  it.each(keysOf(TRAININGS))("the checkpoint of %s trains on as an unbroken run did", (name) => {
    const folder = unpack("training");
    const command = [...trainingCommand(name, 4), "--checkpoint", `${name}.checkpoint`, "-o", "resumed.onnx"];
    // The upgrade step for a model whose first axis may be time.
    if (name === "sequence") command.push("--shape", "x=1,2");
    const trained = JSON.parse(execute(folder, process.execPath, join(ROOT, "build/cli/main.js"), ...command));
    const { steps, epochs, bestEpoch } = jsonOf(`training/${name}.json`);
    expect(trained).toMatchObject({ steps, resumedSteps: steps / 2, bestEpoch, epochs: closeTo(epochs, 5) });
    const [resumed, unbroken] = ["resumed.onnx", `${name}.unbroken.onnx`].map((file) => [
      ...readParameters(readFileSync(join(folder, file))),
    ]);
    expect(resumed).toEqual(closeTo(unbroken, 5));
  });
});
