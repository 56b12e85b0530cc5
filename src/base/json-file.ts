import { readFileSync } from "node:fs";
import { z } from "zod";
import { PretickError } from "./errors.ts";

export function validate<Schema extends z.ZodType>(schema: Schema, value: unknown, source: string): z.output<Schema> {
  const result = schema.safeParse(value);
  if (result.success) return result.data;
  const faults = result.error.issues.map(({ path, message }) => [z.core.toDotPath(path), message].filter(Boolean));
  throw new PretickError(`${source}: ${faults.map((fault) => fault.join(": ")).join("; ")}`);
}

export function parseJson<Schema extends z.ZodType>(schema: Schema, text: string, source: string): z.output<Schema> {
  try {
    return validate(schema, JSON.parse(text), source);
  } catch (cause) {
    throw cause instanceof SyntaxError ? new PretickError(`${source} is not JSON: ${cause.message}`, { cause }) : cause;
  }
}

export const readJson = <Schema extends z.ZodType>(schema: Schema, path: string): z.output<Schema> =>
  parseJson(schema, new TextDecoder().decode(readFileSync(path)), path);
