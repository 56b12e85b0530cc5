// Finds when each part of the features has seen enough. It runs only until all have.
import { defined } from "../../base/errors.ts";
import { unique } from "../../base/lists.ts";
import type { Domain, WarmUp } from "../formula/graph.ts";
import type { KernelWriter, Quantity } from "./code.ts";
import type { RowClock } from "./host.ts";
import type { Field, MemoryLayout } from "./memory.ts";

const PHASE = { held: -1, waiting: 0, counting: 1, warm: 2 } as const;

export class WarmUps {
  readonly #clock: RowClock;
  /** While it waits, `due` is when its domain started. Then it is the row or the time at which it will be warm. */
  readonly #cells = new Map<WarmUp, Record<"phase" | "due" | "warmAt", Field>>();

  constructor(memory: MemoryLayout, clock: RowClock, wanted: readonly WarmUp[]) {
    this.#clock = clock;
    const all = new Set(wanted);
    for (const { after } of all) for (const earlier of after) all.add(earlier);
    for (const warmUp of [...all].sort((a, b) => a.id - b.id))
      this.#cells.set(warmUp, memory.struct("state", 1, { phase: "int64", due: "int64", warmAt: "int64" }));
  }

  /** Earlier ones first. */
  get all(): WarmUp[] {
    return [...this.#cells.keys()];
  }

  get domains(): Domain[] {
    return unique(this.all.map(({ domain }) => domain));
  }

  /** Leaves the slow ones alone. */
  restart(code: KernelWriter, domain: Domain): void {
    for (const warmUp of this.all) if (warmUp.domain === domain && !warmUp.slow) this.begin(code, warmUp);
  }

  begin(code: KernelWriter, warmUp: WarmUp): void {
    const { phase, due } = this.#of(warmUp);
    code.set(phase, PHASE.waiting);
    code.set(due, code.get(this.#clock.time));
  }

  /** Its inputs have been warm since it started. */
  hasBegun(code: KernelWriter, warmUp: WarmUp): Quantity {
    return code.get(this.#of(warmUp).phase).gt(PHASE.waiting);
  }

  isHeld(code: KernelWriter, warmUp: WarmUp): Quantity {
    return code.get(this.#of(warmUp).phase).eq(PHASE.held);
  }

  /** It is not warm until `resume` gets the phase that this returns. */
  hold(code: KernelWriter, warmUp: WarmUp): Quantity {
    const { phase } = this.#of(warmUp);
    const before = code.get(phase);
    code.set(phase, PHASE.held);
    return before;
  }

  /** What reads it has had nothing until now, so it counts as warm from now at the earliest. */
  resume(code: KernelWriter, warmUp: WarmUp, before: Quantity): void {
    const { phase, due, warmAt } = this.#of(warmUp);
    const time = code.get(this.#clock.time);
    code.set(phase, before);
    code.set(due, code.get(due).max(time));
    code.set(warmAt, time);
  }

  areWarm(code: KernelWriter, warmUps: readonly WarmUp[]): Quantity {
    const least = warmUps.reduce((phase, warmUp) => phase.min(code.get(this.#of(warmUp).phase)), code.int(PHASE.warm));
    return least.eq(PHASE.warm);
  }

  advance(code: KernelWriter, warmUp: WarmUp): void {
    const { phase, due, warmAt } = this.#of(warmUp);
    const { after, span, fromRow, notBefore } = warmUp;
    const time = code.get(this.#clock.time);
    const row = code.get(this.#clock.rowNumber);
    const endOf = (nanos: number): Quantity => {
      const start = fromRow
        ? time
        : after.reduce((latest, other) => latest.max(code.get(this.#of(other).warmAt)), code.get(due));
      return notBefore === undefined ? start.add(nanos) : start.add(nanos).max(code.int(notBefore).mul(1e9));
    };
    code.when(code.get(phase).eq(PHASE.waiting).and(this.areWarm(code, after)), () => {
      code.set(due, "rows" in span ? row.add(span.rows) : endOf(span.nanos));
      code.set(phase, PHASE.counting);
    });
    code.when(
      code
        .get(phase)
        .eq(PHASE.counting)
        .and(("rows" in span ? row : time).ge(code.get(due))),
      () => {
        code.set(warmAt, "rows" in span ? time : code.get(due));
        code.set(phase, PHASE.warm);
      },
    );
  }

  #of(warmUp: WarmUp): Record<"phase" | "due" | "warmAt", Field> {
    return defined(this.#cells.get(warmUp));
  }
}
