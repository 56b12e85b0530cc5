import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { test, vi } from "vitest";
import { json } from "../support/command.ts";
import { example, scratchFolder } from "../support/scratch.ts";
import { describeShared, SHARED } from "../support/shared.ts";
import { describeWith } from "../support/tools.ts";
import { PRETICK_PYTHON, runPython } from "./python.ts";

describeWith([`${PRETICK_PYTHON} -c "import polars, pyarrow"`], "the study in Python", () =>
  describeShared("on real recordings", () => {
    test("agrees with polars and with the command", async () => {
      const [folder, recordings] = [scratchFolder(), join(SHARED, "market/binance")];
      const inverse = join(recordings, "cm_btcusd_perp_20240808.gz");
      const found = await json("replay", example("binance/pipeline.json"), inverse, "--service", "2us");
      writeFileSync(join(folder, "command.json"), JSON.stringify(found));
      vi.stubEnv("RECORDINGS", recordings);
      runPython(folder, ["-m", "unittest", "test_study"]);
    });
  }),
);
