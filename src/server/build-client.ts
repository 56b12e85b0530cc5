import { PretickError } from "../base/errors.ts";
import { sibling } from "../base/sibling.ts";
import type { CompileOptions } from "../compiler/options.ts";
import { COMPILING, Subprocess } from "../service/subprocess.ts";

/** A model's files as they were read, so that later builds do not depend on what has become of them. */
export interface Files {
  readonly bytes: Uint8Array;
  readonly externals: ReadonlyMap<string, Uint8Array>;
}

export interface BuildRequest {
  readonly source: string | Files;
  readonly options: CompileOptions;
}

/** For each tensor in turn, the axes whose extent is the size of the batch. */
export type BatchAxes = Readonly<Record<"inputs" | "outputs", readonly (readonly number[])[]>>;

export interface Built {
  readonly bundle: Uint8Array;
  /** Its trial run gave nothing but finite numbers. */
  readonly finite: boolean;
  /** If the model takes batches. `separable` is set where its format says that samples do not affect each other. */
  readonly batches?: { readonly files: Files; readonly axes: BatchAxes; readonly separable: boolean };
}

export type BuildBundle = (order: BuildRequest) => Promise<Built>;

/** Compiles and tries models in another process, where they can neither delay the server nor crash it. */
export function buildInSubprocess(signal: AbortSignal): BuildBundle {
  return async (order) => {
    if (signal.aborted) throw new PretickError("the server is stopping");
    const builder = new Subprocess<{ build: BuildBundle }>(sibling("./builder", import.meta.url), COMPILING.niceness);
    const stop = (): void => builder.close();
    signal.addEventListener("abort", stop);
    return builder.call(COMPILING.seconds, "build", order).finally(() => {
      signal.removeEventListener("abort", stop);
      stop();
    });
  };
}
