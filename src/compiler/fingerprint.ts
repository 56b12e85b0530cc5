// Ties entries of the cache to the code, toolchain and CPU that made them.

import { readdirSync, readFileSync } from "node:fs";
import { extname, join } from "node:path";
import { deserialize, serialize } from "node:v8";
import { hostCpu } from "../runtime/host.ts";
import type { Toolchain } from "../targets/c/toolchain.ts";
import { type Cache, digest, entryName } from "./cache.ts";

/** Hashes the tree that this file is in, sources or build: a version number would miss edits. */
function hashOwnCode(): string {
  const root = join(import.meta.dirname, "..");
  const files = readdirSync(root, { recursive: true, encoding: "utf8" });
  const modules = files.filter((file) => extname(file) === extname(import.meta.filename)).sort();
  return digest(...modules.flatMap((file) => [file, readFileSync(join(root, file))]));
}

const CODE_AT_LOAD = hashOwnCode();

/** The compiler loads on demand, so after an edit this process may hold a mixture that no key describes. */
export const ownCodeChanged = (): boolean => hashOwnCode() !== CODE_AT_LOAD;

/** All that decides what comes of compiling, apart from the model and its options. */
export function fingerprint(toolchain?: Toolchain): string {
  return digest(CODE_AT_LOAD, JSON.stringify(toolchain ?? null), hostCpu(), process.versions.v8);
}

interface CacheKey {
  readonly kind: string;
  /** All that the value depends on, apart from the fingerprint. */
  readonly parts: readonly (string | Uint8Array)[];
  readonly toolchain?: Toolchain;
}

/** What `make` gave for this key before, or gives now. It is stored unless `shouldStore` then says otherwise. */
export async function cachedValue<T>(
  cache: Cache | undefined,
  { kind, parts, toolchain }: CacheKey,
  make: () => Promise<T>,
  shouldStore = (): boolean => true,
): Promise<T> {
  if (!cache) return make();
  const name = entryName(digest(...parts, fingerprint(toolchain)), kind);
  const stored = await cache.read(name);
  if (stored) return deserialize(stored);
  const value = await make();
  if (shouldStore() && !ownCodeChanged()) await cache.write(name, serialize(value));
  return value;
}
