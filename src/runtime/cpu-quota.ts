// A container may see every CPU of its machine, and be stopped whenever it has used its share of their time.
import { availableParallelism } from "node:os";
import { join } from "node:path";
import { readIfPresent } from "./host.ts";

/** How many CPUs' time the control groups allow this process, or Infinity. */
export function cpuQuota(root = "/"): number {
  const quotas = [Infinity];
  for (const line of readIfPresent(join(root, "proc/self/cgroup")).split("\n")) {
    const [, controllers, group] = /^\d+:([^:]*):(.*)$/.exec(line) ?? [];
    // Version 2 has one tree, with no names of controllers.
    if (controllers !== "" && !controllers?.split(",").includes("cpu")) continue;
    const steps = group.split("/");
    // Each group above this one limits it too. In a container, only the topmost may be there.
    for (let depth = 1; depth <= steps.length; depth++) {
      const read = (file: string): string =>
        readIfPresent(join(root, "sys/fs/cgroup", controllers, ...steps.slice(0, depth), file));
      const limit = controllers ? [read("cpu.cfs_quota_us"), read("cpu.cfs_period_us")] : read("cpu.max").split(" ");
      const share = Number(limit[0]) / Number(limit[1]);
      if (share > 0) quotas.push(share);
    }
  }
  return Math.min(...quotas);
}

/** How many threads can be busy all the time without being throttled. */
export const usableCpus = (): number => Math.max(1, Math.min(availableParallelism(), Math.floor(cpuQuota())));
