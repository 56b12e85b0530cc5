// What a manifest says of assembled routines and linked memory.
import { callsOf, type Routine } from "../kernels/ir.ts";
import type { LinkedMemory } from "../kernels/link.ts";
import { placementIn } from "../kernels/lower.ts";
import type { Slot } from "../kernels/slots.ts";
import type { Placement } from "../kernels/storage.ts";
import type { KernelReport, Port } from "../runtime/manifest.ts";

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
