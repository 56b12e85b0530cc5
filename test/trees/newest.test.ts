import { readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, it } from "vitest";
import { compile } from "../../src/index.ts";
import { scratchFolder } from "../support/scratch.ts";
import { describeWith, execute } from "../support/tools.ts";
import { type Case, errorsOn } from "./fixtures.ts";

const PYTHON = process.env.PRETICK_TREES ?? "false";

describeWith([`${PYTHON} --version`], "the newest XGBoost and LightGBM, from `.ci/python trees`", () => {
  it("answer as their models do here", { timeout: 300_000 }, async () => {
    const folder = scratchFolder();
    execute(folder, PYTHON, join(import.meta.dirname, "newest.py"), folder);
    const cases: Case[] = JSON.parse(readFileSync(join(folder, "cases.json"), "utf8"));
    expect(cases.length).toBeGreaterThan(60);
    for (const example of cases) {
      const bytes = readFileSync(join(folder, example.file));
      // WebAssembly spares a run of the C compiler for each.
      const errors = errorsOn({ ...example, options: { ...example.options, backend: "wasm" } }, bytes);
      expect.soft(await errors.catch(String), example.name).toEqual([]);
      if (example.options.categories) await expect(compile(bytes)).rejects.toThrow(/40000, 7, 300.*values or codes/);
    }
  });
});
