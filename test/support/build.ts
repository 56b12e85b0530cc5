import { execFileSync } from "node:child_process";
import { join } from "node:path";

/** Threads and processes cannot load TypeScript, so the tests that start them use this build. */
export default function setup(): void {
  const cwd = join(import.meta.dirname, "../..");
  const flags = ["--outDir", "build", "--noCheck", "--declaration", "false"];
  for (const project of [".", "src/fleet/dashboard/client"])
    execFileSync(join(cwd, "node_modules/.bin/tsc"), ["-p", project, ...flags], { cwd });
  // The Python module would take dist/, which may be stale, and which the tests of packing rebuild meanwhile.
  process.env.PRETICK_DIST = join(cwd, "build");
}
