// A hot thread's part in a warm restart: it copies a symbol's state, and takes that up before its first events.
import { PretickError } from "../../base/errors.ts";
import { range } from "../../base/lists.ts";
import { EVENT_BYTES, EVENT_KINDS, EVENT_OFFSETS, type EventBuffer } from "../../market/events.ts";
import type { InstrumentLayout } from "../../runtime/pipeline-manifest.ts";
import type { SymbolRunner } from "./symbol-runner.ts";

/** What a node keeps of one symbol between two runs. */
export interface SymbolState {
  /** The id of the features, and the identity of their layout in memory. */
  readonly featureSet: string;
  readonly identity: string;
  /** For each instrument, the nanoseconds that lie between two of its messages at least. */
  readonly periods: readonly number[];
  readonly features: Uint8Array<ArrayBuffer>;
  /** The last rows that the model took, oldest first. */
  readonly rows: Float64Array<ArrayBuffer>;
}

/** How a symbol has started. `seconds` lie between its saved state and its first event. */
export type Start =
  | { readonly kind: "cold"; readonly reason: string }
  | { readonly kind: "unbroken" | "interrupted"; readonly seconds: number };

/** Undefined if the features' state is larger than `mostBytes`. Call it between two of the symbol's messages. */
export function stateOf({ serving, market, modelRows }: SymbolRunner, mostBytes: number): SymbolState | undefined {
  if (serving.featureBytes > mostBytes) return undefined;
  return {
    featureSet: serving.featureSet.id,
    identity: serving.manifest.identity,
    periods: market.instruments.map(({ resolution }) => resolution),
    features: serving.snapshotFeatures(),
    rows: modelRows.copy(),
  };
}

/** Call it before the symbol has taken any event. `events` are its first, and `startedAt` is when its feed began, in ms. */
export function resume(runner: SymbolRunner, saved: SymbolState, events: EventBuffer, startedAt: number): Start {
  const { serving } = runner;
  const { manifest, featureSet } = serving;
  const [offset, length] = manifest.spans.first;
  if (saved.featureSet !== featureSet.id || saved.identity !== manifest.identity)
    return { kind: "cold", reason: "its saved state is of other features or settings" };
  if (saved.features.length < length) return { kind: "cold", reason: "its saved state is cut short" };

  const state = saved.features;
  const view = new DataView(state.buffer, state.byteOffset, length);
  const cell = (at: number): bigint => view.getBigInt64(at - offset, true);
  const first = new DataView(events.bytes.buffer, events.bytes.byteOffset, EVENT_BYTES * events.count);
  const [savedTime, firstTime] = [cell(manifest.now), first.getBigInt64(EVENT_OFFSETS.time, true)];
  if (firstTime <= savedTime) return { kind: "cold", reason: "its feed begins no later than its saved state ends" };

  const staleAfter = BigInt(featureSet.config.staleAfter);
  const listening = BigInt(startedAt) * 1_000_000n;
  const missesNothing = ({ heardAt, patience }: InstrumentLayout, i: number): boolean => {
    // A plugin has lost its state, and only a break starts it again. Only rows that hold have more patience than this.
    if (featureSet.loaded.plugins.length > 0 || cell(patience) <= staleAfter) return false;
    const period = BigInt(Math.floor(saved.periods[i]));
    const due = cell(heardAt) + period;
    if (savedTime <= listening && listening + staleAfter <= due) return true;
    // The bar that was due may bear the time at which it was received.
    return firstTime <= due + (hasBarOf(first, i) ? period / 2n : 0n);
  };
  const interrupted = manifest.books.instruments.filter((layout, i) => !missesNothing(layout, i));

  const cold = serving.snapshotFeatures();
  try {
    serving.restoreFeatures(state);
  } catch (error) {
    if (!(error instanceof PretickError)) throw error;
    return { kind: "cold", reason: error.message };
  }
  for (const instrument of interrupted) serving.interrupt(instrument, cold);
  // A break in what the features read resets the model again.
  replayRows(runner, saved.rows);
  return { kind: interrupted.length > 0 ? "interrupted" : "unbroken", seconds: Number(firstTime - savedTime) / 1e9 };
}

const hasBarOf = (events: DataView, instrument: number): boolean =>
  range(events.byteLength / EVENT_BYTES).some((i) => {
    const kind = events.getUint8(i * EVENT_BYTES + EVENT_OFFSETS.kind);
    const isOwn = events.getUint16(i * EVENT_BYTES + EVENT_OFFSETS.instrument, true) === instrument;
    return isOwn && (kind === EVENT_KINDS.price || kind === EVENT_KINDS.column);
  });

function replayRows({ serving, modelRows }: SymbolRunner, rows: Float64Array): void {
  const width = serving.manifest.features.length;
  for (let at = 0; at + width <= rows.length; at += width) {
    const row = rows.subarray(at, at + width);
    modelRows.add(row);
    serving.replay(row);
  }
}
