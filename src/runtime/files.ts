import { randomUUID } from "node:crypto";
import { readFileSync } from "node:fs";
import { rename, rm, writeFile } from "node:fs/promises";
import { fileURLToPath } from "node:url";
import { types } from "node:util";
import { crc32 } from "node:zlib";
import { PretickError } from "../base/errors.ts";
import { type Artifact, type BundledPipeline, encodeBundle } from "./bundle.ts";
import { show } from "./values.ts";

/** A model's path, or its bytes. */
export type ModelSource = string | URL | Uint8Array | ArrayBuffer;

export function reading<T>(what: string, read: () => T): T {
  try {
    return read();
  } catch (cause) {
    throw new PretickError(`cannot read ${what}: ${(cause as Error).message}`, { cause });
  }
}

export function readSource(source: ModelSource): { bytes: Uint8Array; path?: string } {
  if (types.isUint8Array(source)) return { bytes: source };
  if (types.isArrayBuffer(source)) return { bytes: new Uint8Array(source) };
  if (source instanceof URL) return readSource(reading("the model", () => fileURLToPath(source)));
  if (typeof source !== "string") throw new PretickError(`a model is a path or bytes, not ${show(source)}`);
  return { bytes: reading(`the model ${source}`, () => readFileSync(source)), path: source };
}

/** The file appears whole, or stays as it was. `write` makes it under another name. */
export async function replaceFile(path: string, write: (draft: string) => Promise<void>): Promise<void> {
  const draft = `${path}.${randomUUID()}.part`;
  try {
    await write(draft);
    await rename(draft, path);
  } catch (cause) {
    await rm(draft, { force: true }).catch(() => {});
    if (!(cause instanceof Error && "syscall" in cause)) throw cause;
    throw new PretickError(`cannot write ${path}: ${cause.message.replace(draft, path)}`, { cause });
  }
}

/** Writes builds of one model as a bundle, with its pipeline if it has one, and returns its size. */
export async function saveBundle(
  path: string | URL,
  artifacts: readonly Artifact[],
  pipeline?: BundledPipeline,
): Promise<number> {
  if (path instanceof URL) return saveBundle(fileURLToPath(path), artifacts, pipeline);
  if (typeof path !== "string") throw new PretickError(`a bundle is saved to a path, not ${show(path)}`);
  const bytes = encodeBundle(artifacts, crc32, pipeline);
  await replaceFile(path, (draft) => writeFile(draft, bytes, { flag: "wx", flush: true }));
  return bytes.length;
}
