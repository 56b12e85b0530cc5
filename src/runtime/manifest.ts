import type { Machine } from "../base/machine.ts";
import type { DType, Shape } from "../base/tensor.ts";

export interface TensorInfo {
  readonly name: string;
  readonly dtype: DType;
  readonly dims: Shape;
}

/** A dense, row-major tensor at `offset` bytes into a session's memory. */
export interface Port extends TensorInfo {
  readonly offset: number;
}

export interface KernelReport {
  /** The layers of the user's model that are fused into this kernel. */
  readonly layers: readonly string[];
  /** What it computes and how, in a few words. */
  readonly summary: string;
  /** How often one run calls it. The other figures are totals over those calls. */
  readonly calls: number;
  readonly flops: number;
  readonly weightBytesRead: number;
}

export interface Report {
  readonly parameters: number;
  /** Multiplications and additions in the model's products, as written and after the passes. */
  readonly flops: { readonly original: number; readonly compiled: number };
  readonly weightBytes: number;
  readonly kernels: readonly KernelReport[];
}

/** What a stream does with one of the model's inputs. */
export type Role =
  | { readonly kind: "window"; readonly axis: number }
  /** `output` is the number of the output that feeds it. */
  | { readonly kind: "state"; readonly output: number }
  | { readonly kind: "early" }
  | { readonly kind: "tick" };

/** Why a layer's work could not be moved or reused. */
export interface Note {
  readonly layer: string;
  readonly reason: string;
}

/** On the tick, before each tick, or only after a burst or a change of early inputs. */
export type Phase = "tick" | "prepare" | "catch-up";

export interface StreamReport {
  /** How many rows a stream needs before it answers. */
  readonly windowRows: number;
  readonly kernels: readonly (KernelReport & { readonly phase: Phase })[];
  /** The layers that keep work on older rows on the tick. */
  readonly onTick: readonly Note[];
  /** The layers whose older rows are computed again for each tick. */
  readonly recomputed: readonly Note[];
}

/** A stream's memory has a layout of its own. */
export interface StreamManifest {
  /** Names the model and its options, whatever it was compiled for and by. */
  readonly identity: string;
  /** Where the user writes a row, an early input or a whole one, and where a state is kept. */
  readonly inputs: readonly (Port & { readonly role: Role })[];
  readonly outputs: readonly Port[];
  /** For each window in turn: its last `length` rows lie from `offset`, plus as many rows as the int32 at `cursor` says. */
  readonly logs: readonly { readonly offset: number; readonly cursor: number; readonly length: number }[];
  /** The offset of an int32: how many rows have come, up to the longest window. */
  readonly rowCount: number;
  readonly memoryBytes: number;
  /** It has the entry `prepareStep`. The code of version 0.1.0 has not, and prepares in one step. */
  readonly sliced?: boolean;
  /** Native code has the entry `runRows`. That of version 0.1.0 has not. */
  readonly runsRows?: boolean;
  readonly report: StreamReport;
}

/** The code has the entry `predict`. */
export interface SeriesManifest {
  /** How many rows it answers at once. */
  readonly blockRows: number;
  /** The memory that each of its threads needs. */
  readonly threadBytes: number;
}

export const MAX_BATCH = 1 << 20;

/** The model's file leaves the size of a batch open, and the code is for one sample. */
export interface BatchManifest {
  /** For each tensor in turn, the axes whose extent is the size of the batch. */
  readonly axes: Readonly<Record<"inputs" | "outputs", readonly (readonly number[])[]>>;
  /** A batch of up to so many gives each sample what it would get alone. */
  readonly separable: number;
}

export const shapesForBatch = (
  tensors: readonly Omit<TensorInfo, "dtype">[],
  axes: readonly (readonly number[])[],
  size: number,
): Record<string, Shape> =>
  Object.fromEntries(
    tensors.map(({ name, dims }, i) => [name, dims.map((extent, axis) => (axes[i]?.includes(axis) ? size : extent))]),
  );

export type Classes = readonly string[] | readonly number[];

/** What a model calls the features in a row of its input. */
export interface FeatureNames {
  readonly names: readonly string[];
  /** A tree library's names may have had characters replaced, or may only number the features. */
  readonly spelling: "exact" | "rewritten" | "automatic";
}

/** What `tune` found: where the code differs from what the compiler would have chosen by its estimates. */
export interface Tuning {
  readonly format: 1;
  /** The processor that it was measured on. */
  readonly cpu: string;
  /** The alternative that was taken at each site. It is empty if nothing was faster. */
  readonly choices: Readonly<Record<string, string>>;
  /** How many builds were timed. */
  readonly trials: number;
  /** As last measured, side by side. A stream has `tick` and `prepare + tick`, and any other model `run`. */
  readonly times: readonly { readonly of: string; readonly microsBefore: number; readonly microsAfter: number }[];
}

