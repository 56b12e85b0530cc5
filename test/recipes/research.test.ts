import { join } from "node:path";
import { expect, test } from "vitest";
import { PRETICK_PYTHON, runPython } from "../ship/python.ts";
import { example, scratchFolder } from "../support/scratch.ts";
import { describeShared, SHARED } from "../support/shared.ts";
import { describeWith } from "../support/tools.ts";

const MODULES = "hftbacktest lightgbm polars torch";
const TOOLS = [
  `${PRETICK_PYTHON} -c "from importlib.util import find_spec; assert all(map(find_spec, '${MODULES}'.split()))"`,
  "hash make cc",
];

describeWith(TOOLS, "the research example", () =>
  describeShared("on real recordings", () => {
    test("trains models that predict the later day, have the same bits in C, and drive hftbacktest", () => {
      const out = scratchFolder();
      const printed = runPython(out, [example("research/notebook.py"), join(SHARED, "market/binance"), "."]);
      const numberAfter = (words: string): number => Number.parseFloat(printed.split(words)[1].replaceAll(",", ""));
      for (const name of ["trees", "gru"]) {
        expect(numberAfter(`${name}: scores correlate`)).toBeGreaterThan(0.15);
        expect(numberAfter(`${name}: C gives the same bits for`)).toBeGreaterThan(50_000);
      }
      expect(runPython(out, [example("research/backtest.py"), "."])).toMatch(/^\d{2,} fills made/);
      runPython(out, [join(import.meta.dirname, "check_fills.py")]);
    });
  }),
);
