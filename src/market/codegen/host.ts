// The cells that hosts read and write, and the clock of the present row.
import { type CellName, PIPELINE_CELLS } from "../../runtime/pipeline-manifest.ts";
import type { Field, MemoryLayout } from "./memory.ts";

export type HostCells = Record<CellName, Field>;

/** These describe the last row, so a snapshot holds them. */
const OF_THE_ROW: readonly string[] =
  "time status bid ask score side priced afterBreak modelEvents origin sinceOrigin".split(" ");

export function hostCells(memory: MemoryLayout): HostCells {
  const cells = Object.entries(PIPELINE_CELLS).map(([name, dtype]) => [
    name,
    memory.cell(OF_THE_ROW.includes(name) ? "state" : "host", dtype),
  ]);
  return Object.fromEntries(cells);
}

export interface RowClock {
  /** In nanoseconds since 1970. */
  readonly time: Field;
  readonly rowNumber: Field;
  /** Nanoseconds, as float64. */
  readonly elapsed: Field;
  readonly sinceOrigin: Field;
}
