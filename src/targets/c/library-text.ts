// The pieces of a C library's text. Users' names enter it only through `quote`, `asComment` and `identifiersFor`.
import { range } from "../../base/lists.ts";
import { ALIGNMENT } from "../../base/machine.ts";

/** A function of the library. The header declares it and the source defines it. */
export interface CFunction {
  readonly comment?: string;
  readonly head: string;
  readonly body: readonly string[];
}

/** A handle's type, the constants that go with it, and its functions. */
export interface CHandle {
  readonly type: string;
  readonly fields: string;
  /** What the header declares ahead of the functions. */
  readonly declarations: readonly string[];
  readonly functions: readonly CFunction[];
}

const MAX_NAME_LENGTH = 40;
const BYTES_PER_LINE = 1024;

/** Only letters, digits and harmless marks stand for themselves, so no text can end a string or a comment. */
export function quoteBytes(bytes: Uint8Array): string {
  const escaped = Buffer.from(bytes)
    .toString("latin1")
    .replace(/[^\w .,:;()[\]-]/g, (char) => `\\${char.charCodeAt(0).toString(8).padStart(3, "0")}`);
  return `"${escaped}"`;
}

/** A string, because compilers read one far faster than a list of numbers. */
export function printBytes(symbol: string, bytes: Uint8Array): string {
  const lines = range(Math.ceil(bytes.length / BYTES_PER_LINE)).map((i) =>
    quoteBytes(bytes.subarray(i * BYTES_PER_LINE, (i + 1) * BYTES_PER_LINE)),
  );
  return `_Alignas(${ALIGNMENT}) const char ${symbol}[] = ""\n${lines.join("\n")};\n`;
}

export const quote = (text: string): string => quoteBytes(new TextEncoder().encode(text));

/** Keeps more of a sentence readable than `quote` does, but nothing that could end the comment or join its lines. */
export const asComment = (text: string): string => `/* ${text.replace(/[^\w .,:;()[\]{}"'-]/g, "_")} */`;

export const asIdentifier = (text: string): string => (text.toLowerCase().match(/[a-z0-9]+/g) ?? []).join("_");

/** Each name as part of an identifier. If any would be empty or clash, all go by their position. */
export function identifiersFor(names: readonly string[]): string[] {
  const ids = names.map((name) => asIdentifier(name).slice(0, MAX_NAME_LENGTH));
  const usable = !ids.includes("") && new Set(ids).size === ids.length;
  return ids.map((id, i) => (usable ? id : `${i}`));
}

export const enumOf = (items: readonly string[]): string => `enum {\n  ${items.join(",\n  ")}\n};`;