/**
 * Describes compiled code. Each entry point has the C type `int32_t (const void *weights, void *memory)`, and returns
 * 0, a negative `TICK_STATUS`, or `n` where the run-time check `failures[n - 1]` failed. Memory starts as zeros.
 * Bundles store this, and the C and Python bindings read it: see `bundle.ts` before changing it.
 */
export interface Manifest {
  readonly machine: Machine;
  readonly threads: number;
  readonly inputs: readonly Port[];
  readonly outputs: readonly Port[];
  readonly memoryBytes: number;
  readonly failures: readonly string[];
  /** In a profiling build: the offset of one uint64 per kernel, a session's and then a stream's, that counts its clock ticks. */
  readonly profileOffset?: number;
  readonly report: Report;
  readonly features?: FeatureNames;
  /** A classifier's classes, in the order of its scores. Where they are words, its label is an index into them. */
  readonly classes?: Classes;
  readonly stream?: StreamManifest;
  readonly series?: SeriesManifest;
  /** Why the model must not be given a series of rows, if it must not. */
  readonly seriesRefusal?: string;
  readonly batches?: BatchManifest;
  readonly tuning?: Tuning;
}

/** `run` takes a session's memory. The others take a stream's, which begins with `reset`. */
export const ENTRIES = {
  run: "pretick_run",
  reset: "pretick_reset",
  set: "pretick_set",
  prepare: "pretick_prepare",
  /** Does one slice of the work ahead. Returns `MORE_TO_PREPARE`, or 0 when none is left. See `StreamManifest.sliced`. */
  prepareStep: "pretick_prepare_step",
  /** Hands that work to another thread, and returns 0; or does it, and returns -1. Other entries take it back. */
  prepareInBackground: "pretick_prepare_in_background",
  tick: "pretick_tick",
  push: "pretick_push",
} as const;

/**
 * These take a table of int64 in place of memory: the fields of `SERIES_FIELDS`; for each input of the model, the address
 * of its rows and the bytes from one to the next; and for each output, the address of its rows. An early input with one
 * value for all rows has a step of 0. An input whose address is 0 is left as it is.
 */
export const SERIES_ENTRIES = {
  /** Answer `i` is that of the window that begins with row `i`. `memory` has `threadBytes` for each thread. */
  predict: "pretick_predict",
  /** A tick for each row. `memory` is a stream's. */
  runRows: "pretick_run_rows",
} as const;

/** They compute the answers from `first` up to `end`. After a failed check, `first` is the answer that failed. */
export const SERIES_FIELDS = ["rows", "first", "end", "threads", "memory"] as const;

export const MAX_SERIES_THREADS = 256;

/** What `predict` calls, on a block's memory. After `answer` has returned `rejected`, its rows must be answered one by one. */
export const BLOCK_ENTRIES = { set: "pretick_block_set", push: "pretick_block_push", answer: "pretick_block" } as const;

/**
 * What a background thread calls in place of `prepareStep`, where a stream has them. After `step` has returned `DETACHED`,
 * other threads may use the stream during `detached`. Unless one did, `keep` follows.
 */
export const BACKGROUND_ENTRIES = {
  step: "pretick_background_step",
  detached: "pretick_background_detached",
  keep: "pretick_background_keep",
} as const;
export const DETACHED = -5;

/** With threads: `void (const int32_t *cpus, int32_t count)` starts them, the first `count` each pinned to its CPU. */
export const START_THREADS = "pretick_start_threads";
/** With threads: `void (void *memory)` returns once no other thread works on that memory. */
export const SETTLE = "pretick_settle";

/** A GPU's code has these too. `open` loads it on the device and tests it, as the first call of any other entry would. */
export const DEVICE_ENTRIES = {
  open: "pretick_open",
  unload: "pretick_unload",
  /** Copies what a snapshot needs into a stream's memory. */
  fetch: "pretick_fetch",
  /** Frees a stream's memory on the device. */
  close: "pretick_close",
} as const;
/** `const char *(void)` gives the name of the driver's last error, or "". */
export const DRIVER_ERROR = "pretick_driver_error";

/** `int32_t (entry, weights, memory)` calls any model's entry point, for a thread that has no time to bind a new one. */
export const RELAY = "pretick_relay";

export const TICK_STATUS = { ready: 0, warming: -1, rejected: -2 } as const;
export const MORE_TO_PREPARE = -4;
