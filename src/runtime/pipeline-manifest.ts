// The contract between a pipeline's generated code and its hosts: Node, Python and C. Bundles store the manifest.
import type { Machine } from "../base/machine.ts";

/** The code gives a status as its place in this list. */
export const STATUSES = ["ready", "warming", "gap", "crossed", "stale", "non-finite", "overflow"] as const;
export type Status = (typeof STATUSES)[number];

/**
 * Each has the C type `int32_t (const void *constants, void *memory)`. Memory starts as zeros, and `reset` comes first.
 * A result above 0 is a failure: `failures[n - 1]` or, past the end of that list, the model's own. A bad event is
 * skipped, so the next call goes on after it.
 */
export const PIPELINE_ENTRIES = {
  /** Forgets all events. The model's binding stays, and a bound stream is reset. */
  reset: "pretick_pipeline_reset",
  /** Takes events until they make a row, and gives that to the model without asking it. Returns 0, or `NO_ROW`. */
  update: "pretick_pipeline_update",
  /** Asks the model about the last row, if that is ready and has no answer yet. */
  answer: "pretick_pipeline_answer",
  /** `update`, then `answer` if there is a row. */
  tick: "pretick_pipeline_tick",
  /** Does the model's work for the next row. The last one can no longer be answered. */
  prepare: "pretick_pipeline_prepare",
  /** Does one slice of that work. Returns the model's `MORE_TO_PREPARE`, or 0 when none is left. */
  prepareStep: "pretick_pipeline_prepare_step",
  /** Makes the model take the last row, if it got no answer. Call it before the model is changed or read. */
  settle: "pretick_pipeline_settle",
  /** Ticks into the table, after its `tableRows`, which the host sets to 0 as it takes them. Returns 0 once it is full, or `NO_ROW`. */
  run: "pretick_pipeline_run",
  /** Fills the labels of a table that `run` made. It uses only the first `labelBytes` of memory, which need no `reset`. */
  label: "pretick_pipeline_label",
  /** Copies the first instrument's best levels to `levels`. */
  levels: "pretick_pipeline_levels",
  /** Settles, and lists at `spans` what a snapshot must hold. */
  spans: "pretick_pipeline_spans",
} as const;

export type PipelineEntry = keyof typeof PIPELINE_ENTRIES;

/** The events ran out first. */
export const NO_ROW = -1;
export const MODEL_KINDS = { none: 0, session: 1, stream: 2 } as const;
/** What a row meant for the model, whether or not one is bound. */
export const MODEL_EVENTS = { reset: 1, took: 2 } as const;

/** Numbers that a host reads or writes, by their type. */
export const PIPELINE_CELLS = {
  /** The host gives the address of its events and their count, and sets `eventIndex`, the next to be taken, to 0. */
  events: "int64",
  eventCount: "int64",
  eventIndex: "int64",

  /** The last row. These seven lie in this order, so that they can be read as one struct. */
  time: "int64",
  status: "int64",
  /** The first instrument's best prices. */
  bid: "float64",
  ask: "float64",
  score: "float64",
  side: "int64",
  /** 1 if `bid` and `ask` can be trusted, whether or not the features are warm. */
  priced: "int64",
  /** 1 if those prices do not follow on from the last row's. */
  afterBreak: "int64",
  modelEvents: "int64",
  /** The first event's second since 1970, and the row's nanoseconds since then. */
  origin: "float64",
  sinceOrigin: "float64",

  /** The model's binding. The host writes it, and `modelCalls`, between two rows. */
  modelKind: "int64",
  /** The address of its input, and 4 or 8 for float32 or float64. */
  modelInput: "int64",
  modelInputBytes: "int64",
  /** The addresses of the score and of what to subtract from it, or 0 for nothing; and 4 or 8. */
  modelScore: "int64",
  modelMinus: "int64",
  modelOutputBytes: "int64",
  threshold: "float64",

  tableRows: "int64",
  /**
   * For `label`, the host gives a table's address, the elements from one column to the next, and its rows. Its columns are
   * the times, those that `run` wrote after the features, and room for the labels. A label whose future lies past the end
   * is NaN, and `labelledRows` counts the rows before the first such one.
   */
  labelTable: "int64",
  labelStride: "int64",
  labelRows: "int64",
  labelledRows: "int64",

  /** Which plugin `pluginCall` is to compute. */
  plugin: "int64",
  spanCount: "int64",
} as const;

