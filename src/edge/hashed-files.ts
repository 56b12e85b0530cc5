import { existsSync, readFileSync } from "node:fs";
import { readdir, rm } from "node:fs/promises";
import { join } from "node:path";
import { reading } from "../runtime/files.ts";
import { writeDurably } from "../service/durable-file.ts";
import { type FileRef, requireIntact } from "./release/release.ts";

/** A folder whose entries are named by their hashes. */
export class HashedFiles {
  readonly folder: string;

  constructor(folder: string) {
    this.folder = folder;
  }

  has({ hash }: FileRef): boolean {
    return existsSync(join(this.folder, hash));
  }

  read(file: FileRef): Uint8Array {
    const path = join(this.folder, file.hash);
    return requireIntact(
      file,
      reading(path, () => readFileSync(path)),
    );
  }

  write(file: FileRef, bytes: Uint8Array): Promise<void> {
    return writeDurably(join(this.folder, file.hash), requireIntact(file, bytes));
  }

  /** Also removes what a crash left half written. */
  async keepOnly(files: readonly FileRef[]): Promise<void> {
    for (const name of existsSync(this.folder) ? await readdir(this.folder) : [])
      if (!files.some(({ hash }) => hash === name)) await rm(join(this.folder, name), { recursive: true, force: true });
  }
}
