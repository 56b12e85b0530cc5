import { PretickError } from "../../base/errors.ts";

export interface FeatureCall {
  readonly name: string;
  readonly args: readonly string[];
}

/** Splits "zscore(ofi(1s), 30s)" into its name and its arguments' texts. */
export function parseCall(text: string): FeatureCall {
  const [, name, inside] = /^\s*(\w+)\s*(?:\((.*)\))?\s*$/.exec(text) ?? [];
  if (name === undefined) throw new PretickError("write it as name or name(argument, ...)");
  if (!inside?.trim()) return { name, args: [] };
  const args = [""];
  let open = 0;
  for (const char of inside) {
    if (char === "(") open++;
    if (char === ")" && --open < 0) break;
    if (char === "," && open === 0) args.push("");
    else args[args.length - 1] += char;
  }
  if (open !== 0) throw new PretickError("its brackets do not match");
  return { name, args: args.map((arg) => arg.trim()) };
}

/** Spaces next to brackets and commas mean nothing. */
export const canonicalName = (text: string): string => text.trim().replace(/\s*([(),])\s*/g, "$1");
