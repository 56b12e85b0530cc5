import { readFileSync } from "node:fs";
import { gzipSync } from "node:zlib";
import { expect, test } from "vitest";
import { json, pretick } from "../support/command.ts";
import { example, scratchFile } from "../support/scratch.ts";
import { describeShared, loadZoo } from "../support/shared.ts";

const STREAM = [example("signal.onnx"), "--window", "ticks"];
const [header, ...lines] = readFileSync(example("ticks.csv"), "utf8").trim().split("\n");
const table = (rows: string[]) => scratchFile("rows.csv", [header, ...rows].join("\n"));

test("run answers each row once the window is full", async () => {
  const answers = await json("run", ...STREAM, "--input", table([...lines.slice(0, 3), ...lines]));
  const { odds } = JSON.parse(readFileSync(example("odds.json"), "utf8"));
  expect(answers).toHaveLength(4);
  expect(answers[3]).toEqual({ odds: [odds[0].map((value: number) => expect.closeTo(value, 5))] });
});

test("run checks a stream against ONNX Runtime on whole windows", async () => {
  expect(
    await json("run", ...STREAM, "--input", table([...lines, ...lines]), "--against", "onnxruntime"),
  ).toMatchObject({ samples: 17, passed: true });
});

test("run says when a table is shorter than the window", async () => {
  expect(await pretick("run", ...STREAM, "--input", table(lines.slice(1)))).toMatchObject({
    code: 2,
    stderr: expect.stringContaining("has 15 rows, and the window needs 16"),
  });
});

test("bench never shows the tick without the sustained rate, and counts the queue", async () => {
  // All at one moment, so the last waits for the others.
  const arrivals = scratchFile("times.gz", gzipSync(`time message\n${"1723161256493617000 {}\n".repeat(50)}`));
  const { measurements } = await json(
    "bench",
    ...STREAM,
    "--time",
    "20ms",
    "--gap",
    "0",
    "--rate",
    "1000",
    "--arrivals",
    arrivals,
  );
  expect(measurements.map(({ timed }: { timed: string }) => timed)).toEqual([
    "tick",
    "prepare + tick",
    "arrival",
    "arrival",
  ]);
  expect(measurements[3]).toMatchObject({ calls: 50, pushed: 49 / 50 });
});

test("bench times bursts unasked, with the other runtime under the same arrivals", async () => {
  const { measurements } = await json("bench", ...STREAM, "--time", "50ms", "--gap", "0", "--against", "onnxruntime");
  const [ours, theirs] = measurements.filter(({ timed }: { timed: string }) => timed === "arrival");
  expect(ours).toMatchObject({ runtime: "pretick", source: "in generated bursts" });
  expect(theirs).toMatchObject({ runtime: "onnxruntime", source: ours.source, calls: ours.calls });
});

test("inspect shows what is left on the tick", async () => {
  expect((await pretick("inspect", ...STREAM)).stdout).toMatch(/ready after 16 rows\ntick +\S+ kFLOP/);
});

describeShared("with shared models", () => {
  const values = (count: number) => Array.from({ length: count }, (_, i) => Math.sin(i * i));
  const jsonLines = (count: number, row: (i: number) => object) =>
    scratchFile("rows.jsonl", Array.from({ length: count }, (_, i) => JSON.stringify(row(i))).join("\n"));

  test("run carries a state as ONNX Runtime does", async () => {
    const input = jsonLines(5, (i) => ({ x: values(128 + i).slice(i) }));
    const result = await json(
      "run",
      loadZoo("lstm_step").path,
      "--state",
      "h=h_next,c=c_next",
      "--input",
      input,
      "--against",
      "onnxruntime",
    );
    expect(result).toMatchObject({ samples: 5, passed: true });
  });

  test("run takes one early input once, and another with each row", async () => {
    const input = jsonLines(53, (i) => ({ past: values(20 + i).slice(i), future: values(100 + i).slice(i) }));
    const flags = [
      "--window",
      "past",
      "--early",
      "static,future",
      "--set",
      scratchFile("static.json", JSON.stringify({ static: values(5) })),
    ];
    expect(
      await json("run", loadZoo("tft_64").path, ...flags, "--input", input, "--against", "onnxruntime"),
    ).toMatchObject({ samples: 4, passed: true });
  });
});
