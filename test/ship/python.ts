import { spawnSync } from "node:child_process";
import { join } from "node:path";
import { expect } from "vitest";
import { ROOT } from "../support/scratch.ts";

export const { PRETICK_PYTHON = "python3" } = process.env;
export const hasNumpy = (python = PRETICK_PYTHON): string => `${python} -c "import numpy"`;

/** Runs Python with this repository's module on its path, and expects it to succeed. */
export function runPython(cwd: string, args: readonly string[], python = PRETICK_PYTHON): string {
  const env = { ...process.env, PYTHONPATH: join(ROOT, "python") };
  const { status, stdout, stderr } = spawnSync(python, ["-B", ...args], {
    cwd,
    env,
    encoding: "utf8",
    maxBuffer: 1 << 26,
  });
  expect(status, stderr).toBe(0);
  return stdout;
}
