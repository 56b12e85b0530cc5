import { cpSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { scratchFolder } from "../support/scratch.ts";

/** One of the models that `models/make.py` writes. */
export const tiny = (name: string) => join(import.meta.dirname, "models", name);
export const answersOf = (name: string) => JSON.parse(readFileSync(join(tiny(name), "answers.json"), "utf8"));

/** A copy of it, with some settings changed. */
export function variant(name: string, changes: object = {}, file = "config.json") {
  const folder = scratchFolder();
  cpSync(tiny(name), folder, { recursive: true });
  const path = join(folder, file);
  writeFileSync(path, JSON.stringify({ ...JSON.parse(readFileSync(path, "utf8")), ...changes }));
  return folder;
}
