// Refuses a command's outputs if writing them would fail, or would destroy another of its files.
import { accessSync, constants, existsSync, readdirSync, readlinkSync, realpathSync, statSync } from "node:fs";
import { basename, dirname, extname, isAbsolute, join, relative, sep } from "node:path";
import { PretickError } from "../../base/errors.ts";
import { type FileFormat, FORMAT_ENDINGS } from "./formats.ts";

export type Use =
  /** `of` is the file that names this one, where the command line does not. */
  | { readonly kind: "input"; readonly path: string; readonly of?: string }
  | { readonly kind: "output"; readonly path: string; readonly format: FileFormat; readonly appends?: boolean }
  /** The command makes it if need be, and writes the paths in it that `writes` accepts. */
  | { readonly kind: "folder"; readonly path: string; readonly writes: (inside: string) => boolean };

/** `by` is the option or argument that gives the path. */
export type NamedUse<Kind = Use["kind"]> = Extract<Use, { kind: Kind }> & { readonly by: string };

/** Linux's limit on a chain of symbolic links. */
const MAX_LINKS = 40;

export function attempt<T>(action: () => T): T | undefined {
  try {
    return action();
  } catch {
    return undefined;
  }
}

const statOf = (path: string) => attempt(() => statSync(path, { bigint: true }));

/** Where a path leads, even if nothing is there yet. `link/..` is not the link's own folder, so only the system shortens it. */
function placeOf(path: string, links = 0): string {
  const real = attempt(() => realpathSync.native(path));
  if (real !== undefined || dirname(path) === path) return real ?? path;
  const folder = placeOf(dirname(path), links);
  const target = links < MAX_LINKS ? attempt(() => readlinkSync(path)) : undefined;
  if (target === undefined) return join(folder, basename(path));
  return placeOf(isAbsolute(target) ? target : folder + sep + target, links + 1);
}

/** Equal for all the names of one file, hard links included. */
function identityOf(path: string): string {
  const stat = statOf(path);
  if (stat) return `${stat.dev}:${stat.ino}`;
  return process.platform === "linux" ? placeOf(path) : placeOf(path).toLowerCase();
}

function refuse({ by, path }: NamedUse, why: string): never {
  throw new PretickError(`${by} ${path}: ${why}`);
}

function requireWritable(use: NamedUse, path: string): void {
  try {
    accessSync(path, constants.W_OK);
  } catch (error) {
    refuse(use, `cannot write to ${path} (${(error as NodeJS.ErrnoException).code})`);
  }
}

/** The folders that making `path` would add, innermost first. */
const missingFolders = (path: string): string[] => (existsSync(path) ? [] : [path, ...missingFolders(dirname(path))]);

function checkFolder(folder: NamedUse<"folder">): void {
  const outermost = missingFolders(folder.path).at(-1);
  const present = outermost === undefined ? folder.path : dirname(outermost);
  if (!statOf(present)?.isDirectory()) refuse(folder, `${present} is a file, and a folder is needed there`);
  requireWritable(folder, present);
}

function checkOutput(output: NamedUse<"output">, foldersToCome: readonly string[]): void {
  const { path, format, appends } = output;
  const stat = statOf(path);
  if (stat?.isDirectory() || path.endsWith(sep) || foldersToCome.includes(identityOf(path)))
    refuse(output, "this is a folder; name a file");
  if (stat && !stat.isFile() && !appends) refuse(output, "this is a device or a pipe; name a file");

  const ending = extname(path).toLowerCase();
  if (!format.endings.includes(ending) && (format.chosenByEnding || FORMAT_ENDINGS.has(ending)))
    refuse(output, `this is written as ${format.name}, so the name must end in ${format.endings.join(" or ")}`);

  const folder = dirname(path);
  if (foldersToCome.includes(identityOf(folder))) return;
  if (!statOf(folder)?.isDirectory()) refuse(output, `there is no folder ${folder}; make it first`);
  requireWritable(output, stat && appends ? path : folder);
}

/** Tells whether writing `use` would change the file at another path. */
function reachOf(use: NamedUse<"output" | "folder">): (path: string) => boolean {
  const own = identityOf(use.path);
  if (use.kind === "output") return (path) => identityOf(path) === own;
  const entries = attempt(() => readdirSync(use.path)) ?? [];
  const written = entries.filter(use.writes).map((entry) => identityOf(use.path + sep + entry));
  return (path) => {
    const inside = relative(placeOf(use.path), placeOf(path));
    return written.includes(identityOf(path)) || (!inside.startsWith(`..${sep}`) && use.writes(inside));
  };
}

function describeClash(other: NamedUse): string {
  if (other.kind !== "input") return `another output (${other.by})`;
  return `an input (${other.of === undefined ? other.by : `part of ${other.of}`})`;
}

/** Refuses outputs that would destroy an input or each other, could not be written, or have another format's ending. */
export function checkUses(uses: readonly NamedUse[]): void {
  const written = uses.filter((use) => use.kind !== "input");
  for (const use of written) {
    if (use.path === "") throw new PretickError(`${use.by} is empty: give it a name`);
    const reaches = reachOf(use);
    const other = uses.find((other) => other !== use && reaches(other.path));
    if (other) refuse(use, `${other.path} is also ${describeClash(other)}, and would be lost; choose another name`);
  }
  const folders = written.filter((use) => use.kind === "folder");
  for (const folder of folders) checkFolder(folder);
  const foldersToCome = folders.flatMap(({ path }) => missingFolders(path)).map(identityOf);
  for (const use of written) if (use.kind === "output") checkOutput(use, foldersToCome);
}
