// Where the kernel generator lets measurements overrule its estimates.
import type { KernelReport } from "../runtime/manifest.ts";

/** A `layout` changes the kernels that come after it. A `schedule` changes nothing but its own kernel. */
export type DecisionKind = "layout" | "schedule";

/** One way to do some work. All the ways give the same bits. */
export interface Alternative<Value = unknown> {
  readonly value: Value;
  /** Its name, in parts. Those at the same place in two alternatives' lists say the same kind of thing. */
  readonly traits: readonly string[];
  /** Estimated. */
  cycles(): number;
}

export interface Chooser {
  /** `site` is the same for the same work in every build. `alternatives` begin with the usual one. */
  choose<Value>(kind: DecisionKind, site: string, alternatives: () => readonly Alternative<Value>[]): Value | undefined;
  /** The call that has this report came of those decisions. */
  charge(sites: readonly string[], report: KernelReport): void;
}
