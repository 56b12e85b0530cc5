// Provokes the messages and listings that two pages quote in their `text` blocks.
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { zipSync } from "fflate";
import { expect, test, vi } from "vitest";
import { range } from "../../src/base/lists.ts";
import { pretick } from "../support/command.ts";
import { type ModelSpec, type NodeSpec, node, type TensorSpec, writeModel } from "../support/onnx-writer.ts";
import { example, ROOT, scratchFile, scratchFolder } from "../support/scratch.ts";
import { describeWith } from "../support/tools.ts";

const unwrapped = (text: string): string => text.trim().replace(/\s+/g, " ");

/** A page may wrap a quotation anew, and mark what it leaves out with an ellipsis. */
function expectQuoted(page: string, outputs: readonly string[]): void {
  const blocks = [...readFileSync(join(ROOT, "docs", page), "utf8").matchAll(/^```text\n(.*?)^```$/gms)];
  const quotes = blocks.flatMap(([, text]) => text.split("…")).map(unwrapped);
  const printed = unwrapped(outputs.join("\n"));
  expect(quotes).not.toEqual([]);
  expect(quotes.filter((quote) => !printed.includes(quote))).toEqual([]);
}

async function outputOf(...args: string[]): Promise<string> {
  const { stdout, stderr } = await pretick(...args);
  return stdout + stderr;
}

const named = (name: string, spec: NodeSpec): NodeSpec => ({ ...spec, name });

function modelOf(x: (number | string)[], nodes: NodeSpec[], initializers?: ModelSpec["initializers"]): string {
  return scratchFile("model.onnx", writeModel({ inputs: { x }, initializers, nodes, outputs: ["y"] }));
}

function weights(...dims: number[]): TensorSpec {
  return { dims, data: range(dims.reduce((a, b) => a * b)).map((i) => Math.sin(i + dims[0])) };
}

test("docs/contributing.md quotes what its model compiles to", async () => {
  const model = modelOf(
    [1, 4],
    [
      named("/0/Gemm", node("a", "Gemm", "x 0.weight 0.bias", { transB: 1 })),
      named("/1/Gemm", node("b", "Gemm", "a 1.weight 1.bias", { transB: 1 })),
      named("/2/Relu", node("y", "Relu", "b")),
    ],
    { "0.weight": weights(8, 4), "0.bias": weights(8), "1.weight": weights(2, 8), "1.bias": weights(2) },
  );
  const folder = join(scratchFolder(), "small");
  await pretick("build", model, "--target", "avx2", "--emit", "c", "-o", folder);
  expectQuoted("contributing.md", [
    await outputOf("inspect", model, "--graph", "import,linear,constants", "--kernels"),
    readFileSync(join(folder, "small_kernels0.c"), "utf8"),
  ]);
});

describeWith(["aarch64-linux-gnu-gcc --version"], "docs/troubleshooting.md", () => {
  test("quotes real messages", async () => {
    const pipeline = JSON.parse(readFileSync(example("binance/pipeline.json"), "utf8"));
    pipeline.features[5] = "return(20ms)";
    pipeline.model.file = example("binance/model.onnx");
    const overTime = modelOf(["time", 4], [node("y", "Softmax", "x", { axis: 0 })]);
    const centred = modelOf(
      [1, 16, 4],
      [
        node("mean", "ReduceMean", "x axes"),
        named("/Sub", node("centred", "Sub", "x mean")),
        node("y", "Tanh", "centred"),
      ],
      { axes: { dims: [1], dtype: "int64", data: [1] } },
    );
    const bundle = join(scratchFolder(), "arm.ptk");
    const commands = [
      ["inspect", scratchFile("model.pt", zipSync({ "model/data.pkl": Uint8Array.of(0x80, 2) }))],
      ["inspect", modelOf(["batch", "time", 4], [node("y", "Relu", "x")])],
      ["run", overTime, "--input", scratchFile("rows.csv", "1,2,3,4\n5,6,7,8\n")],
      ["inspect", modelOf([4], [node("y", "RandomNormalLike", "x")])],
      ["inspect", modelOf([4], [node("y", "NonZero", "x")])],
      ["replay", scratchFile("pipeline.json", JSON.stringify(pipeline)), "--synthetic"],
      ["build", modelOf([4], [node("y", "Relu", "x")]), "--target", "neon", "-o", bundle],
      ["inspect", bundle],
      ["inspect", example("signal.onnx"), "--window", "ticks"],
      ["inspect", centred, "--window", "x"],
    ];
    const outputs: string[] = [];
    for (const command of commands) outputs.push(await outputOf(...command));
    vi.stubEnv("CC", "no-such-compiler");
    outputs.push(await outputOf("run", example("signal.onnx"), "--input", example("ticks.csv")));
    vi.unstubAllEnvs();
    expectQuoted("troubleshooting.md", outputs);
  });
});
