// What the main thread and a hot thread tell each other.
import type { MessagePort } from "node:worker_threads";
import type { ScoreConfig } from "../../market/pipeline/config.ts";
import type { PipelineSource } from "../../market/pipeline/load.ts";
import type { StreamManifest } from "../../runtime/manifest.ts";
import type { CallHandle, PortHandle } from "../../runtime/native/handle.ts";
import type { RecordingChannel } from "../recording/byte-ring.ts";
import type { FeatureSet } from "../release/feature-set.ts";
import type { SignalLanes } from "../shm/signal-writer.ts";
import type { Start, SymbolState } from "./resume.ts";
import type { RingMemory } from "./ring.ts";
import type { RowTable } from "./tick.ts";

/** Where a pipeline's ticks come from. Without any of these, from the live feed in its file. */
export interface FeedOptions {
  /** Recordings, oldest first, as `NAME=FILE` if there are several instruments; one module whose default export is a `Feed`; or `ring:PATH`. */
  readonly feed?: readonly string[];
  /** An endless generated feed, with this seed. */
  readonly synthetic?: number;
  /** For recordings and the generated feed: 2 plays twice as fast as recorded, and Infinity without a pause. */
  readonly speed?: number;
}

export interface HotOptions extends FeedOptions {
  /** A module whose default export is called with each answer, in the pipeline's own thread. */
  readonly handler?: string;
  /** Answer only the last of the ticks that arrive together. */
  readonly coalesce?: boolean;
  /** The CPU that the thread keeps to. */
  readonly cpu?: number;
  /** Where it writes its signals for other processes. */
  readonly lanes?: SignalLanes;
  readonly recording?: RecordingChannel;
}

/** The first tick that is at or past both is the new release's, if that is ready. */
export interface Moment {
  readonly sequence?: number;
  /** In milliseconds since 1970, by this machine's clock. */
  readonly time?: number;
}

/** Where the memory of each symbol's engine lies, whether that is ready, and where the engine that it replaces lies. */
export const ENGINE = { memory: 0, isReady: 1, carriedFrom: 2, length: 3 } as const;

/** The engines of one model, which the main thread keeps for as long as the hot one may use them. */
export interface Engines {
  /** The addresses of the ports count from an engine's memory. */
  readonly call: CallHandle;
  readonly input: PortHandle;
  readonly output: PortHandle;
  readonly score: ScoreConfig;
  readonly stream: StreamManifest | undefined;
  /** A row of `ENGINE` for each of the pipeline's symbols. */
  readonly table: Float64Array;
  /** The first record of the ring that they have not seen. */
  readonly from: number;
  /** How many of the last rows give them their window or state. */
  readonly rows: number;
  /** Whether they forget their rows as they take over, and which bytes they then copy from those that they replace. */
  readonly resets: boolean;
  readonly carried: readonly Readonly<Record<"from" | "to" | "bytes", number>>[];
}

/** Changes each symbol to other features, another model or both. It replaces a swap that is waiting. */
export interface Swap extends Required<Moment> {
  readonly kind: "swap";
  readonly number: number;
  /** They must be kept already. */
  readonly featureSet: number;
  readonly engines?: Engines;
  /** Its short id, or nothing. */
  readonly release: string;
  /** A symbol that has a model keeps it until the next is ready. */
  readonly waits: boolean;
}

export type Command =
  | Swap
  | { readonly kind: "start" }
  /** Before `start`: these symbols take up their saved states with their first events. */
  | { readonly kind: "resume"; readonly states: ReadonlyMap<number, SymbolState> }
  /** The thread copies their states, and tells when it has `saved` them all. */
  | { readonly kind: "save"; readonly symbols: readonly number[]; readonly mostBytes: number }
  /** Takes back the swap that is waiting, if any. */
  | { readonly kind: "cancel" }
  /** These symbols give no answers at present, so they need not wait. */
  | { readonly kind: "hurry"; readonly symbols: readonly number[] }
  /** The thread tells when it has `loaded` them. */
  | { readonly kind: "load"; readonly featureSet: number; readonly built: FeatureSet; readonly table: RowTable }
  /** Each symbol runs these features beside its own, and no others. The thread forgets the rest. */
  | { readonly kind: "keep"; readonly featureSets: readonly number[] };

export interface HotData {
  readonly source: PipelineSource;
  /** The places in the pipeline's `symbols` that this thread serves, or only 0. */
  readonly symbols: readonly number[];
  readonly options: HotOptions;
  readonly ring: RingMemory;
  readonly mailbox: SharedArrayBuffer;
  readonly board: SharedArrayBuffer;
  readonly commands: MessagePort;
}

/** In the order in which they were asked for. One that is too large is missing. */
export type SavedStates = readonly (SymbolState | undefined)[];

/** A message from the hot thread. Ticks go through the ring instead. */
export type Notice =
  | { readonly kind: "ready" | "live" | "ended" }
  | { readonly kind: "warning" | "fault"; readonly message: string }
  | { readonly kind: "saved"; readonly states: SavedStates }
  /** A symbol that had a saved state has had its first events. */
  | { readonly kind: "started"; readonly symbol: number; readonly start: Start }
  /** With a message, they could not be. */
  | { readonly kind: "loaded"; readonly featureSet: number; readonly message?: string }
  /** Features that stood by have thrown, and run no more. */
  | { readonly kind: "dropped"; readonly featureSet: number; readonly message: string }
  /** One of several symbols has ended, with a message if it failed. The others go on. */
  | { readonly kind: "stopped"; readonly symbol: number; readonly message?: string };
