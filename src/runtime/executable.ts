import { PretickError } from "../base/errors.ts";
import type { TypedArray } from "../base/tensor.ts";
import type { ENTRIES, Manifest, Role, SERIES_ENTRIES, TensorInfo } from "./manifest.ts";

export type EntryName = keyof typeof ENTRIES;

/** The memory of one session or stream. It starts as zeros, and never moves while a view of it is reachable. */
export interface Block {
  readonly bytes: Uint8Array;
}

export type SeriesPort = TensorInfo & { readonly role?: Role };

/** An input's rows. `step` is in elements, and 0 where one value stands for all rows. */
export interface RowColumn {
  readonly port: SeriesPort;
  readonly data: TypedArray;
  readonly step: number;
}

export interface Series {
  readonly rows: number;
  /** For each input of the model, unless it is a state, or was left out. */
  readonly columns: readonly (RowColumn | undefined)[];
}

/** Some of a series' answers, to be computed in one call. */
export interface SeriesCall<Memory extends Block = Block> {
  readonly series: Series;
  readonly answers: Readonly<Record<string, TypedArray>>;
  readonly first: number;
  readonly end: number;
  readonly threads: number;
  readonly memory: Memory;
}

/** Loaded code and its weights. A model, its sessions and its streams share one, so it lives as long as any of them. */
export interface Executable<Memory extends Block = Block> {
  readonly manifest: Manifest;
  allocate(byteLength: number): Memory;
  /** The hot path: a function that calls an entry point on `memory`, and returns its status unless that is a failure. */
  bind(name: EntryName, memory: Memory): () => number;
  /** Native code loops over rows by itself, if its manifest says so. */
  loop?(name: keyof typeof SERIES_ENTRIES, call: SeriesCall<Memory>): void;
  /** Keeps `memory`, the weights and the code from the garbage collector until a background task on them has ended. */
  holdWhileBusy?(memory: Memory): void;
  /** On a GPU: copies what a snapshot needs into a stream's memory. */
  fetch?(memory: Memory): void;
  /** Where there are files. */
  save?(path: string | URL): Promise<void>;
  requireLoaded(): void;
  unload(): void;
}

/** What each session and stream runs on. It is kept here so that it is no part of their public API. */
export const BACKING = new WeakMap<object, { readonly executable: Executable; readonly memory: Block }>();

/** A run-time check in a model's code has failed, such as that of an index. */
export class FailedCheck extends PretickError {
  /** What the entry point returned: its place in the manifest's `failures`, from 1. */
  readonly status: number;
  /** What failed, without where. */
  readonly check: string;
  /** In a series, the row at which it failed, from 0. */
  row: number | undefined;

  constructor(status: number, failures: readonly string[]) {
    super(failures[status - 1]);
    this.status = status;
    this.check = this.message;
  }
}

export function refuseDisposed(): never {
  throw new PretickError("this model was disposed: compile or load it again to use it");
}

/** Passes on what an entry point returned, unless it is a failure. */
export function checkStatus(status: number, { failures }: Manifest): number {
  if (status > 0) throw new FailedCheck(status, failures);
  return status;
}
