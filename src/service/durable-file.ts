import { open, writeFile } from "node:fs/promises";
import { dirname } from "node:path";
import { replaceFile } from "../runtime/files.ts";

/** Writes a private file atomically, so that it survives a power cut. */
export async function writeDurably(path: string, content: string | Uint8Array): Promise<void> {
  await replaceFile(path, (draft) => writeFile(draft, content, { flag: "wx", flush: true, mode: 0o600 }));
  const folder = await open(dirname(path));
  await folder.sync().finally(() => folder.close());
}
