import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, it } from "vitest";
import { packPipeline } from "../../src/edge/release/pack.ts";
import { CHECKS } from "../../src/edge/release/release.ts";
import { syntheticLines } from "../../src/market/feeds/synthetic.ts";
import { readPipeline } from "../../src/market/pipeline/load.ts";
import { scratchFolder } from "../support/scratch.ts";

const EXAMPLE = join(import.meta.dirname, "../../examples/binance");

it("packs a reference from recordings, and notes which symbol made it", async () => {
  const folder = scratchFolder();
  const [file, recording] = ["pipeline.json", "recording.txt"].map((name) => join(folder, name));
  const { features } = JSON.parse(readFileSync(join(EXAMPLE, "pipeline.json"), "utf8"));
  const model = { file: join(EXAMPLE, "model.onnx"), threshold: 0.7 };
  const symbols = { symbols: ["OTHER", "SYNTHETIC"], data: { symbol: "SYNTHETIC" } };
  writeFileSync(file, JSON.stringify({ name: "alpha", features, labels: ["1s"], model, ...symbols }));
  writeFileSync(recording, [...syntheticLines(25)].join(""));
  const { checks } = await packPipeline(readPipeline(file), { data: [recording], drift: { window: 50 } });
  const reference = { version: 2, window: 50, symbol: "SYNTHETIC" };
  expect(CHECKS.parse(JSON.parse(Buffer.from(checks).toString())).drift).toMatchObject({
    features: { ...reference, columns: features.map((name: string) => ({ name: name.replaceAll(" ", "") })) },
    predictions: reference,
    outcomes: reference,
  });
});