export type CellName = keyof typeof PIPELINE_CELLS;

/** A table's first columns. `time` is int64, and all others are float64. The features follow, and then what labels read. */
export const TABLE_COLUMNS = ["time", "status", "bid", "ask", "score", "side", "modelEvents"] as const;

/** Where the best levels lie, as four arrays of float64, best first. Past the last level, prices are NaN and sizes 0. */
export interface LevelsLayout {
  readonly depth: number;
  readonly bidPrices: number;
  readonly bidSizes: number;
  readonly askPrices: number;
  readonly askSizes: number;
}

export interface InstrumentManifest {
  readonly name: string;
  /** How many levels the features read. */
  readonly depth: number;
  /** A column event's number is its place in this list. */
  readonly columns: readonly string[];
  /** The offset of an int64: its status on the last row, at that depth. */
  readonly status: number;
}

export const BOOK_FLAGS = ["heard", "started", "quotesLead", "depthLost", "halted", "late", "priceOnly"] as const;

/** Where the books lie. Their sizes depend on the instruments, their columns and `maxLevels`, and not on the formulas. */
export interface BooksLayout {
  /** An offset and a length: all but the levels. */
  readonly state: readonly [number, number];
  /** Each instrument's bids and then its asks: the offsets of an int64 count, and of that many levels of `LEVEL_BYTES`. */
  readonly ladders: readonly Readonly<Record<"count" | "levels" | "knownFrom" | "quoteRank" | "quoteSize", number>>[];
  readonly instruments: readonly InstrumentLayout[];
}

/** Where one instrument lies in the books' state. All but `state` and `columns` are the offsets of int64 cells. */
export interface InstrumentLayout {
  readonly flags: Readonly<Record<(typeof BOOK_FLAGS)[number], number>>;
  readonly columns: number;
  /** Offsets and lengths. */
  readonly state: readonly (readonly [number, number])[];
  readonly heardAt: number;
  /** The longest silence that is no break. */
  readonly patience: number;
  /** Since the last row, its feed had a hole; or its series broke off. */
  readonly feedBroke: number;
  readonly seriesBroke: number;
}

export const LEVEL_BYTES = 16;

/** The memory that one window takes. */
export interface WindowReport {
  /** Such as "50 rows" or "1s". */
  readonly window: string;
  readonly maxRows: number;
  readonly bytes: number;
}

/** Offsets are in bytes, into a pipeline's memory. */
export interface PipelineManifest {
  readonly machine: Machine;
  /** Names the formulas and settings in snapshots, whatever machine they were compiled for. */
  readonly identity: string;
  readonly memoryBytes: number;
  readonly labelBytes: number;
  readonly failures: readonly string[];
  readonly instruments: readonly InstrumentManifest[];
  readonly features: readonly string[];
  readonly labels: readonly string[];
  readonly cells: Readonly<Record<CellName, number>>;
  /**
   * Three int64 each: the address of the model's entry point, of its weights and of its memory. A session has only `tick`.
   * For a stream that is not `sliced`, `prepareStep` is its `prepare`.
   */
  readonly modelCalls: Readonly<Record<"tick" | "push" | "prepare" | "prepareStep" | "reset", number>>;
  /** The same, for a function of the host's that computes a plugin. */
  readonly pluginCall: number;
  /** The last row's features, as float64. */
  readonly row: number;
  /** What `run` writes: column after column, `stride` elements apart. */
  readonly table: { readonly offset: number; readonly rows: number; readonly stride: number; readonly columns: number };
  readonly levels: LevelsLayout;
  readonly books: BooksLayout;
  /** The offset of the last event's time, an int64. */
  readonly now: number;
  /**
   * Pairs of int64, an offset and a length in bytes. A snapshot's state is these bytes, one span after another. The first
   * span never changes, and decides the others: to restore, copy it, call `spans`, and copy the rest. `maxBytes` bounds the sum.
   */
  readonly spans: { readonly offset: number; readonly first: readonly [number, number]; readonly maxBytes: number };
  /** The longest warm-up of any feature, in each unit. */
  readonly warmUp: { readonly rows: number; readonly nanos: number };
  readonly windows: readonly WindowReport[];
}
