// Takes events in bulk, and gives their rows as tables.
import { PretickError } from "../../base/errors.ts";
import { EVENT_BYTES, EVENT_FLAGS, EVENT_OFFSETS } from "../events.ts";
import type { Market } from "../market.ts";
import type { PipelineExecutable, PipelineMemory } from "./executable.ts";
import { EventError, type PipelineTable, TableBuilder } from "./table.ts";

/** Rows are labelled in batches of at least this many. */
const LABELLED_TOGETHER = 1 << 13;

/** What a pipeline lends for this. `Ticker` says what the functions do. */
export interface BulkHost {
  readonly code: PipelineExecutable;
  readonly memory: PipelineMemory;
  readonly market: Market;
  runEvents(): boolean;
  dropEvents(): void;
}

/** With `moreToCome`, rows may stay in the code's own table, so that each column is copied in fewer pieces. */
function tabulate(host: BulkHost, table: TableBuilder, moreToCome = false): void {
  try {
    while (!host.runEvents()) table.append(host.memory);
  } catch (error) {
    table.append(host.memory);
    throw error;
  }
  if (!moreToCome) table.append(host.memory);
}

export function tableOfEvents(host: BulkHost, events: Uint8Array): PipelineTable {
  if (!(events instanceof Uint8Array) || events.length % EVENT_BYTES !== 0)
    throw new PretickError(`process() takes the bytes of whole events, of ${EVENT_BYTES} each`);
  let messages = 0;
  for (let at = EVENT_OFFSETS.flags; at < events.length; at += EVENT_BYTES) messages += events[at] & EVENT_FLAGS.end;
  const table = new TableBuilder(host.code, host.market.rowInterval === undefined ? messages : 0);
  const buffer = host.market.events;
  tabulate(host, table);
  for (let at = 0; at < events.length; at += buffer.bytes.length) {
    const piece = events.subarray(at, at + buffer.bytes.length);
    buffer.bytes.set(piece);
    buffer.count = piece.length / EVENT_BYTES;
    try {
      tabulate(host, table, at + piece.length < events.length);
    } catch (error) {
      const index = at / EVENT_BYTES + host.memory.get("eventIndex") - 1;
      host.dropEvents();
      table.label();
      throw error instanceof PretickError ? new EventError(error, index, table.table()) : error;
    }
  }
  table.label();
  return table.table();
}

/** `play` plays a feed, and calls its argument whenever the buffer of events is full. */
export async function tablesOfFeed(
  host: BulkHost,
  play: (drain: () => void) => Promise<void>,
  onRows: (rows: PipelineTable) => void,
): Promise<void> {
  const table = new TableBuilder(host.code, 2 * LABELLED_TOGETHER);
  let enough = LABELLED_TOGETHER;
  await play(() => {
    tabulate(host, table);
    if (table.rows < enough) return;
    const labelled = table.label();
    onRows(table.table(labelled));
    table.dropFirst(labelled);
    enough = Math.max(LABELLED_TOGETHER, 2 * table.rows);
  });
  tabulate(host, table);
  table.label();
  onRows(table.table());
}
