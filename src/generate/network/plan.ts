// What the compiled code of a network and its caller agree on: sizes, names and layout.
import { PretickError } from "../../base/errors.ts";
import { roundUp } from "../../base/lists.ts";
import type { PackedFormat } from "../../graph/packed-format.ts";
import type { Architecture } from "../model/architecture.ts";

export const PRECISIONS = ["float32", "bfloat16", "int8", "int4"] as const;
export type NetworkPrecision = (typeof PRECISIONS)[number];

export const isInteger = (precision: NetworkPrecision): boolean => precision === "int8" || precision === "int4";
export const PACKED_FORMATS: Partial<Record<NetworkPrecision, PackedFormat>> = {
  bfloat16: "bfloat16",
  int4: "nibbles",
};

/** What to compile. No weight's value enters the code, so models of one shape share it. */
export interface NetworkPlan {
  readonly architecture: Architecture;
  readonly precision: NetworkPrecision;
  readonly context: number;
  /** A pass takes one of these numbers of tokens. They rise from 1 to `MOST_ROWS`. */
  readonly rowCounts: readonly number[];
}

export const MOST_ROWS = 32;
/** The most tokens of a pass that can have logits. */
export const MOST_SCORED = 16;
/** Attention takes this many positions at a time. */
export const BLOCK = 64;

/** Token `t` is in bin `t % bins`. The network finds each bin's peak and mass, so a sampler looks into few of them. */
export const BIN = 64;
export const paddedVocabulary = ({ vocabulary }: Architecture): number => roundUp(vocabulary, BIN);

/** Integer weights and inputs have a scale for each group of channels. */
export function groupOf(depth: number): number {
  const group = [64, 32, 16, 8].find((size) => depth % size === 0);
  if (!group) throw new PretickError(`int8 and int4 need widths that are multiples of 8, and this model has ${depth}`);
  return group;
}

export type NormName = "attentionNorm" | "feedForwardNorm" | "finalNorm";
export type LinearName = "attend" | "mix" | "gate" | "up" | "down" | "head";

export interface Linear {
  readonly columns: number;
  readonly depth: number;
  readonly biased: boolean;
}

export function linearOf({ architecture, precision }: NetworkPlan, name: LinearName): Linear {
  const { width, inner, heads, keyHeads, headWidth, biases } = architecture;
  const shapes: Record<LinearName, [columns: number, depth: number, biased: boolean]> = {
    attend: [(heads + 2 * keyHeads) * headWidth, width, biases.attention],
    mix: [width, heads * headWidth, biases.attention],
    gate: [inner, width, biases.feedForward],
    up: [inner, width, biases.feedForward],
    down: [width, inner, biases.feedForward],
    // Its bias rules out the padding.
    head: [paddedVocabulary(architecture), width, true],
  };
  const [columns, depth, biased] = shapes[name];
  return { columns, depth, biased: biased || isInteger(precision) };
}

/** An integer layer takes `(x - centre) · smoothQuantScale`, and its `matrix` has `scales`. */
export type WeightName =
  `${NormName}.${"gain" | "bias"}` | `${LinearName}.${"matrix" | "bias" | "scales" | "centre" | "smoothQuantScale"}`;

/** Those after the last layer exist once. */
export const isFinal = (name: string): boolean => name.startsWith("head") || name.startsWith("finalNorm");

/** A tensor of 4-byte words that each layer has one of: the first is at `offset` bytes, and each is `length` words. */
export interface Span {
  readonly offset: number;
  readonly length: number;
}

export type WordName = "position" | "blocks" | "firstScored";
export type PortName = "rows" | "positions" | "cosines" | "sines" | "sharpness" | "logits" | "peaks" | "masses";

/** Where everything lies in a compiled network's weights and memory. */
export interface NetworkLayout {
  /** What the weights begin with. */
  readonly constants: Uint8Array;
  readonly weightBytes: number;
  readonly memoryBytes: number;
  readonly weights: Partial<Record<WeightName, Span>>;
  readonly ports: Record<PortName | WordName, Span>;
  /** Where a survey leaves the inputs of each product. */
  readonly surveyed: Partial<Record<LinearName, Span>>;
}

/** `layers` runs tokens through all layers, and `head` scores some. `survey` does both, as far as to record inputs. */
export type NetworkStage = "layers" | "head" | "survey";

export const entryOf = (network: number, stage: NetworkStage, rows: number): string =>
  `network${network}_${stage}${rows}`;
