// The server's side of `builder.ts`.
import { PretickError } from "../base/errors.ts";
import { sibling } from "../base/sibling.ts";
import type { CompileOptions } from "../compiler/options.ts";
import type { ModelContents } from "../compiler/source.ts";
import type { BatchManifest } from "../runtime/manifest.ts";
import { COMPILING, Subprocess } from "../service/subprocess.ts";

export interface BuildRequest {
  readonly source: string | ModelContents;
  readonly options: CompileOptions;
}

export interface Built {
  readonly bundle: Uint8Array;
  /** Its trial run gave nothing but finite numbers. */
  readonly finite: boolean;
  readonly batches?: BatchManifest;
  /** To compile the batches that are not separable. A bundle has none. */
  readonly files?: ModelContents;
}

export type BuildBundle = (request: BuildRequest) => Promise<Built>;

/** Compiles and tries models in another process, where they can neither delay the server nor crash it. */
export function buildInSubprocess(signal: AbortSignal): BuildBundle {
  return async (request) => {
    if (signal.aborted) throw new PretickError("the server is stopping");
    const builder = new Subprocess<{ build: BuildBundle }>(sibling("./builder", import.meta.url), COMPILING.niceness);
    const stop = (): void => builder.close();
    signal.addEventListener("abort", stop);
    return builder.call(COMPILING.seconds, "build", request).finally(() => {
      signal.removeEventListener("abort", stop);
      stop();
    });
  };
}
