import { readdirSync } from "node:fs";
import koffi from "koffi";
import { PretickError } from "../../base/errors.ts";

const MASK_BYTES = 128;

function affinity(verb: "get" | "set", thread: number, mask: Uint8Array): boolean {
  if (process.platform !== "linux") throw new PretickError("threads can be kept on a CPU only on Linux");
  return (
    koffi.load(null).func(`int sched_${verb}affinity(int thread, size_t size, _Inout_ uint8_t *mask)`)(
      thread,
      MASK_BYTES,
      mask,
    ) === 0
  );
}

function maskOf(cpus: readonly number[]): Uint8Array {
  const mask = new Uint8Array(MASK_BYTES);
  for (const cpu of cpus) mask[cpu >> 3] |= 1 << (cpu & 7);
  return mask;
}

/** Pins the calling thread to a CPU. */
export function pinThread(cpu: number): void {
  if (!affinity("set", 0, maskOf([cpu]))) throw new PretickError(`this process may not use CPU ${cpu}`);
}

/** Keeps the present threads off these CPUs, and with them every thread and process that they start. */
export function reserveCpus(cpus: readonly number[]): void {
  const allowed = maskOf([]);
  const taken = maskOf(cpus);
  affinity("get", 0, allowed);
  const left = allowed.map((bits, i) => bits & ~taken[i]);
  if (!left.some(Boolean)) throw new PretickError("the node needs a CPU beside those of its pipelines");
  for (const thread of readdirSync("/proc/self/task")) affinity("set", Number(thread), left);
}
