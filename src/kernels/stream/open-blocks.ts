// Where the open windows lie, and how far each block of them has come.
import { roundUp } from "../../base/lists.ts";
import { BLOCK } from "../../passes/stream/scan-steps.ts";
import {
  around,
  assign,
  atMost,
  below,
  both,
  type Control,
  choose,
  flipped,
  isZero,
  type Limit,
  least,
  minus,
  most,
  nextAround,
  plus,
  product,
  type Steps,
  shifted,
  type Word,
  type WordFormula,
} from "./control.ts";

/**
 * Windows take slots around a circle, in the order in which they end, and `BLOCK` neighbours are a block. A block's steps
 * count from its oldest window's first. Within a block, memory has the youngest window first.
 */
export class OpenBlocks {
  readonly slots: number;
  readonly blocks: number;
  /** Where the window that ends next lies in memory, and the one that `aim` chose. */
  readonly nearest: Word;
  readonly aimed: Word;
  /** For the step that `select` chose: its block, its number, how many rows ago its row came, and the window that it begins. */
  readonly block: Word;
  readonly step: Word;
  readonly rowsAgo: Word;
  readonly beginner: Word;
  /** For the nearest window alone: which row of the tables and of its history that step is about. */
  readonly age: Word;
  readonly #control: Control;
  readonly #length: number;
  /** The slot of the window that ends next. */
  readonly #head: Word;
  /** How many blocks, from the head's on, have taken every step that they can. */
  readonly #current: Word;
  /** How many steps `block` has taken. */
  readonly #done: Word;
  readonly #missing: Word;

  constructor(control: Control, length: number) {
    this.slots = roundUp(length + 2 * BLOCK - 2, BLOCK);
    this.blocks = this.slots / BLOCK;
    this.nearest = control.word();
    this.aimed = control.word();
    this.block = control.word();
    this.step = control.word();
    this.rowsAgo = control.word();
    this.beginner = control.word();
    this.age = control.word();
    this.#control = control;
    this.#length = length;
    this.#head = control.word();
    this.#current = control.word();
    this.#missing = control.word();
    this.#done = control.element(this.blocks, this.block);
  }

  limits(): Limit[] {
    const slots = [this.nearest, this.aimed, this.beginner, this.#head].map((word): Limit => [word, this.slots - 1]);
    return [
      ...slots,
      [this.block, this.blocks - 1],
      [this.#current, this.blocks],
      [this.step, this.#length + BLOCK - 2],
      [this.rowsAgo, this.#length - 1],
      [this.age, this.#length + BLOCK - 2],
    ];
  }

  /** Whether any block is behind. The following are about the nearest such one, after `select`. */
  get anyBehind(): WordFormula {
    return below(this.#current, this.blocks);
  }

  get stepsBehind(): WordFormula {
    return minus(this.#available(), this.step);
  }

  /** How many rows must still come, less one, before its first window that has not ended does. */
  get distance(): WordFormula {
    return most(0, this.#distanceOfOldest());
  }

  get begins(): WordFormula {
    return below(this.step, BLOCK);
  }

  get nearestHasBegun(): WordFormula {
    return atMost(BLOCK, this.age);
  }

  /** Takes the steps that the nearest window lacks, in stretches, the longest first. Its block stays where it is. */
  forMissingSteps(stretches: readonly (readonly [steps: number, body: Steps])[]): Steps {
    const missing = this.#missing;
    return [
      ...assign([missing, plus(this.rowsAgo, 1)]),
      ...stretches.flatMap(([steps, body]) =>
        this.#control.while(
          atMost(steps, missing),
          assign([missing, minus(least(missing, this.#length), steps)]),
          assign([this.rowsAgo, missing]),
          body,
          assign([this.age, least(plus(this.age, steps), this.#length + BLOCK - 2)]),
        ),
      ),
    ];
  }

  /** Chooses the next step of the nearest block that is behind. */
  select(): Steps {
    // Windows that have ended need no more steps, so a block whose others have not begun can skip to their start.
    const locate = [
      ...assign([this.block, this.#blockAt(this.#current)]),
      ...assign([this.step, most(this.#done, minus(0, this.#distanceOfOldest()))]),
    ];
    return [
      ...locate,
      ...this.#control.while(
        both(this.anyBehind, atMost(this.stepsBehind, 0)),
        assign([this.#current, plus(this.#current, 1)]),
        locate,
      ),
      ...assign(
        [this.rowsAgo, minus(this.stepsBehind, 1)],
        [this.beginner, minus(plus(product(this.block, BLOCK), BLOCK - 1), both(this.step, BLOCK - 1))],
        [this.nearest, flipped(this.#head, BLOCK - 1)],
        [this.age, plus(this.step, both(flipped(this.#head, BLOCK - 1), BLOCK - 1))],
      ),
    ];
  }

  aim(distance: WordFormula): Steps {
    return assign([this.aimed, flipped(around(plus(this.#head, distance), this.slots), BLOCK - 1)]);
  }

  finishStep(): Steps {
    return assign([this.#done, plus(this.step, 1)]);
  }

  /** A row has come, and the nearest window has ended. */
  advance(): Steps {
    const lastOfItsBlock = isZero(both(plus(this.#head, 1), BLOCK - 1));
    return [
      ...assign([this.block, this.#blockAt(0)]),
      ...assign(
        [this.#done, choose(lastOfItsBlock, 0, this.#done)],
        [this.#head, nextAround(this.#head, this.slots)],
        [this.#current, 0],
      ),
    ];
  }

  /** Every window must begin again. With `asIfDone`, none that has begun will ever be answered. */
  forget(asIfDone: boolean): Steps {
    return [
      ...assign([this.#current, 0]),
      ...this.#control.times(
        this.blocks,
        assign([this.block, this.#blockAt(this.#current)]),
        assign([this.#done, asIfDone ? most(0, this.#available()) : 0], [this.#current, plus(this.#current, 1)]),
      ),
      ...assign([this.#current, 0]),
    ];
  }

  #blockAt(place: WordFormula): WordFormula {
    const first = shifted(this.#head, Math.log2(BLOCK));
    return most(0, around(around(plus(first, place), this.blocks), this.blocks));
  }

  #distanceOfOldest(): WordFormula {
    return minus(product(this.#current, BLOCK), both(this.#head, BLOCK - 1));
  }

  #available(): WordFormula {
    return minus(this.#length, this.#distanceOfOldest());
  }
}
