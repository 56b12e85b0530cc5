import { z } from "zod";
import { PretickError } from "../../../base/errors.ts";

/** A plain round has only `update`. A secure one has them all, in this order. */
export const STEPS = ["keys", "deal", "open", "update", "confirm", "unmask"] as const;
export type RoundStep = (typeof STEPS)[number];

/** Sends each node its request, and resolves to the replies that came, by the step's deadline at the latest. */
export type Ask = (step: RoundStep, requests: ReadonlyMap<string, unknown>) => Promise<ReadonlyMap<string, unknown>>;

export type Sign = (message: Uint8Array) => Uint8Array;
/** False for a node that is not of the fleet. The keys that it trusts must not come from the coordinator. */
export type Verify = (node: string, message: Uint8Array, signature: Uint8Array) => boolean;

export const toText = (bytes: Uint8Array): string => Buffer.from(bytes).toString("base64");
export const toBytes = (text: string): Buffer => Buffer.from(text, "base64");

/** Base64 of exactly so many bytes. */
export const bytesOf = (length: number): z.ZodString =>
  z
    .string()
    .length(4 * Math.ceil(length / 3), { abort: true, error: `expected ${length} bytes` })
    .refine((text) => {
      const bytes = toBytes(text);
      return bytes.length === length && toText(bytes) === text;
    }, "expected base64");

export const REFUSAL = z.strictObject({ refused: z.string() });

/** Names only the first fault, and briefly: the sender chose what is quoted. */
export function read<Schema extends z.ZodType>(schema: Schema, message: unknown, what: string): z.output<Schema> {
  const result = schema.safeParse(message);
  if (result.success) return result.data;
  const [{ path, message: fault }] = result.error.issues;
  throw new PretickError(printable([`${what} is malformed`, z.core.toDotPath(path), fault].filter(Boolean).join(": ")));
}

export const printable = (text: string): string => text.slice(0, 200).replace(/\p{C}/gu, " ");
