// Non-blocking writes and file locks, for which Node has no API.
import { closeSync, openSync, writeSync } from "node:fs";
import { constants } from "node:os";
import { getSystemErrorName } from "node:util";
import koffi from "koffi";
import { PretickError } from "../base/errors.ts";

/** A pipe that has any room takes this much at once, and in one piece. */
export const PIPE_BYTES = process.platform === "linux" ? 4096 : 512;
const POLLOUT = 4;
export const LOCK = { shared: 1, exclusive: 2, atOnce: 4, release: 8 } as const;

let poll: ((request: Int32Array, count: number, millis: number) => number) | undefined;

function hasRoom(file: number): boolean {
  if (process.platform === "win32") return true;
  poll ??= koffi.load(null).func("int poll(void *requests, unsigned long count, int millis)");
  return poll(Int32Array.of(file, POLLOUT), 1, 0) > 0;
}

/**
 * Writes what a pipe, socket or terminal takes now, and returns how much that was. It asks first, because any process
 * that shares the descriptor can make it a blocking one.
 */
export function writeIfRoom(file: number, bytes: Uint8Array): number {
  try {
    return hasRoom(file) ? writeSync(file, bytes.subarray(0, PIPE_BYTES)) : 0;
  } catch (error) {
    if ((error as NodeJS.ErrnoException).code === "EAGAIN") return 0;
    throw error;
  }
}

/** Takes a node's folder, and returns what gives it back. The system does that too, however the process ends. */
export function lockFolder(dir: string): () => void {
  const flock = koffi.load(null).func("int flock(int file, int operation)");
  // The folder itself: a file in it would need disk space, and could be deleted.
  const folder = openSync(dir, "r");
  if (flock(folder, LOCK.exclusive | LOCK.atOnce) !== 0) {
    const errno = koffi.errno();
    closeSync(folder);
    throw new PretickError(
      errno === constants.errno.EWOULDBLOCK
        ? `the folder ${dir} is in use by another node: stop that one, or give this one its own with --dir`
        : `cannot lock the folder ${dir}: ${getSystemErrorName(-errno)}`,
    );
  }
  return () => {
    flock(folder, LOCK.release);
    closeSync(folder);
  };
}
