// Errors that say where in which file a fault lies.
import { accessSync, constants, statSync } from "node:fs";
import { PretickError } from "../base/errors.ts";
import { reading } from "../runtime/files.ts";

/** Says where a fault in the user's data lies. Any other error stays as it is. */
export const located = (error: unknown, place: string): unknown =>
  error instanceof PretickError ? new PretickError(`${place}: ${error.message}`, { cause: error }) : error;

export function requireReadable(path: string): void {
  reading(path, () => {
    accessSync(path, constants.R_OK);
    if (statSync(path).isDirectory()) throw new PretickError("it is a folder");
  });
}
