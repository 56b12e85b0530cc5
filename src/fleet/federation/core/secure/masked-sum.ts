import type { Update } from "../aggregation.ts";
import { lengthLimit, lengthOf } from "../noise.ts";
import type { Round } from "../settings.ts";
import { keystream } from "./primitives.ts";

/** 48 bits: enough for a weight times a value, summed over the nodes, and exact in a double. */
const WIDTH = 6;
const MODULUS = 2 ** (8 * WIDTH);
/** Zeros that follow the values and the weight. If they do not sum to zero, some mask did not cancel. */
const CHECK_WORDS = 2;

export const maskedLength = ({ size }: Round): number => WIDTH * (size + 1 + CHECK_WORDS);

/** A weighted change as whole numbers modulo 2^48, in which uniform masks hide it perfectly. */
export class MaskedSum {
  readonly bytes: Buffer;
  private readonly round: Round;
  /** What 1 stands for. All the nodes together fill a quarter of the range on each side of zero. */
  private readonly unit: number;

  constructor(round: Round, nodes: number) {
    this.bytes = Buffer.alloc(maskedLength(round));
    this.round = round;
    this.unit = (lengthLimit(round) * this.maxWeight * nodes) / (MODULUS / 4);
  }

  private get maxWeight(): number {
    return this.round.settings.noise ? 1 : this.round.settings.maxWeight;
  }

  private word(i: number): number {
    return this.bytes.readIntLE(WIDTH * i, WIDTH);
  }

  private addWord(i: number, value: number): void {
    this.bytes.writeUIntLE((this.word(i) + value + 2 * MODULUS) % MODULUS, WIDTH * i, WIDTH);
  }

  addUpdate({ change, weight }: Update): void {
    for (let i = 0; i < change.length; i++) this.addWord(i, Math.round((change[i] * weight) / this.unit));
    this.addWord(change.length, weight);
  }

  add(words: Buffer, sign = 1): void {
    for (let i = 0; i < words.length / WIDTH; i++) this.addWord(i, sign * words.readIntLE(WIDTH * i, WIDTH));
  }

  addMask(key: Uint8Array, sign: number): void {
    this.add(keystream(key, this.bytes.length), sign);
  }

  /** The weighted mean of `count` unmasked updates, unless no honest nodes could have sent this sum. */
  mean(count: number): Update | undefined {
    const { size } = this.round;
    const weight = this.word(size);
    const hasCancelled = this.bytes.subarray(WIDTH * (size + 1)).every((byte) => byte === 0);
    if (!hasCancelled || weight < count || weight > count * this.maxWeight) return undefined;
    const change = new Float32Array(size).map((_, i) => (this.word(i) * this.unit) / weight);
    const rounding = (Math.sqrt(size) * this.unit * count) / weight;
    return lengthOf(change) <= lengthLimit(this.round) * (1 + 1e-6) + rounding ? { change, weight } : undefined;
  }
}
