// Holds slow features through a short break, and starts them again after any other.
import { defined } from "../../base/errors.ts";
import { decay64 } from "../../kernels/math64.ts";
import type { WarmUp } from "../formula/graph.ts";
import type { KernelWriter, Quantity } from "./code.ts";
import type { RowClock } from "./host.ts";
import type { Field, MemoryLayout } from "./memory.ts";
import type { WarmUps } from "./warm-up.ts";

/** The share of its time that a slow feature may have missed. */
const MOST_MISSED = 1 / 3;

const BRIDGE = {
  /** It last started on a good row, so it has taken no bad one. */
  isClean: "int64",
  /** While it is held: the phase of its warm-up, the last row that it took, and the last on which its sources were good. */
  phase: "int64",
  takenAt: "int64",
  goodAt: "int64",
  /** The nanoseconds that it has missed, which fade, and when it last went on. */
  missed: "float64",
  resumedAt: "int64",
} as const;

/** What a slow feature's sources say of the present row. */
export interface SourceVerdict {
  readonly areGood: Quantity;
  /** They are bad, or this is the first row since they were. */
  readonly broke: Quantity;
  /** The break is of a kind that nothing bridges. */
  readonly ended: Quantity;
}

export class Bridges {
  readonly #clock: RowClock;
  readonly #warmUps: WarmUps;
  readonly #cells = new Map<WarmUp, Record<keyof typeof BRIDGE, Field>>();

  constructor(memory: MemoryLayout, clock: RowClock, warmUps: WarmUps) {
    this.#clock = clock;
    this.#warmUps = warmUps;
    for (const warmUp of warmUps.all) if (warmUp.slow) this.#cells.set(warmUp, memory.struct("state", 1, BRIDGE));
  }

  get isEmpty(): boolean {
    return this.#cells.size === 0;
  }

  /** Call it before the features take the row, once the warm-ups of its inputs have advanced. `forget` empties its state. */
  decide(code: KernelWriter, warmUp: WarmUp, { areGood, broke, ended }: SourceVerdict, forget: () => void): void {
    const own = defined(this.#cells.get(warmUp));
    const { nanos, bridge } = defined(warmUp.slow);
    const warmUps = this.#warmUps;
    const time = code.get(this.#clock.time);

    code.when(broke.and(warmUps.isHeld(code, warmUp).not()), () => {
      const rowBefore = time.sub(code.get(this.#clock.elapsed).as("int64"));
      const age = rowBefore.sub(code.get(own.resumedAt)).as("float64").max(0);
      const fading = code.wrap(decay64(code.emitter, age.mul(-1 / nanos).value));
      code.set(own.isClean, code.flag(own.isClean).and(warmUps.hasBegun(code, warmUp)));
      code.set(own.missed, code.get(own.missed).mul(fading));
      code.set(own.takenAt, rowBefore);
      code.set(own.goodAt, rowBefore);
      code.set(own.phase, warmUps.hold(code, warmUp));
    });

    code.when(warmUps.isHeld(code, warmUp), () => {
      const missed = code.get(own.missed).add(time.sub(code.get(own.takenAt)).as("float64"));
      const isTooLong = broke.and(time.sub(code.get(own.goodAt)).gt(bridge)).or(missed.gt(MOST_MISSED * nanos));
      const startAgain = (): void => {
        forget();
        warmUps.begin(code, warmUp);
        code.set(own.isClean, areGood);
        code.set(own.missed, 0);
      };
      const resume = (): void => {
        warmUps.resume(code, warmUp, code.get(own.phase));
        code.set(own.missed, missed);
        code.set(own.resumedAt, time);
      };
      code.cases(
        [() => code.flag(own.isClean).not().or(ended).or(isTooLong), startAgain],
        // Not on the first good row, whose elapsed time and trades reach back over the break.
        [() => broke.not().and(warmUps.areWarm(code, warmUp.after)), resume],
        [() => areGood, () => code.set(own.goodAt, time)],
      );
    });
  }
}
