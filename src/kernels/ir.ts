import { total, unique } from "../base/lists.ts";
import type { DType, Scalar } from "../base/tensor.ts";
import type { Elementwise } from "../graph/elementwise.ts";
import type { KernelReport } from "../runtime/manifest.ts";

/** Assigned once. A vector has the machine's number of lanes, and is float32, int32 or a bool mask. */
export interface Value {
  readonly id: number;
  readonly dtype: DType;
  readonly vector: boolean;
}

/** `pointers[pointer] + offset + Σ value · step`, in elements. On a GPU, a vector term gives each lane its own address. */
export interface Address {
  readonly pointer: number;
  readonly offset: number;
  readonly terms: readonly (readonly [value: Value, step: number])[];
}

export type Instruction =
  | Elementwise
  /** `a · b + c`, rounded once where the machine can. */
  | "fma"
  /** `a > b ? a : b` and `a < b ? a : b`: unlike `max` and `min`, these are one instruction. */
  | "greater"
  | "lesser"
  /** Lane `i` is lane `c[i]`, modulo twice the number of lanes, of `a` followed by `b`. For vectors only. */
  | "lookup"
  /**
   * For int32 vectors, as signed bytes. The first gives each byte the one of `a` that the low four bits of `b` name,
   * among the same 16, or 0 where `b` is negative. The second gives -1 where `a < b`, and else 0.
   */
  | "byteLookup"
  | "byteLess"
  /** `c` plus the four products of the bytes of `a` and `b`: all signed, or with those of `a` unsigned. */
  | "signedDot"
  | "unsignedDot"
  /** `signedDot`, where no byte of `b` is -128. */
  | "symmetricDot"
  /** `c` plus the two products of the int16 halves of `a` and `b`. */
  | "pairedDot"
  | "splat"
  | "firstLane";

export type Expression =
  | { readonly kind: "literal"; readonly value: Scalar }
  /** A vector load reads all its lanes, even past the end of a tensor: every buffer is followed by slack. */
  | { readonly kind: "load"; readonly address: Address }
  | { readonly kind: "apply"; readonly instruction: Instruction; readonly args: readonly Value[] }
  /** Lane `i` is lane `picks[i]` of `a` followed by `b`. */
  | { readonly kind: "shuffle"; readonly a: Value; readonly b: Value; readonly picks: readonly number[] };

/**
 * A value that a loop updates. It is `initial` before the first pass, and keeps its last value after the loop.
 * All those of a loop change at once.
 */
export interface Carried {
  readonly value: Value;
  readonly initial: Value;
  readonly next: Value;
}

/** One side of a branch, and the values that it gives to the branch's results. */
export interface Arm {
  readonly body: readonly Statement[];
  readonly results: readonly Value[];
}

export type Statement =
  | { readonly kind: "define"; readonly value: Value; readonly expression: Expression }
  /** A hint to fetch a cache line, which need not exist, into the second-level cache. */
  | { readonly kind: "prefetch"; readonly address: Address }
  /** Writes the first `lanes` lanes, and no others. */
  | { readonly kind: "store"; readonly address: Address; readonly value: Value; readonly lanes: number }
  | {
      readonly kind: "loop";
      readonly counter: Value;
      readonly count: number | Value;
      readonly carried: readonly Carried[];
      readonly body: readonly Statement[];
    }
  /** Runs `test`, and while that makes `condition` true, `body` and `test` again. `body` sees the values of `test`. */
  | {
      readonly kind: "while";
      readonly carried: readonly Carried[];
      readonly test: readonly Statement[];
      readonly condition: Value;
      readonly body: readonly Statement[];
    }
  | {
      readonly kind: "branch";
      readonly condition: Value;
      readonly results: readonly Value[];
      readonly whenTrue: Arm;
      readonly whenFalse: Arm;
    }
  /** Copies `count` elements, which is not negative. The two ranges may overlap. */
  | { readonly kind: "move"; readonly to: Address; readonly from: Address; readonly count: Value };

export interface Pointer {
  readonly dtype: DType;
  readonly written: boolean;
  /** In a parallel kernel: weights of which each pass reads just its own stretch, of this many bytes. */
  readonly bytesPerPass?: number;
}

/** A function of pointers alone. What it writes overlaps nothing else that it is given. */
export interface Kernel {
  readonly pointers: readonly Pointer[];
  readonly body: readonly Statement[];
  /** Its body is one loop, whose passes may run in any order, or all at once. */
  readonly isParallel?: boolean;
}

/** A loop around whole kernels: one scan. */
export interface Repeat {
  readonly count: number;
}

/** A pointer into the weights or into a session's memory. Offsets and steps are in bytes. */
export interface Argument {
  /** With `addressAt`, it points past the int64 address that lies at that offset in memory. */
  readonly space: "weights" | "memory" | { readonly addressAt: number };
  readonly offset: number;
  readonly steps: readonly (readonly [repeat: Repeat, step: number])[];
  /** It also moves by `step` times the int32 at each of these offsets in memory. */
  readonly cursors: readonly (readonly [offset: number, step: number])[];
}

export interface Call<A = Argument> {
  readonly kind: "call";
  readonly kernel: Kernel;
  readonly args: readonly A[];
  /** Bookkeeping has none. */
  readonly report?: KernelReport;
  /** Estimated. */
  readonly cycles: number;
  /** It may run at the same time as the call before it. */
  readonly joinsPhase?: boolean;
}

