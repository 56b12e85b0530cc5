// SIGHUP asks a node to reload, and ends a process that has no listener for it. This file imports nothing, so that it can listen first.

let isPending = false;

function note(): void {
  isPending = true;
}

export const deferHangups = (): void => void process.on("SIGHUP", note);

/** Calls `listener` for each SIGHUP, and at once if one has been deferred. Without one, SIGHUP ends the process again. */
export function resumeHangups(listener?: () => void): void {
  if (listener) process.on("SIGHUP", listener);
  process.off("SIGHUP", note);
  if (isPending) process.kill(process.pid, "SIGHUP");
}
