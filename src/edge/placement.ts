// How many threads each of a node's pipelines gets, and on which CPUs.
import { PretickError } from "../base/errors.ts";
import { range, total } from "../base/lists.ts";
import type { PipelineConfig } from "../market/pipeline/config.ts";
import { cpuQuota } from "../runtime/cpu-quota.ts";

export interface ThreadOptions {
  /** How many threads share the symbols of each pipeline that has `symbols`. By default 1, or as many as `cpus` allows. */
  readonly threads?: number;
  /** A CPU for each thread, in the order of the pipelines. The rest of this process, and all that it starts, keeps off them. */
  readonly cpus?: readonly number[];
}

/** For each pipeline and each of its threads, a CPU or undefined. */
export function placeThreads(
  configs: readonly PipelineConfig[],
  { threads, cpus }: ThreadOptions,
  quota = cpuQuota(),
): (number | undefined)[][] {
  const shared = configs.filter(({ symbols }) => symbols).length;
  if (threads !== undefined && !(Number.isInteger(threads) && threads >= 1))
    throw new PretickError("the number of threads must be a whole number, from 1");
  if (threads !== undefined && shared === 0)
    throw new PretickError("threads share a pipeline's `symbols`, and none of these has any");
  const spare = cpus && Math.floor((cpus.length - configs.length + shared) / shared);
  if (cpus && cpus.length >= quota)
    throw new PretickError(
      `threads that poll on ${cpus.length} CPUs would use up this container's quota of ${quota}, and be throttled: raise it, or leave out the CPUs`,
    );
  const wanted = threads ?? spare ?? 1;
  const each = Math.max(1, cpus ? wanted : Math.min(wanted, Math.floor(quota / shared)));
  const counts = configs.map(({ symbols }) => (symbols ? Math.min(symbols.length, each) : 1));
  if (cpus && cpus.length !== total(counts))
    throw new PretickError(`give a CPU for each of the pipelines' ${total(counts)} threads`);
  const left = [...(cpus ?? [])];
  return counts.map((count) => range(count).map(() => left.shift()));
}
