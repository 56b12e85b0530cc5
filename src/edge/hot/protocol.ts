// What the main thread and a hot thread tell each other.
import { defined } from "../../base/errors.ts";
import type { ScoreConfig } from "../../market/pipeline/config.ts";
import type { ModelEngine } from "../../market/pipeline/engine.ts";
import type { PipelineSource } from "../../market/pipeline/load.ts";
import { CALL_FIELDS } from "../../runtime/native/handle.ts";
import type { RingMemory } from "./ring.ts";

/** Where a pipeline's ticks come from. Without any of these, from the live feed in its file. */
export interface FeedOptions {
  /** Recordings, oldest first, as `NAME=FILE` if there are several instruments; or one module whose default export is a `Feed`. */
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
}

/** The first tick that is at or past both is the new model's. */
export interface Moment {
  readonly sequence?: number;
  /** In milliseconds since 1970, by this machine's clock. */
  readonly time?: number;
}

/** The numbers that make each command. Addresses fit a double. */
export const FIELDS = {
  start: [],
  /** Takes back the swap that is waiting, if any. */
  cancel: [],
  /** Leaves the pipeline without a model. */
  withdraw: [],
  /** The next model's input, and then its output. Code that seldom runs is slow, so a model comes in several commands. */
  port: ["address", "length", "bytesEach"],
  /** Cancels too, and gives the rest of the next model. A `minus` of -1 is none. */
  adopt: [...CALL_FIELDS, "index", "minus", "threshold"],
  /** Has the next swap carry a state over. */
  copy: ["from", "to", "bytes"],
  /** Changes to the adopted model, at a moment. It must first see the ticks from `from` on, unless that is infinite. */
  swap: ["number", "from", "sequence", "time"],
} as const;

type Kind = keyof typeof FIELDS;
type Numbers<K extends Kind> = Readonly<Record<(typeof FIELDS)[K][number], number>>;
export type Command = { [K in Kind]: Numbers<K> & { readonly kind: K } }[Kind];
export type Adoption = Numbers<"adopt">;
export type Copy = Numbers<"copy">;
export type Swap = Numbers<"swap">;

/** Hands an engine to a hot thread. The caller keeps the engine for as long as the thread may use it. */
export function adoptionOf(engine: ModelEngine, { index = 0, minus = -1, threshold }: ScoreConfig): Command[] {
  const { call, ...addresses } = defined(engine.addresses);
  return [
    ...(["input", "output"] as const).map((port): Command => {
      const { length, BYTES_PER_ELEMENT: bytesEach } = engine[port];
      return { kind: "port", address: addresses[port], length, bytesEach };
    }),
    { kind: "adopt", ...call, index, minus, threshold },
  ];
}

export interface HotData {
  readonly source: PipelineSource;
  readonly options: HotOptions;
  readonly ring: RingMemory;
  readonly mailbox: SharedArrayBuffer;
}

/** A message from the hot thread. Ticks go through the ring instead. */
export type Notice =
  | { readonly kind: "ready" | "live" | "ended" }
  | { readonly kind: "warning" | "slowed" | "fault"; readonly message: string };
