import { cpSync, linkSync, mkdirSync, readFileSync, symlinkSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import type { Command } from "commander";
import { expect, test } from "vitest";
import { PATHS } from "../../src/cli/paths/commands.ts";
import { createProgram } from "../../src/cli/program.ts";
import { LAGGED, scaling } from "../server/server.ts";
import { json, pretick } from "../support/command.ts";
import { writeModel } from "../support/onnx-writer.ts";
import { example, scratchFolder } from "../support/scratch.ts";

const leaves = (command: Command, path: string[] = []): [string, Command][] =>
  command.commands.length === 0
    ? [[path.join(" "), command]]
    : command.commands.flatMap((child) => leaves(child, [...path, child.name()]));

const NAMES_A_PATH = /file|path|folder|dir|module|keyring|pipeline|model|data|draft|recording/;

test.each(leaves(createProgram()))("`pretick %s` declares each of its paths, and no others", (name, command) => {
  const placeholders = [
    ...command.registeredArguments.map((argument) => [argument.name(), argument.name()]),
    ...command.options.map(({ long, flags }) => [long, /[<[].*/.exec(flags)?.[0] ?? ""]),
  ];
  const paths = placeholders.filter(([, placeholder]) => NAMES_A_PATH.test(placeholder ?? "")).map(([key]) => key);
  expect(Object.keys(PATHS[name]).sort()).toEqual(paths.sort());
});

const LOBSTER = "MSFT_2012-06-21_34200000_57600000";

/** A user's folder. In a command line, `@` stands for it. */
function desk() {
  const folder = scratchFolder();
  const at = (name: string) => join(folder, name);
  const files = {
    "m.onnx": writeModel({ ...scaling(1), initializers: { factor: { dims: [1], external: { location: "m.data" } } } }),
    "m.data": Float32Array.of(2),
    "m.onnx.features.json": "[]",
    "lag.onnx": writeModel(LAGGED),
    "lag.json": JSON.stringify({ features: ["spread"], model: { file: "lag.onnx" } }),
    "slide.json": JSON.stringify({
      features: ["spread"],
      model: { file: "lag.onnx", options: { shapes: { x: [6, 1] }, window: { x: 0 } } },
    }),
    "plugin.js": "",
    "outer.json": JSON.stringify({ features: ["context(inner.json, 3)"] }),
    "inner.json": "{}",
    "p.json": JSON.stringify({
      features: ["zscore(context( outer.json ,5), 1s)"],
      plugins: ["plugin.js"],
      model: { file: "m.onnx" },
    }),
    "x.csv": "1,2\n3,4\n",
    "row.csv": "7\n",
    "rows.csv": "1\n2\n3\n4\n5\n6\n7\n8\n",
    [`${LOBSTER}_message_5.csv`]: "",
    [`${LOBSTER}_orderbook_5.csv`]: "",
  };
  for (const [name, content] of Object.entries(files)) writeFileSync(at(name), content);
  mkdirSync(at("deep/er"), { recursive: true });
  symlinkSync("x.csv", at("soft.csv"));
  symlinkSync("new.csv", at("dangling.csv"));
  symlinkSync("deep/er", at("shortcut"));
  linkSync(at("x.csv"), at("hard.csv"));
  linkSync(at("m.onnx"), at("deep/m_model.c"));
  return { at, words: (line: string) => line.split(" ").map((word) => word.replace("@", `${folder}/`)) };
}

/** Runs the checks, and not the command. */
async function check(line: string) {
  const program = createProgram();
  for (const [, command] of leaves(program)) command.action(() => {});
  await program.parseAsync(desk().words(line), { from: "user" });
}

const INPUT = "is also an input";
const OUTPUT = "is also another output";

test.each([
  ["run @m.onnx -i @x.csv -o @x.csv", INPUT],
  ["run @m.onnx -i @x.csv -o @soft.csv", INPUT],
  ["run @m.onnx -i @soft.csv -o @hard.csv", INPUT],
  ["run @m.onnx -i @x.csv -o @shortcut/../../x.csv", INPUT],
  ["run @m.onnx -i @row.csv --expect @x.csv -o @./x.csv", INPUT],
  ["run @m.onnx -i @x.csv -o @m.onnx.features.json", INPUT],
  ["build @m.onnx -o @m.data", INPUT],
  ["build @m.onnx --emit c -o @deep", INPUT],
  ["build @m.onnx --target verilog --name inner --data @inner.json -o @", INPUT],
  ["train @m.onnx --data @x.csv --predict 2 -o @m.onnx", INPUT],
  ["train mlp --data @x.csv --predict 2 -o @n.onnx --checkpoint @x.csv", INPUT],
  ["replay @p.json --synthetic --report @m.onnx", INPUT],
  ["replay @p.json --synthetic --report @m.data", INPUT],
  ["replay @p.json --synthetic --signals-out @plugin.js", INPUT],
  ["replay @p.json --synthetic --context-out @outer.json", INPUT],
  ["replay @p.json --synthetic --context-out @inner.json", INPUT],
  ["replay @inner.json --synthetic --compare @p.json --context-out @m.onnx.features.json", INPUT],
  ["replay @p.json eth=@x.csv --features-out @x.csv", INPUT],
  ["replay @p.json eth=@*.csv --features-out @x.csv", INPUT],
  [`replay @p.json @${LOBSTER}_message_5.csv --features-out @${LOBSTER}_orderbook_5.csv`, INPUT],
  ["serve @p.json --feed @x.csv --signals-out @hard.csv", INPUT],
  ["serve @p.json --dir @node --signals-out @node/keyring.json", INPUT],
  ["serve @p.json --dir @node --signals-out @node/record.jsonl", OUTPUT],
  ["serve @p.json --signals-out pretick-node/record.jsonl", OUTPUT],
  ["quantize @m.onnx --data @x.csv -o @X --chart @X", OUTPUT],
  ["quantize @m.onnx --data @x.csv --emit c -o @X --chart @X", OUTPUT],
  ["replay @p.json --synthetic --signals-out @dangling.csv --features-out @new.csv", OUTPUT],
  ["replay @p.json --synthetic --signals-out @shortcut/a.csv --features-out @deep/er/a.csv", OUTPUT],
  ["train mlp --data @x.csv --predict 2 -o @n.onnx --checkpoint @n.onnx", OUTPUT],
  ["train mlp --data @x.csv --predict 2 -o @n.onnx --checkpoint @no/c", "there is no folder"],
  ["quantize @m.onnx --data @x.csv --chart @no/c.svg", "there is no folder"],
  ["serve @p.json --signals-out @no/s.jsonl", "there is no folder"],
  ["build @m.onnx -o @deep", "this is a folder"],
  ["build @m.onnx -o @new/", "this is a folder"],
  ["build @m.onnx --emit c -o @x.csv/lib", "a folder is needed"],
  ["fleet init prod --dir @x.csv", "a folder is needed"],
  ["replay @p.json --synthetic --signals-out /dev/null", "a device or a pipe"],
  ["replay @p.json --synthetic --features-out @x.xlsx", "must end in .csv"],
  ["replay @p.json --synthetic --features-out @x.CSV.ZST", "must end in .csv"],
  ["replay @p.json --synthetic --report @r.pdf", "must end in .html"],
  ["quantize @m.onnx --data @x.csv -o @q.onnx", "must end in .ptk"],
  ["quantize @m.onnx --data @x.csv --chart @c.png", "must end in .svg"],
  ["serve @p.json --signals-out @s.csv", "must end in .jsonl"],
  ["run @m.onnx -i @x.csv -o @y.out", "must end in .json"],
  ["run @lag.onnx -i @rows.csv", "--shape x=ROWS,1"],
  ["quantize @lag.onnx --data @rows.csv", "--shape x=ROWS,1"],
  ["train @lag.onnx --data @x.csv --predict 2 -o @n.onnx", "--shape x=ROWS,1"],
  ["replay @slide.json --synthetic --compare @lag.json", '"shapes": { "x": [ROWS, 1] }'],
  ["serve @lag.json", '"shapes": { "x": [ROWS, 1] }'],
  ["fleet rollout @lag.json", '"shapes": { "x": [ROWS, 1] }'],
])("%s is refused", (line, message) => expect(check(line)).rejects.toThrow(message));

test.each([
  "run @m.onnx -i @x.csv --expect @x.csv -o @rows.csv",
  "run @lag.onnx -i @row.csv",
  "run @lag.onnx -i @rows.csv --shape x=1,1",
  "replay @slide.json --synthetic",
  "serve @lag.onnx",
  "build @m.onnx -o @model.v2",
  "build @m.onnx --emit c -o @",
  "build @m.onnx --emit c -o @build/signal",
  "replay @p.json @x.csv --signals-out @S.CSV --features-out @shortcut/../x.csv --context-out @next.json",
  "serve @p.json --dir @node --signals-out @node/signals.jsonl",
  "serve @p.json --dir @deep --trust @deep/keyring.json --signals-out /dev/stdout",
])("%s may go ahead", (line) => expect(check(line)).resolves.toBeUndefined());

test("a report leaves the pipeline's model as it was", async () => {
  const folder = scratchFolder();
  cpSync(example("binance"), folder, { recursive: true });
  const model = join(folder, "model.onnx");
  const result = await pretick("replay", join(folder, "pipeline.json"), "--synthetic", "--report", model);
  expect(result).toEqual({ code: 2, stdout: "", stderr: expect.stringContaining(INPUT) });
  expect(readFileSync(model)).toEqual(readFileSync(example("binance/model.onnx")));
});

test("an output may not replace what a plugin imports", async () => {
  const { at, words } = desk();
  writeFileSync(at("table.json"), "[1]");
  writeFileSync(at("lookup.cjs"), 'require("./table.json"); module.exports = {};');
  writeFileSync(at("q.json"), JSON.stringify({ features: ["spread"], plugins: ["lookup.cjs"] }));
  const { stderr } = await pretick(...words("replay @q.json --synthetic --context-out @table.json"));
  expect(stderr).toContain(INPUT);
  expect(readFileSync(at("table.json"), "utf8")).toBe("[1]");
});

test("rows in time get the right answers once their number is given", async () => {
  const { y } = await json(...desk().words("run @lag.onnx -i @rows.csv --shape x=8,1 --backend wasm"));
  expect(y.flat()).toEqual([1, 2, 3, 4, 5, 5, 5, 5]);
});
