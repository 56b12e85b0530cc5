import { z } from "zod";
import { NAME } from "../../edge/internal.ts";
import type { Keyring } from "../trust/keyring.ts";
import { SIGNED } from "../trust/keys.ts";
import { SETTINGS, STEPS, type Verify } from "./core/index.ts";

/** A change from a handful of rows would give them away, so no coordinator can ask for one. */
export const LEAST_ROWS = 1000;
export const MOST_ROWS = 200_000;

export const TRAINING = z.strictObject({
  /** How many of its latest labelled rows each node trains on. */
  rows: z.int().min(LEAST_ROWS).max(MOST_ROWS).default(20_000),
  epochs: z.int().min(1).max(100).default(2),
  learningRate: z.number().positive().default(1e-3),
  /** FedProx's μ. 0 is FedAvg. */
  proximal: z.number().nonnegative().default(0),
  layers: z.array(z.string()).min(1).optional(),
});
export type Training = z.output<typeof TRAINING>;

export const REQUEST = z.object({
  node: NAME,
  pipeline: NAME,
  /** The release whose weights all start from. The round's id ends with its id. */
  base: SIGNED,
  training: TRAINING,
  round: z.object({ id: z.string(), settings: SETTINGS, size: z.int() }),
  step: z.enum(STEPS),
  request: z.unknown(),
  expires: z.number(),
});
export type Request = z.output<typeof REQUEST>;

export const REPLY = z.object({ id: z.string(), step: z.enum(STEPS), reply: z.unknown() });

/** For the keys that nodes agree on among themselves. They come from the keyring, not from the coordinator. */
export function peerVerifier(keyring: Keyring): Verify {
  return (node, message, signature) => {
    const key = keyring.holders.find(({ name }) => name === node)?.key;
    const text = JSON.stringify(Buffer.from(message).toString("base64"));
    return (
      key !== undefined &&
      keyring.accepts("secret", { key, text, signature: Buffer.from(signature).toString("base64url") })
    );
  };
}
