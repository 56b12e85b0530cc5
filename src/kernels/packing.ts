import { getOrAdd, total } from "../base/lists.ts";
import { rowMajorStrides, type Shape, sizeOf, type TypedArray } from "../base/tensor.ts";
import { type Affine, forEachIndex } from "../graph/index-map.ts";
import type { PackedFormat } from "../graph/packed-format.ts";
import type { Address, Value } from "./ir.ts";
import { packPair } from "./packed-format.ts";

/** A run of a packed constant: for each index of `shape`, `lanes` consecutive elements. */
export interface PackedRun {
  readonly shape: Shape;
  readonly lanes: number;
  /** Where an index's first element lies in the unpacked constant, and how far apart its lanes lie there. */
  readonly source: Affine;
  readonly laneStep: number;
  /** How many elements are left along the vector axis at an index. Lanes past them are zeros. */
  readonly left: Affine;
  /** How many registers one pass of the innermost loop reads. A 16-bit format keeps two of them in one. */
  readonly perPass: number;
}

/** How a kernel wants a constant laid out. It depends on shapes alone, so new weights reuse the code. */
export interface Packing {
  readonly blocks: readonly PackedRun[];
  readonly packedFormat?: PackedFormat;
}

const loadsPerPass = ({ perPass }: PackedRun, packedFormat?: PackedFormat): number =>
  packedFormat ? Math.ceil(perPass / 2) : perPass;

export function packedSize({ blocks, packedFormat }: Packing): number {
  return total(
    blocks.map((block) => (sizeOf(block.shape) / block.perPass) * loadsPerPass(block, packedFormat) * block.lanes),
  );
}

/** One index of a packed constant. */
export interface Dimension {
  readonly extent: number;
  /** In the unpacked constant. */
  readonly step: number;
  /** How far each step moves along the vector axis. */
  readonly lanesBefore: number;
  readonly index: number | Value;
}

/** Works out a constant's packing from the reads that a kernel makes of it. */
export class Packer {
  private readonly pointer: number;
  private readonly packedFormat: PackedFormat | undefined;
  private readonly blocks = new Map<number, { readonly block: PackedRun; readonly start: number }>();

  constructor(pointer: number, packedFormat: PackedFormat | undefined) {
    this.pointer = pointer;
    this.packedFormat = packedFormat;
  }

  packing(): Packing {
    return { blocks: [...this.blocks.values()].map(({ block }) => block), packedFormat: this.packedFormat };
  }

  /**
   * Where to read the part that begins at `origin` in the unpacked constant, and in which half of the word for a 16-bit format.
   * `within` says which of a pass's registers it is. `vector.length` lanes of the part are real.
   */
  locate(
    origin: number,
    passes: readonly Dimension[],
    within: readonly Dimension[],
    vector = { lanes: 1, step: 0, length: 1 },
  ): { address: Address; half: number } {
    const dimensions = [...passes, ...within];
    const { block, start } = getOrAdd(this.blocks, origin, () => ({
      start: packedSize(this.packing()),
      block: {
        shape: dimensions.map(({ extent }) => extent),
        lanes: vector.lanes,
        source: { offset: origin, steps: dimensions.map(({ step }) => step) },
        laneStep: vector.step,
        left: { offset: vector.length, steps: dimensions.map(({ lanesBefore }) => -lanesBefore) },
        perPass: sizeOf(within.map(({ extent }) => extent)),
      },
    }));
    const register = within.reduce((position, { extent, index }) => position * extent + Number(index), 0);
    const strides = rowMajorStrides(block.shape.slice(0, passes.length)).map(
      (stride) => stride * loadsPerPass(block, this.packedFormat) * block.lanes,
    );
    const fixed = total(passes.map(({ index }, i) => (typeof index === "number" ? index * strides[i] : 0)));
    const terms = passes.flatMap(({ index }, i) => (typeof index === "number" ? [] : [[index, strides[i]] as const]));
    const load = this.packedFormat ? register >> 1 : register;
    return {
      address: { pointer: this.pointer, offset: start + fixed + load * block.lanes, terms },
      half: register % 2,
    };
  }
}

/** Fills `packed`, which is zeros. A constant in a 16-bit format is given, and packed, as int32. */
export function pack(source: TypedArray, { blocks, packedFormat }: Packing, packed: TypedArray): void {
  let start = 0;
  for (const block of blocks) {
    const { lanes, laneStep, perPass } = block;
    forEachIndex(block.shape, [block.source, block.left], (at, position) => {
      const from = at[0];
      const count = Math.min(lanes, at[1]);
      const register = position % perPass;
      const to =
        start +
        lanes *
          (((position - register) / perPass) * loadsPerPass(block, packedFormat) +
            (packedFormat ? register >> 1 : register));
      if (!packedFormat) for (let lane = 0; lane < count; lane++) packed[to + lane] = source[from + lane * laneStep];
      else
        for (let lane = 0; lane < count; lane++) {
          const bits = source[from + lane * laneStep] as number;
          (packed as Int32Array)[to + lane] |=
            register % 2 ? packPair(packedFormat, 0, bits) : packPair(packedFormat, bits, 0);
        }
    });
    start += packedSize({ blocks: [block], packedFormat });
  }
}
