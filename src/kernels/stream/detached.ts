// Work that another thread can go on with while the stream is in use, because it touches only memory of its own.
import { defined } from "../../base/errors.ts";
import { image } from "../../graph/index-map.ts";
import { baseOf, mapOf, type Node, topological } from "../../graph/node.ts";
import { graphFor } from "../../passes/stream/taint.ts";
import { buffersOf } from "../memory-plan.ts";
import { portSlot } from "../slots.ts";
import { type Buffer, isWeights, type Placement } from "../storage.ts";
import type { StreamLowering, Work } from "./lowering.ts";
import { copyTo } from "./ring-buffer.ts";

export interface DetachedWork {
  readonly copyIn: Work;
  readonly compute: Work;
  readonly copyOut: Work;
  /** No other routine may use these as scratch. */
  readonly buffers: readonly Buffer[];
}

/** Computes `values` from copies of the rows that they read, and then copies them to `targets`. */
export function lowerDetached(
  name: string,
  lowering: StreamLowering,
  values: readonly Node[],
  targets: readonly Placement[],
  overrides: ReadonlyMap<Node, Placement>,
): DetachedWork {
  const { assembler } = lowering;
  const operands = [...values, ...topological(values).flatMap((node) => (node.op === "view" ? [] : node.inputs))];
  const copies = new Map<Node, Placement>();
  const copyInput = (input: Node): void => {
    const spans = operands.filter((x) => baseOf(x) === input).map((x) => image(mapOf(x))[0] ?? [0, 1]);
    const [start, end] = [Math.min(...spans.map(([from]) => from)), Math.max(...spans.map(([, to]) => to))];
    const { dtype, shape } = input;
    const rows = { dtype, shape: shape.map((extent, axis) => (axis === 0 ? end - start : extent)) };
    const moved = (place: Placement, by: number): Placement => ({
      ...place,
      offset: place.offset + by * (place.steps[0] ?? 0),
    });
    const copy = lowering.keep(portSlot(rows));
    copyTo(assembler, moved(overrides.get(input) ?? defined(lowering.places.get(input)), start), rows, copy, name);
    copies.set(input, moved(copy, -start));
  };
  const copyIn = assembler.routine(`copy_for_${name}`, () => graphFor(values).inputs.forEach(copyInput), 1);
  const computed: Placement[] = [];
  const compute = assembler.routine(name, () => computed.push(...lowering.lower(values, [], copies)), 1);
  const copyValue = (value: Node, i: number): void => copyTo(assembler, computed[i], value, targets[i], value.origin);
  const copyOut = assembler.routine(`keep_${name}`, () => values.forEach(copyValue), 1);
  return { copyIn, compute, copyOut, buffers: buffersOf(compute.steps).filter((buffer) => !isWeights(buffer)) };
}
