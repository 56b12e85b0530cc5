// Runs the manual's examples as a reader would: each page in a new project, from top to bottom.
import { expect, test } from "vitest";
import { describeWith } from "../support/tools.ts";
import { EXCUSED, examplesOf, excuseFor, PAGES, runExample, TOOLS } from "./pages.ts";
import { newProject, run } from "./project.ts";

/** The guide runs some thirty programs, on cores that the other suites are using too. */
const PAGE_MILLIS = 600_000;

describeWith(TOOLS, "the examples of", () => {
  for (const page of PAGES) {
    const examples = examplesOf(page);
    const runnable = examples.filter((example) => !excuseFor(example));
    for (const example of examples.filter(excuseFor))
      test.skip(`${page}, but for \`${example.code.split("\n")[0]}\`: ${excuseFor(example)}`);
    if (runnable.length === 0) continue;
    test(page, { timeout: PAGE_MILLIS }, async () => {
      const folder = newProject();
      for (const example of runnable) await runExample(folder, example);
    });
  }
});

test("every excuse is still needed", () => {
  const examples = PAGES.flatMap(examplesOf);
  expect(EXCUSED.filter(([pattern]) => !examples.some(({ code }) => pattern.test(code)))).toEqual([]);
});

test("an example that fails is noticed", async () => {
  await expect(run(newProject(), "pretick run missing.onnx --input examples/ticks.csv")).rejects.toThrow(
    "exited with 2",
  );
});
