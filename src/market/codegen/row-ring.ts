// The rows that a window holds, oldest first.
import type { Window } from "../formula/graph.ts";
import type { KernelWriter, Quantity, SavedSpan } from "./code.ts";
import type { Field } from "./memory.ts";
import { RecordRing } from "./ring.ts";
import type { StatefulSetting } from "./stateful.ts";

/** Rows count from 0 at each start. */
export interface Extent {
  readonly row: Quantity;
  /** The oldest row in the window, and what that was before. A window of rows that is not full yet begins at -1. */
  readonly head: Quantity;
  readonly oldHead: Quantity;
}

export class RowRing {
  /** The float64 that each row has. */
  readonly fields: readonly Field[];
  readonly capacity: number;
  readonly #setting: StatefulSetting;
  readonly #window: Window;
  readonly #ring: RecordRing;
  readonly #time: Field | undefined;
  readonly #own: Record<"rows" | "head", Field>;

  /** `alsoKept` counts numbers that its user keeps elsewhere for each row. */
  constructor(setting: StatefulSetting, window: Window, width: number, alsoKept = 0) {
    const { memory } = setting;
    const timed = "nanos" in window;
    this.#setting = setting;
    this.#window = window;
    this.capacity = setting.reserve(window, width + Number(timed) + alsoKept);
    const dtypes = [...Array<"float64">(width).fill("float64"), ...(timed ? (["int64"] as const) : [])];
    this.#ring = new RecordRing(memory, this.capacity, dtypes, timed);
    const { fields } = this.#ring;
    this.fields = fields.slice(0, width);
    this.#time = fields.at(width);
    this.#own = memory.struct("state", 1, { rows: "int64", head: "int64" });
  }

  restart(code: KernelWriter): void {
    this.#ring.shrink(code);
    code.set(this.#own.rows, 0);
    code.set(this.#own.head, this.#time ? 0 : -1);
  }

  /** Adds a row with these values in its first fields, and lets the old ones go. */
  push(code: KernelWriter, values: readonly Quantity[]): Extent {
    const window = this.#window;
    const row = code.get(this.#own.rows);
    const oldHead = code.get(this.#own.head).max(row.sub(this.capacity));
    const head = code.withSizeOf(this.#time, () => {
      for (const [i, value] of values.entries()) code.set(this.fields[i], value, row);
      return "rows" in window ? row.sub(window.rows - 1).max(-1) : this.#expire(code, row, oldHead, window.nanos);
    });
    if (this.#time) this.#ring.makeRoom(code, head, row, this.#setting.overflow);
    code.set(this.#own.rows, row.add(1));
    code.set(this.#own.head, head);
    return { row, head, oldHead };
  }

  spans(code: KernelWriter): SavedSpan[] {
    return this.#ring.spans(code, code.get(this.#own.head), code.get(this.#own.rows));
  }

  #expire(code: KernelWriter, row: Quantity, oldHead: Quantity, nanos: number): Quantity {
    const times = this.#time as Field;
    const now = code.get(this.#setting.clock.time);
    code.set(times, now, row);
    const [head] = code.while(
      [oldHead],
      (oldest) => code.get(times, oldest).le(now.sub(nanos)),
      (oldest) => [oldest.add(1)],
    );
    return head;
  }
}
