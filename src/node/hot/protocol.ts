import type { MessagePort } from "node:worker_threads";
import type { PipelineSource } from "../../market/pipeline/load.ts";
import type { Loan } from "./loan.ts";
import type { RingMemory } from "./ring.ts";

/** Where a pipeline's ticks come from. Without any of these, from the live feed in its file. */
export interface FeedOptions {
  /** Recordings, oldest first; or one module whose default export is a `Feed`. */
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
}

/** The first tick that is at or past both is the new model's. */
export interface Moment {
  readonly sequence?: number;
  /** In milliseconds since 1970, by this machine's clock. */
  readonly time?: number;
}

export interface Swap {
  readonly number: number;
  readonly loan: Loan;
  /** The first tick that the engine has not seen. */
  readonly from: number;
  readonly sequence: number;
  readonly time: number;
  readonly state: "reset" | "replay" | "carry";
}

/** A swap replaces the one that is waiting, if any. "withdraw" leaves the pipeline without a model. */
export type Command = Swap | "cancel" | "withdraw" | "start";

/** The words that both threads share. Sending a message would cost the hot thread tens of microseconds. */
export const WORD = { sent: 0, handled: 1, serving: 2, since: 3 } as const;

export interface HotData {
  readonly source: PipelineSource;
  readonly options: HotOptions;
  readonly ring: RingMemory;
  readonly commands: MessagePort;
  readonly words: Int32Array;
}

/** What the thread says, besides the ticks. */
export type Notice =
  { readonly kind: "ready" | "ended" } | { readonly kind: "warning" | "fault"; readonly message: string };
