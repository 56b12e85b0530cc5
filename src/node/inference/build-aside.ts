import { fork } from "node:child_process";
import { extname } from "node:path";
import { fileURLToPath } from "node:url";
import { PretickError } from "../../base/errors.ts";
import type { CompileOptions } from "../../compiler/options.ts";
import type { Logger } from "../log.ts";

const BUILDER = new URL(`./builder${extname(import.meta.url)}`, import.meta.url);
const BUILD_TIMEOUT_MILLIS = 600_000;

/** A model's files as they were read, so that later builds do not depend on what has become of them. */
export interface Files {
  readonly bytes: Uint8Array;
  readonly externals: ReadonlyMap<string, Uint8Array>;
}

export interface Order {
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

export type Answer = { readonly built: Built } | { readonly fault: string };
export type Build = (order: Order) => Promise<Built>;

/** Compiles and tries models in another process, where they can neither delay the server nor crash it. */
export function buildingAside(log: Logger, signal: AbortSignal): Build {
  return (order) =>
    new Promise((resolve, reject) => {
      const child = fork(fileURLToPath(BUILDER), {
        serialization: "advanced",
        stdio: ["ignore", "ignore", "pipe", "ipc"],
        timeout: BUILD_TIMEOUT_MILLIS,
        signal,
      });
      child.stderr?.on("data", (text) => log.warn({ text: String(text).trim() }, "output from the compiler"));
      child.on("message", (answer: Answer) => {
        if ("built" in answer) resolve(answer.built);
        else reject(new PretickError(answer.fault));
        child.disconnect();
      });
      child.on("error", reject);
      child.on("exit", (code, killedBy) => {
        reject(
          new PretickError(`the model crashed or timed out while it was compiled and tried (${killedBy ?? code})`),
        );
      });
      child.send(order);
    });
}
