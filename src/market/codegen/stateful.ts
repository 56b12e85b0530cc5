// What the code for each primitive with a memory has in common.
import type { Node } from "../../graph/node.ts";
import type { Window } from "../formula/graph.ts";
import type { KernelWriter, Quantity, SavedSpan } from "./code.ts";
import type { RowClock } from "./host.ts";
import type { Field, MemoryLayout } from "./memory.ts";

export interface StatefulSetting {
  readonly memory: MemoryLayout;
  readonly clock: RowClock;
  /** Set it to 1 when a window has no room for another row. */
  readonly overflow: Field;
  /** The room for a window, in rows. `fields` is how many numbers it keeps for each. */
  reserve(window: Window, fields: number): number;
}

export const MOST_SPANS = 5;

export interface Stateful {
  readonly operands: readonly Node[];
  readonly results: readonly Node[];
  /** Roughly, in statements. */
  readonly size: number;
  /** Takes a row. */
  step(code: KernelWriter, operands: readonly Quantity[]): Quantity[];
  /** Forgets all rows. */
  restart(code: KernelWriter): void;
  /** At most `MOST_SPANS`. */
  spans(code: KernelWriter): SavedSpan[];
}
