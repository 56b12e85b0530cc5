import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { onTestFinished } from "vitest";
export const ROOT = join(import.meta.dirname, "../..");
export const example = (name) => join(ROOT, "examples", name);
/** A folder that goes when the current test ends. */
export function scratchFolder() {
  const folder = mkdtempSync(join(tmpdir(), "pretick-test-"));
  onTestFinished(() => rmSync(folder, { recursive: true, force: true }));
  return folder;
}
export function scratchFile(name, content) {
  const path = join(scratchFolder(), name);
  writeFileSync(path, content);
  return path;
}
