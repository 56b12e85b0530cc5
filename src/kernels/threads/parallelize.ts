import { leastBy, range, total } from "../../base/lists.ts";
import { type Call, cyclesOf, type Step, type Task } from "../ir.ts";
import { bytesOf } from "../memory-plan.ts";
import type { Buffer, Placement } from "../storage.ts";
import { findDependencies, type Job, type SpansOf } from "./dependencies.ts";

/** In cycles: for one core to see that another has finished, and to start and end a parallel run. */
const [HAND_OFF, FORK_AND_JOIN] = [900, 2500];
const BYTES_PER_CYCLE = { fromOtherCore: 16, coldWeights: 50 };
/** A step is split if each part has this many cycles, and less than this many times its work can run beside it. */
const [MIN_PART, ENOUGH_BESIDE] = [2500, 2];
/** Estimates are rough, and no model may get slower. */
const MIN_SPEED_UP = 1.25;

export interface Splitter {
  /** The same work as one step per thread, if it can be cut. */
  split(call: Call<Placement>): Step<Placement>[] | undefined;
  readonly spansOf: SpansOf;
}

/** Shares steps out among threads, if that is faster. */
export function parallelize(
  steps: readonly Step<Placement>[],
  threads: number,
  { split, spansOf }: Splitter,
): readonly Step<Placement>[] {
  const serial = cyclesOf(steps);
  if (serial < MIN_SPEED_UP * FORK_AND_JOIN) return steps;
  const whole = findDependencies(steps, spansOf);
  const beside = workBeside(whole);
  const wasSplit = new Set<number>();
  const parts = whole.flatMap(({ step, cycles, after }, i) => {
    // Left whole, it would have to fetch what other cores computed of its operands.
    const fetching =
      total([...after].map(([before, bytes]) => (wasSplit.has(before) ? bytes : 0))) / BYTES_PER_CYCLE.fromOtherCore;
    const worth =
      cycles + fetching >= threads * MIN_PART && beside(i) < ENOUGH_BESIDE * (threads - 1) * (cycles + fetching);
    const pieces = worth && step.kind === "call" ? split(step) : undefined;
    if (pieces) wasSplit.add(i);
    return pieces ?? [step];
  });
  const jobs = findDependencies(parts, spansOf);
  const remaining = longestPathsFrom(jobs);
  // In the written order values are used while they are warm; the longest path first keeps all threads busy.
  const [inOrder, urgentFirst] = [(i: number): number => i * HAND_OFF, (i: number): number => -remaining[i]].map(
    (rank) => simulate(jobs, threads, rank),
  );
  const { lanes, end } = urgentFirst.end < 0.97 * inOrder.end ? urgentFirst : inOrder;
  const cycles = end + FORK_AND_JOIN;
  return cycles * MIN_SPEED_UP < serial ? [{ kind: "parallel", lanes: asTasks(jobs, lanes), cycles }] : steps;
}

/** The work that neither comes before a job nor waits for it. */
function workBeside(jobs: readonly Job[]): (job: number) => number {
  const ancestors: bigint[] = [];
  for (const { after } of jobs)
    ancestors.push([...after.keys()].reduce((set, i) => set | ancestors[i] | (1n << BigInt(i)), 0n));
  const precedes = (a: number, b: number): boolean => BigInt.asUintN(1, ancestors[b] >> BigInt(a)) === 1n;
  return (job) =>
    total(jobs.map(({ cycles }, i) => (i === job || precedes(Math.min(i, job), Math.max(i, job)) ? 0 : cycles)));
}

function longestPathsFrom(jobs: readonly Job[]): number[] {
  const paths = jobs.map(({ cycles }) => cycles);
  for (const i of range(jobs.length).reverse())
    for (const before of jobs[i].after.keys()) paths[before] = Math.max(paths[before], jobs[before].cycles + paths[i]);
  return paths;
}

/** List scheduling: of the jobs that can start soonest, the best ranked goes to the core that holds most of its data. */
function simulate(
  jobs: readonly Job[],
  threads: number,
  rank: (job: number) => number,
): { lanes: number[][]; end: number } {
  const lanes: number[][] = range(threads).map(() => []);
  const free = lanes.map(() => 0);
  const placed: { lane: number; end: number }[] = [];
  const holders = new Map<Buffer, Set<number>>();
  const waitingFor = jobs.map(({ after }) => after.size);
  const followers: number[][] = jobs.map(() => []);
  for (const [i, { after }] of jobs.entries()) for (const before of after.keys()) followers[before].push(i);

  const option = (job: number, lane: number): { job: number; lane: number; start: number; fetching: number } => {
    const { after, weights } = jobs[job];
    const foreign = [...after].filter(([before]) => placed[before].lane !== lane);
    const elsewhere = weights.filter((buffer) => holders.has(buffer) && !holders.get(buffer)?.has(lane));
    return {
      job,
      lane,
      start: Math.max(free[lane], ...foreign.map(([before]) => placed[before].end + HAND_OFF)),
      fetching:
        total(foreign.map(([, bytes]) => HAND_OFF / 4 + bytes / BYTES_PER_CYCLE.fromOtherCore)) +
        total(elsewhere.map(bytesOf)) / BYTES_PER_CYCLE.coldWeights,
    };
  };

  const ready = range(jobs.length).filter((i) => waitingFor[i] === 0);
  while (ready.length > 0) {
    const options = ready.flatMap((job) => range(threads).map((lane) => option(job, lane)));
    const soonest = leastBy(options, ({ start }) => start).start;
    const chosen = leastBy(
      options.filter(({ start }) => start <= soonest + HAND_OFF),
      ({ job, start, fetching }) => rank(job) + start + 4 * fetching,
    );
    const { job, lane } = chosen;
    free[lane] = chosen.start + chosen.fetching + jobs[job].cycles;
    placed[job] = { lane, end: free[lane] };
    lanes[lane].push(job);
    for (const buffer of jobs[job].weights) holders.set(buffer, (holders.get(buffer) ?? new Set()).add(lane));
    ready.splice(ready.indexOf(job), 1, ...followers[job].filter((follower) => --waitingFor[follower] === 0));
  }
  return { lanes, end: Math.max(...free) };
}

/** A task ends where another lane waits for it, and begins where it must wait for another. */
function asTasks(jobs: readonly Job[], lanes: readonly (readonly number[])[]): Task<Placement>[][] {
  const places = new Map(lanes.flatMap((list, lane) => list.map((job, position) => [job, { lane, position }])));
  // For each job, how many jobs of each other lane it needs beyond what its own lane has waited for already.
  const needs = lanes.map((list, own) => {
    const known = lanes.map(() => 0);
    return list.map((job) => {
      const before = [...jobs[job].after.keys()].flatMap((other) => places.get(other) ?? []);
      return lanes.map((_, lane) => {
        const count = Math.max(
          0,
          ...before.filter((place) => place.lane === lane && lane !== own).map(({ position }) => position + 1),
        );
        if (count <= known[lane]) return 0;
        known[lane] = count;
        return count;
      });
    });
  });
  const starts = lanes.map((list, lane) => {
    const awaited = new Set(needs.flat().map((counts) => counts[lane]));
    return range(list.length).filter(
      (position) => position === 0 || awaited.has(position) || needs[lane][position].some((count) => count > 0),
    );
  });
  return lanes.map((list, own) =>
    starts[own].map((start, i) => ({
      steps: list.slice(start, starts[own][i + 1]).map((job) => jobs[job].step),
      needs: needs[own][start].map((count, lane) => starts[lane].filter((position) => position < count).length),
    })),
  );
}
