// The routines that answer a series a block of rows at a time.
import { defined } from "../../base/errors.ts";
import type { Node } from "../../graph/node.ts";
import type { BlockPlan } from "../../passes/series.ts";
import { BLOCK_ENTRIES, TICK_STATUS } from "../../runtime/manifest.ts";
import type { Assembler } from "../assembler.ts";
import { placementIn } from "../lower.ts";
import { portSlot, type Slot, whole } from "../slots.ts";
import type { Buffer } from "../storage.ts";
import { assign, choose, isZero } from "./control.ts";
import { type FinishGraph, StreamLowering, type Work } from "./lowering.ts";
import { copyTo } from "./ring-buffer.ts";

export interface BlockRoutines {
  readonly entries: readonly Work[];
  readonly inputs: readonly Slot[];
  readonly outputs: readonly Slot[];
  /** What must keep its contents between calls. */
  readonly lasting: readonly Buffer[];
}

export function lowerBlock(plan: BlockPlan, assembler: Assembler, finish: FinishGraph): BlockRoutines {
  const lowering = new StreamLowering(assembler, finish);
  const { places } = lowering;
  const [inputs, outputs] = [plan.inputs, plan.outputs].map((nodes) => nodes.map(portSlot));
  for (const [i, input] of plan.inputs.entries()) places.set(input, placementIn(inputs[i]));
  for (const { input } of plan.kept)
    places.set(input, lowering.stackOf(input.dtype, input.shape[0], input.shape.slice(1)));

  // Each thread has blocks of its own, so no routine is shared out.
  const routine = (name: string, fill: () => void): Work => assembler.routine(name, fill, 1);
  const set = routine(BLOCK_ENTRIES.set, () => {
    const values = plan.derived.map(({ value }) => value);
    for (const [i, place] of lowering.lower(values, []).entries()) places.set(plan.derived[i].input, place);
  });
  const takeRows = (wanted: readonly Node[], slots: readonly Slot[]): void => {
    const computed = lowering.lower([...wanted, ...plan.kept.map(({ value }) => value)], slots.map(whole));
    for (const [i, { input }] of plan.kept.entries())
      copyTo(assembler, computed[wanted.length + i], input, defined(places.get(input)), input.name);
  };
  const guards = plan.guard ? [plan.guard] : [];
  const guardSlots = guards.map(portSlot);
  const answer = routine(BLOCK_ENTRIES.answer, () =>
    takeRows([...plan.outputs, ...guards], [...outputs, ...guardSlots]),
  );
  const judge = guardSlots.flatMap((slot) =>
    assign([assembler.status, choose(isZero(lowering.keep(slot)), assembler.status, TICK_STATUS.rejected)]),
  );
  return {
    entries: [
      { ...answer, steps: [...answer.steps, ...judge] },
      set,
      routine(BLOCK_ENTRIES.push, () => takeRows([], [])),
    ],
    inputs,
    outputs,
    lasting: [...inputs, ...outputs, ...lowering.kept].map((slot) => placementIn(slot).buffer),
  };
}
