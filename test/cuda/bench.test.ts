import { execFileSync } from "node:child_process";
import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { ROOT, scratchFolder } from "../support/scratch.ts";
import { execute } from "../support/tools.ts";
import { describeOnStandIn, standIn } from "./stand-in.ts";

const PYTHON = process.env.PRETICK_PYTHON ?? "python3";

describeOnStandIn(
  "the folder that bench/cuda prepares",
  () => {
    test("checks its bundles against PyTorch, and notices other weights", () => {
      const folder = scratchFolder();
      const name = "lstm_window_5";
      execute(ROOT, "node", "--import", "tsx", "bench/cuda/prepare.ts", folder, name, "--resident", name);
      const env = { ...process.env, LD_LIBRARY_PATH: standIn.folder };
      const check = () => execFileSync(PYTHON, [join(folder, "run.py"), "--only-answers"], { env, encoding: "utf8" });
      expect(check().match(/passes/g)).toHaveLength(3);

      const networks = join(folder, "networks.py");
      writeFileSync(networks, readFileSync(networks, "utf8").replace("RandomState(0)", "RandomState(1)"));
      expect(check).toThrow(expect.objectContaining({ stdout: expect.stringContaining("FAILS") }));
    });
  },
  `${PYTHON} -c "import torch, onnx"`,
);
