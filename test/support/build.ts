import { execFileSync } from "node:child_process";
import { join } from "node:path";

/** Threads and processes cannot load TypeScript, so the tests that start them use this build. */
export default function setup(): void {
  const cwd = join(import.meta.dirname, "../..");
  execFileSync(join(cwd, "node_modules/.bin/tsc"), ["--outDir", "build", "--noCheck", "--declaration", "false"], {
    cwd,
  });
  // The Python module would take dist/, which may be stale, and which the tests of packing rebuild meanwhile.
  process.env.PRETICK_DIST = join(cwd, "build");
}
