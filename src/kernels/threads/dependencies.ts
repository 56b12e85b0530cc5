import { getOrAdd, unique } from "../../base/lists.ts";
import { ALIGNMENT } from "../../base/machine.ts";
import { bytesPer } from "../../base/tensor.ts";
import type { Interval } from "../../graph/index-map.ts";
import { type Call, callsOf, cyclesOf, type Step } from "../ir.ts";
import { type Buffer, isWeights, type Placement } from "../storage.ts";

/** The elements that each argument of a call may touch. Where that is not known, it is the whole buffer. */
export type SpansOf = (call: Call<Placement>) => readonly (Interval | undefined)[];

/** A top-level step, as the scheduler sees it. */
export interface Job {
  readonly step: Step<Placement>;
  readonly cycles: number;
  /** The earlier jobs that it must follow, by number, and how many bytes it reads from each. */
  readonly after: ReadonlyMap<number, number>;
  readonly weights: readonly Buffer[];
}

interface Access {
  readonly buffer: Buffer;
  readonly span: Interval;
  readonly reads: boolean;
  readonly writes: boolean;
}

function accessesOf(step: Step<Placement>, spansOf: SpansOf): Access[] {
  return callsOf([step]).flatMap((call) => {
    const spans = call === step ? spansOf(call) : [];
    return call.args.map(({ buffer }, i) => {
      const writes = call.kernel.pointers[i].written;
      // Only a nest is known to write without reading.
      return { buffer, span: spans[i] ?? [0, buffer.size], reads: !writes || !spans[i], writes };
    });
  });
}

/** Two writes need no order: outside of a scan or a scatter, which also read, each element is written once. */
export function findDependencies(steps: readonly Step<Placement>[], spansOf: SpansOf): Job[] {
  const history = new Map<Buffer, { reads: (Access & { job: number })[]; writes: (Access & { job: number })[] }>();
  const cycles = steps.map((step) => cyclesOf([step]));
  return steps.map((step, job) => {
    const after = new Map<number, number>();
    const accesses = accessesOf(step, spansOf);
    for (const access of accesses.filter(({ buffer }) => !isWeights(buffer))) {
      const { reads, writes } = getOrAdd(history, access.buffer, () => ({ reads: [], writes: [] }));
      for (const earlier of [...(access.reads ? writes : []), ...(access.writes ? reads : [])]) {
        const common = Math.min(access.span[1], earlier.span[1]) - Math.max(access.span[0], earlier.span[0]);
        // Where a span is not known it is a whole buffer, but no job touches more than a cache line a cycle.
        const bytes = Math.min(common * bytesPer(access.buffer.dtype), ALIGNMENT * cycles[earlier.job]);
        if (common > 0 && earlier.job !== job) after.set(earlier.job, Math.max(after.get(earlier.job) ?? 0, bytes));
      }
      if (access.reads) reads.push({ ...access, job });
      if (access.writes) writes.push({ ...access, job });
    }
    return {
      step,
      cycles: cycles[job],
      after,
      weights: unique(accesses.map(({ buffer }) => buffer)).filter(({ constant }) => constant),
    };
  });
}
