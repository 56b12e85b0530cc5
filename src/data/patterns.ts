// A shell leaves the pattern in `eth=data/*.gz` as it is, since no file's name begins with `eth=`.
import { existsSync, readdirSync, statSync } from "node:fs";
import { basename, dirname, join } from "node:path";
import { reading } from "../runtime/files.ts";

const WILDCARD = /[*?]/;

function namesLike(pattern: string, folder: string): string[] {
  if (!WILDCARD.test(pattern)) return existsSync(join(folder, pattern)) ? [pattern] : [];
  const parts = [...pattern].map((char) => ({ "*": ".*", "?": "." })[char] ?? char.replace(/[$()+.[\\\]^{|}]/, "\\$&"));
  const shape = new RegExp(`^${pattern.startsWith(".") ? "" : "(?!\\.)"}${parts.join("")}$`, "su");
  return reading(folder, () => readdirSync(folder))
    .filter((name) => shape.test(name))
    .sort();
}

/** The paths that fit a pattern with `*` and `?`, in the order of their names. Any other path stands for itself. */
export function pathsLike(pattern: string): string[] {
  if (!WILDCARD.test(pattern) || existsSync(pattern)) return [pattern];
  return pathsLike(dirname(pattern))
    .filter((folder) => existsSync(folder) && statSync(folder).isDirectory())
    .flatMap((folder) => namesLike(basename(pattern), folder).map((name) => join(folder, name)));
}
