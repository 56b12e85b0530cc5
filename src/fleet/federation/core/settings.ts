import { z } from "zod";
import { validate } from "../../../base/json-file.ts";

/** Shamir's shares are over a field of 256 elements, so no more nodes can hold one each. */
export const MAX_SECURE_NODES = 255;
const MAX_SIZE = 2 ** 25;

const FIELDS = z.strictObject({
  aggregation: z.enum(["mean", "median", "trimmed"]).default("mean"),
  /** The share of the values that a trimmed mean drops at each end. */
  trim: z.number().gt(0).lt(0.5).default(0.25),
  /** Bits for each value sent: 8 unless given. */
  bits: z.literal([8, 16, 32]).optional(),
  /** The share of the values that is sent, largest first. */
  keep: z.number().gt(0).max(1).default(1),
  /** The greatest Euclidean length of a change. */
  clip: z.number().min(1e-9).max(1e9).optional(),
  /** The standard deviation of the noise on each value, as a multiple of `clip`. */
  noise: z.number().min(0.01).max(1e4).optional(),
  secure: z.boolean().default(false),
  /** A round with fewer changes fails. */
  minNodes: z.int().min(1).optional(),
  maxWeight: z.int().min(1).max(1e9).default(1e6),
});
type Fields = z.output<typeof FIELDS>;

/** The fewest nodes with which the chosen methods protect against anything. */
function fewestNodes({ aggregation, trim, secure }: Fields): number {
  if (aggregation === "trimmed") return Math.floor(1 / trim) + (trim * Math.floor(1 / trim) < 1 ? 1 : 0);
  return secure || aggregation === "median" ? 3 : 1;
}

function conflicts(fields: Fields): string[] {
  const { aggregation, secure, bits, keep, clip, noise, minNodes } = fields;
  const isRobust = aggregation !== "mean";
  const fewest = fewestNodes(fields);
  const withFewer = secure ? "a node could read another's change from the sum" : "no outlier is dropped";
  return [
    secure && isRobust && `"${aggregation}" must see each node's change, which secure aggregation hides: choose one`,
    secure && (bits || keep < 1) && "masked changes look random and do not compress: with secure, omit bits and keep",
    secure && !clip && "secure aggregation sums whole numbers of a fixed range: set clip",
    noise && !clip && "noise hides only a change of bounded length: set clip",
    isRobust && keep < 1 && `"${aggregation}" would drop the few values that each node sends as outliers: omit keep`,
    minNodes && minNodes < fewest && `minNodes must be at least ${fewest}: with fewer, ${withFewer}`,
  ].filter((reason) => typeof reason === "string");
}

/** Refuses methods that do not combine. Its output is JSON, and parses to itself. */
export const SETTINGS = FIELDS.superRefine((fields, context) => {
  for (const message of conflicts(fields)) context.addIssue({ code: "custom", message });
}).transform((fields) => ({ ...fields, minNodes: fields.minNodes ?? Math.max(2, fewestNodes(fields)) }));

export type SettingsInput = z.input<typeof SETTINGS>;
export type Settings = z.output<typeof SETTINGS>;

export const checkSettings = (settings: unknown): Settings => validate(SETTINGS, settings, "federation settings");

const ROUND = z.strictObject({
  /** Names the round and the weights that it starts from. Nodes that were told different ids do not sum together. */
  id: z.string(),
  settings: SETTINGS,
  /** How many values a change has. */
  size: z.int().min(1).max(MAX_SIZE),
});

export type RoundInput = z.input<typeof ROUND>;
export type Round = z.output<typeof ROUND>;

export const checkRound = (round: RoundInput): Round => validate(ROUND, round, "federation round");
