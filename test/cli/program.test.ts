import { readFileSync } from "node:fs";
import { join } from "node:path";
import type { Command } from "commander";
import { buildSync } from "esbuild";
import { expect, test } from "vitest";
import { createProgram } from "../../src/cli/program.ts";
import { pretick } from "../support/command.ts";
import { example, ROOT } from "../support/scratch.ts";

const leaves = (command: Command, path: string[] = []): [string, Command][] =>
  command.commands.length === 0
    ? [[path.join(" "), command]]
    : command.commands.flatMap((child) => leaves(child, [...path, child.name()]));

test.each(leaves(createProgram()))("`pretick %s` takes --json, and docs/cli.md lists it", (name, { options }) => {
  expect(options.map(({ long }) => long)).toContain("--json");
  expect(readFileSync(join(ROOT, "docs/cli.md"), "utf8")).toContain(`\`${name}\``);
});

test("--help loads no library but commander, and none of the compiler", () => {
  const { inputs } = buildSync({
    ...{ absWorkingDir: ROOT, entryPoints: ["src/cli/main.ts"], packages: "external", platform: "node", format: "esm" },
    ...{ bundle: true, write: false, metafile: true },
  }).metafile;
  const loaded = new Set(["src/cli/main.ts", "src/cli/program.ts"]);
  for (const file of loaded)
    for (const { path, kind } of inputs[file]?.imports ?? []) if (kind === "import-statement") loaded.add(path);
  expect([...loaded].filter((path) => !/^(src\/|node:)/.test(path))).toEqual(["commander"]);
  expect([...loaded].filter((path) => /^src\/(compiler|formats|graph|kernels|passes|targets)\//.test(path))).toEqual(
    [],
  );
});

test.each([
  [["run", example("signal.onnx")], /^pretick: required option/],
  [["fleet", "enroll", "--nothing"], /^pretick: unknown option/],
  [["bench", example("binance/pipeline.json")], /^pretick: .* is not a model. Give a pipeline file to `replay`/],
  [["replay", example("signal.onnx"), "--synthetic"], /^pretick: .* is a model: give a pipeline file/],
])("%j is refused in the same form as any other fault", async (args, message) => {
  expect(await pretick(...args)).toEqual({ code: 2, stdout: "", stderr: expect.stringMatching(message) });
});
