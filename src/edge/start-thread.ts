import { Worker, type WorkerOptions } from "node:worker_threads";

/**
 * A thread inherits flags such as --input-type, under which it refuses a file but can still import one. Passing `execArgv`
 * instead would fail on every flag of V8's.
 */
export const startThread = (module: URL, options?: WorkerOptions): Worker =>
  new Worker(new URL(`data:text/javascript,${encodeURIComponent(`import ${JSON.stringify(module.href)};`)}`), options);
