import { readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { ROOT, scratchFolder } from "../support/scratch.ts";
import { describeWith, execute } from "../support/tools.ts";
import { jsonOf } from "./fixtures.ts";

const PYTHON = process.env.PRETICK_PYTHON ?? "python3";

/** The names that are gone, each with the words of its upgrade step in CHANGELOG.md. */
const REMOVED = {
  "market columns": "call `market.setColumn`",
  "pretick fleet rollout --drift-rate": "drop it from `fleet rollout`",
  "pretick serve --drift-rate": "Replace `serve --drift-rate`",
};

describeWith([`${PYTHON} -c "import numpy"`], "the names in the manual of 0.1.0", () => {
  test("are still there, or have an upgrade step", () => {
    // In a process of its own, since Vitest would transform every module of the build.
    const args = JSON.stringify([ROOT, join(ROOT, "build"), scratchFolder(), PYTHON]);
    const program = `import { namesOf } from "./test/released/names.ts"; console.log(JSON.stringify(await namesOf(...${args})));`;
    const today = new Set(
      JSON.parse(execute(ROOT, process.execPath, "--import", "tsx", "--input-type=module", "-e", program)),
    );
    expect(jsonOf("names.json").filter((name: string) => !today.has(name))).toEqual(Object.keys(REMOVED));
    const changelog = readFileSync(join(ROOT, "CHANGELOG.md"), "utf8");
    expect(Object.values(REMOVED).filter((step) => !changelog.includes(step))).toEqual([]);
  });
});
