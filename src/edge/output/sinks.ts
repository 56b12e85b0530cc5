import type { Side } from "../../market/pipeline/side.ts";
import type { Status } from "../../runtime/pipeline-manifest.ts";
import type { Logger } from "../../service/log.ts";
import { Appender } from "../appender.ts";

export interface NodeSignal {
  readonly pipeline: string;
  /** Only if the pipeline has `symbols`. */
  readonly symbol?: string;
  /** Counts the ticks of the pipeline, or of that symbol, since the node started. */
  readonly sequence: number;
  /** The tick's receive time, in nanoseconds since 1970, as digits. */
  readonly time: string;
  readonly status: Status;
  readonly side: Side;
  /** Null unless the tick was ready. */
  readonly score: number | null;
  readonly release: string | null;
}

/** Says that a signal has arrived, or why it never will. */
export type Settle = (failure?: string) => void;

/** Somewhere that signals go. */
export interface Sink {
  /** For the record and the metrics. */
  readonly name: string;
  /** Why it takes nothing at present, unless it is only slow. */
  readonly fault?: string;
  /** It will never take anything again. */
  readonly isGone?: boolean;
  /** Returns at once, and keeps the order. */
  send(signal: NodeSignal, settle: Settle): void;
  /** Gives up on what is not settled. */
  close?(): Promise<void> | void;
}

/** JSON lines, in a file or on standard output. */
export function lineSink(path: string | undefined, log: Logger): Sink {
  const lines = new Appender(path ?? 1, false, ({ message }) =>
    log.error({ reason: message }, "cannot write the signals"),
  );
  return {
    name: "lines",
    get fault() {
      return lines.fault && `${path ?? "standard output"} cannot be written: ${lines.fault.message}`;
    },
    get isGone() {
      // A named pipe can get another reader.
      return path === undefined && ["EPIPE", "ECONNRESET"].includes(lines.fault?.code ?? "");
    },
    send: (signal, settle) => lines.add(JSON.stringify(signal), settle),
    close: () => lines.close(),
  };
}

/** A function of the user's. If it returns a promise, the signal has arrived when that resolves. */
export function listenerSink(listener: (signal: NodeSignal) => unknown): Sink {
  return {
    name: "onSignal",
    send(signal, settle) {
      const fail = (error: unknown): void => settle(`onSignal threw ${String(error)}`);
      try {
        const result = listener(signal);
        if (result instanceof Promise) result.then(() => settle(), fail);
        else settle();
      } catch (error) {
        fail(error);
      }
    },
  };
}