export type Step<A = Argument> =
  | Call<A>
  /** The int32 at `limit`, if there is one, stands in for its count, and must be no greater. */
  | { readonly kind: "repeat"; readonly repeat: Repeat; readonly limit?: A; readonly body: readonly Step<A>[] }
  /** Runs its body as often as the int32 at `count` says on entry: 0 or 1 make it a condition. */
  | { readonly kind: "times"; readonly count: A; readonly body: readonly Step<A>[] }
  /** Runs its body while the int32 at `condition` is not 0. */
  | { readonly kind: "while"; readonly condition: A; readonly body: readonly Step<A>[] }
  /**
   * The three int64 at `target` are a function `int32_t (const void *, void *)` and its two arguments. Calls it, and
   * stores what it returns in the int32 at `result`.
   */
  | { readonly kind: "external"; readonly target: A; readonly result: A }
  | { readonly kind: "invoke"; readonly routine: Routine<A> }
  /** Each lane's tasks run in order, on a thread of its own if one is free. */
  | { readonly kind: "parallel"; readonly lanes: readonly (readonly Task<A>[])[]; readonly cycles: number };

export interface Task<A = Argument> {
  readonly steps: readonly Step<A>[];
  /** How many tasks of each lane must be done before it starts. */
  readonly needs: readonly number[];
}

export interface Routine<A = Argument> {
  readonly name: string;
  readonly steps: readonly Step<A>[];
}

/** Where a routine wants `rows` rows of a series, of `bytes` each. */
export interface RowPort {
  readonly offset: number;
  readonly bytes: number;
  readonly rows: number;
}

/** One way to answer a series: the entries to call, by name, for each `rows` of its rows. */
export interface Runner {
  readonly rows: number;
  readonly entries: { readonly answer: string } & Partial<Record<"reset" | "set" | "push" | "prepare", string>>;
  readonly inputs: readonly RowPort[];
  readonly outputs: readonly RowPort[];
  readonly memoryBytes: number;
}

/** For the entries that loop over a caller's rows. Only native code can reach those. */
export interface SeriesLayout {
  readonly windowRows: number;
  /** For each input, whether it is early. */
  readonly early: readonly boolean[];
  /** A stream or a session, and what gives the same bits faster. */
  readonly single: Runner;
  readonly block?: Runner;
}

export interface ByteRange {
  readonly offset: number;
  readonly bytes: number;
}

/** What an entry takes from its caller's memory and gives back, where it runs on a copy elsewhere. */
export interface Transfer {
  readonly entry: string;
  readonly memory: "session" | "stream" | "block";
  readonly takes: readonly ByteRange[];
  readonly gives: readonly ByteRange[];
}

export interface DeviceLayout {
  readonly transfers: readonly Transfer[];
  readonly memoryBytes: Readonly<Record<Transfer["memory"], number>>;
  /** The weights end here, and the test of a new device follows. */
  readonly weightBytes: number;
  /** The status of the first of `DEVICE_FAILURES`. */
  readonly firstFailure: number;
  /** Its kernel stays on the device between calls. */
  readonly resident: boolean;
}

/** What a target prints. */
export interface Program {
  /** Exported under their names. Each clears the status, an int32 at the start of memory, and returns it at its end. */
  readonly entries: readonly Routine[];
  readonly threads: number;
  readonly series?: SeriesLayout;
  readonly device?: DeviceLayout;
  /** When profiling: where to add up the clock ticks of the calls with each of these reports, as a uint64 each. */
  readonly profile?: { readonly offset: number; readonly reports: readonly KernelReport[] };
}

/** These steps and all inside them, but not those of the routines that they invoke. */
export function allSteps<A>(steps: readonly Step<A>[]): Step<A>[] {
  const inside = (step: Step<A>): readonly Step<A>[] =>
    step.kind === "parallel" ? step.lanes.flat().flatMap((task) => task.steps) : "body" in step ? step.body : [];
  return steps.flatMap((step) => [step, ...allSteps(inside(step))]);
}

export const callsOf = <A>(steps: readonly Step<A>[]): Call<A>[] =>
  allSteps(steps).filter((step) => step.kind === "call");

/** These routines and all that they invoke, each after those that it invokes. */
export function allRoutines<A>(roots: readonly Routine<A>[]): Routine<A>[] {
  const invokedBy = ({ steps }: Routine<A>): Routine<A>[] =>
    allSteps(steps).flatMap((step) => (step.kind === "invoke" ? [step.routine] : []));
  return unique(roots.flatMap((routine) => [...allRoutines(invokedBy(routine)), routine]));
}

/** A scan with a limit may take one step or all: this is the geometric mean of the two. */
const likelyCount = ({ count }: Repeat, limited: boolean): number => (limited ? Math.sqrt(count) : count);

/** Estimated, for steps that have no conditions. */
export function cyclesOf<A>(steps: readonly Step<A>[]): number {
  return total(
    steps.map((step) =>
      "cycles" in step
        ? step.cycles
        : step.kind === "repeat"
          ? likelyCount(step.repeat, step.limit !== undefined) * cyclesOf(step.body)
          : 0,
    ),
  );
}
