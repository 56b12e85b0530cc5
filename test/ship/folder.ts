import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { afterAll } from "vitest";

/** A folder that the tests of a suite share, and that goes when they have ended. */
export function suiteFolder(): string {
  const folder = mkdtempSync(join(tmpdir(), "pretick-test-"));
  afterAll(() => rmSync(folder, { recursive: true, force: true }));
  return folder;
}
