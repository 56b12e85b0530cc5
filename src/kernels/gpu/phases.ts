// A GPU's blocks meet at a barrier after each phase, which costs more than most kernels. So calls share phases.
import { getOrAdd } from "../../base/lists.ts";
import type { Step } from "../ir.ts";
import type { Placement } from "../storage.ts";
import { findDependencies, type SpansOf } from "../threads/dependencies.ts";

/** Puts each step as early as what it needs allows, and marks the calls that can then run together. */
export function inPhases(steps: readonly Step<Placement>[], spansOf: SpansOf): Step<Placement>[] {
  const depths: number[] = [];
  const levels = new Map<number, Step<Placement>[]>();
  for (const { step, after } of findDependencies(steps, spansOf)) {
    const depth = [...after.keys()].reduce((deepest, before) => Math.max(deepest, depths[before] + 1), 0);
    depths.push(depth);
    getOrAdd(levels, depth, () => []).push(step);
  }
  return [...levels.values()].flatMap((level) => [
    ...level.filter((step) => step.kind === "call").map((call, i) => ({ ...call, joinsPhase: i > 0 })),
    ...level
      .filter(({ kind }) => kind !== "call")
      .map((step) => (step.kind === "repeat" ? { ...step, body: inPhases(step.body, spansOf) } : step)),
  ]);
}
