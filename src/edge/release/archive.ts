// A release's plugins and context snapshots, as a zip file in which the modules find each other as they did at home.
import { existsSync, readFileSync } from "node:fs";
import { mkdir, mkdtemp, rename, rm, symlink, writeFile } from "node:fs/promises";
import { dirname, join, relative, resolve, sep } from "node:path";
import { fileURLToPath } from "node:url";
import { unzipSync, zipSync } from "fflate";
import { z } from "zod";
import { PretickError } from "../../base/errors.ts";
import { readJson } from "../../base/json-file.ts";
import { unique } from "../../base/lists.ts";
import { reading } from "../../runtime/files.ts";
import { MAX_FILE_BYTES } from "./release.ts";

export interface FormulaFiles {
  /** The path of each file that the pipeline names, by that name. */
  readonly named: ReadonlyMap<string, string>;
  readonly modules: readonly string[];
  readonly contexts: readonly string[];
}

const OWN_PACKAGE = fileURLToPath(new URL("../../..", import.meta.url));
/** What Node reads of a package.json to find and load a module. The rest is nobody else's business. */
const RESOLVING_KEYS = z.object({
  name: z.unknown().optional(),
  type: z.unknown().optional(),
  main: z.unknown().optional(),
  exports: z.unknown().optional(),
  imports: z.unknown().optional(),
});
/** So that equal files give an equal archive. */
const DATE = new Date(2000, 0, 1);

const foldersAbove = (path: string): string[] =>
  dirname(path) === path ? [] : [dirname(path), ...foldersAbove(dirname(path))];
const isInside = (path: string, folder: string): boolean => relative(folder, path).split(sep)[0] !== "..";

/** The nearest, and for an installed package also the one at its root. */
function manifestsOf(module: string): string[] {
  const found = foldersAbove(module)
    .map((folder) => join(folder, "package.json"))
    .filter((path) => existsSync(path));
  return found.filter((path, i) => i === 0 || path.includes(`${sep}node_modules${sep}`));
}

export function archiveOf({ named, modules }: FormulaFiles): { bytes: Uint8Array; entries: Record<string, string> } {
  const manifests = unique(modules.flatMap(manifestsOf));
  const all = [...modules, ...manifests];
  const root = foldersAbove(all[0] ?? sep).find((folder) => all.every((path) => isInside(path, folder))) ?? sep;
  const others = unique([...named.values()]).filter((path) => !modules.includes(path));
  const nameOf = (path: string): string =>
    others.includes(path)
      ? `contexts/${others.indexOf(path)}.json`
      : ["modules", ...relative(root, path).split(sep)].join("/");
  const files: Record<string, Uint8Array> = {};
  for (const path of [...modules, ...others]) files[nameOf(path)] = reading(path, () => readFileSync(path));
  for (const path of manifests) files[nameOf(path)] ??= Buffer.from(JSON.stringify(readJson(RESOLVING_KEYS, path)));
  const entries = Object.fromEntries([...named].map(([name, path]) => [name, nameOf(path)]));
  return { bytes: zipSync(files, { mtime: DATE }), entries };
}

export function pathInArchive(folder: string, name: string): string {
  const path = resolve(folder, name);
  if (!isInside(path, folder)) throw new PretickError(`its archive names the file ${name}, which lies outside it`);
  return path;
}

/** The folder appears whole, or not at all. */
export async function unpackArchive(bytes: Uint8Array, folder: string): Promise<void> {
  let room = MAX_FILE_BYTES;
  const files = unzipSync(bytes, {
    filter({ originalSize }) {
      room -= originalSize;
      if (room < 0) throw new PretickError("the files of its features hold more than 1 GiB");
      return true;
    },
  });
  await mkdir(dirname(folder), { recursive: true, mode: 0o700 });
  const draft = await mkdtemp(`${folder}.part`);
  // Its modules must take nothing from a package that the node's folder happens to lie in.
  for (const [name, content] of Object.entries({ "package.json": "{}", ...files })) {
    const path = pathInArchive(draft, name);
    await mkdir(dirname(path), { recursive: true });
    await writeFile(path, content, { flush: true });
  }
  await mkdir(join(draft, "node_modules"), { recursive: true });
  await symlink(OWN_PACKAGE, join(draft, "node_modules", "pretick"));
  await rm(folder, { recursive: true, force: true });
  await rename(draft, folder);
}
