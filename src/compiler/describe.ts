// What a manifest says of a model's file, of assembled routines and of linked memory.
import type { ModelGraph } from "../graph/node.ts";
import { callsOf, type Routine } from "../kernels/ir.ts";
import type { LinkedMemory } from "../kernels/link.ts";
import { placementIn } from "../kernels/lower.ts";
import type { Slot } from "../kernels/slots.ts";
import type { Placement } from "../kernels/storage.ts";
import type { KernelReport, Manifest, Port } from "../runtime/manifest.ts";

/** A graph, with what the manifest keeps of its file. */
export interface DescribedGraph extends ModelGraph, Pick<Manifest, "features" | "seriesRefusal" | "batches"> {
  /** Names the model in its streams' snapshots. */
  readonly identity?: string;
}

export function reportsOf(routines: readonly (Routine<Placement> | undefined)[]): KernelReport[] {
  return routines.flatMap((routine) => callsOf(routine?.steps ?? [])).flatMap(({ report }) => report ?? []);
}

export function portsOf(slots: readonly Slot[], names: readonly string[], { offsetOf }: LinkedMemory): Port[] {
  return slots.map((slot, i) => ({
    name: names[i],
    dtype: slot.dtype,
    dims: slot.shape,
    offset: offsetOf(placementIn(slot)),
  }));
}
