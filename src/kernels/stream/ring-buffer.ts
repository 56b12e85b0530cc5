import { getOrAdd } from "../../base/lists.ts";
import type { DType, Shape } from "../../base/tensor.ts";
import { boxMap, wholeBox } from "../../graph/index-map.ts";
import type { Assembler } from "../assembler.ts";
import { copyFormula } from "../formula.ts";
import { placementIn } from "../lower.ts";
import { type Slot, type Target, whole } from "../slots.ts";
import type { Placement } from "../storage.ts";
import { type Control, nextAround, type Word, type WordFormula } from "./control.ts";

/** The positions of rings that all take a row at the same moments. Rings of one length share one. */
export class Cursors {
  private readonly control: Control;
  private readonly words = new Map<number, Word>();

  constructor(control: Control) {
    this.control = control;
  }

  forLength(length: number): Word {
    return getOrAdd(this.words, length, () => this.control.word());
  }

  advanced(): [Word, WordFormula][] {
    return [...this.words].map(([length, word]) => [word, nextAround(word, length)]);
  }

  /** Each cursor with the greatest value that it can rightly have. */
  limits(): [Word, number][] {
    return [...this.words].map(([length, word]) => [word, length - 1]);
  }

  rewound(): [Word, WordFormula][] {
    return [...this.words.values()].map((word) => [word, 0]);
  }
}

/** The last rows of something. Each is stored twice, a ring's length apart, so that they always lie in one piece. */
export class RingBuffer {
  readonly slot: Slot;
  readonly length: number;
  readonly cursor: Word;

  constructor(slot: Slot, cursors: Cursors) {
    this.slot = slot;
    this.length = slot.shape[0] / 2;
    this.cursor = cursors.forLength(this.length);
  }

  /** The rows, oldest first, shifted so that row 0 is `skip` rows on, and moved back by `lag` rows. */
  rows(skip = 0, lag?: Word): Placement {
    const placement = placementIn(this.slot);
    const [stride] = placement.steps;
    return {
      ...placement,
      offset: skip * stride,
      cursors: [[this.cursor, stride], ...(lag ? [[lag, -stride] as const] : [])],
    };
  }

  /** One of `rows`. */
  row(index: number, lag?: Word): Placement {
    const placement = this.rows(index, lag);
    return { ...placement, steps: placement.steps.slice(1) };
  }

  /** Where all its rows go at once, after which its cursor is to be rewound. */
  refillTarget(): Target {
    return { slot: this.slot, position: boxMap(wholeBox(this.slot.shape).with(0, [0, this.length])) };
  }

  /** Overwrites the oldest row, after which its cursor is to be advanced. */
  append(assembler: Assembler, source: Placement, layer: string): void {
    const { dtype, shape } = this.slot;
    for (const index of this.length > 1 ? [0, this.length] : [0])
      copyTo(assembler, source, { dtype, shape: shape.slice(1) }, this.row(index), layer);
  }
}

export const targetAt = ({ dtype, shape }: { dtype: DType; shape: Shape }, placement: Placement): Target =>
  whole({ dtype, shape, depth: 0, home: { placement } });

export function copyTo(
  assembler: Assembler,
  source: Placement,
  { dtype, shape }: { dtype: DType; shape: Shape },
  placement: Placement,
  layer: string,
): void {
  assembler.write(copyFormula(shape, source, dtype, [layer]), targetAt({ dtype, shape }, placement));
}
