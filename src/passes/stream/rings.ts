import { defined } from "../../base/errors.ts";
import { image } from "../../graph/index-map.ts";
import { baseOf, mapOf, type Node, type NodeOf, topological } from "../../graph/node.ts";
import type { Ops } from "../../graph/ops.ts";
import type { Note } from "../../runtime/manifest.ts";
import { Cutter } from "../cutting.ts";
import type { Sliding, WindowInput } from "./sliding.ts";

/** The older rows of a node that slides, kept from earlier ticks. Time is the first axis of each tensor here. */
export interface Ring {
  /** Stands for all the node's rows but the newest. Only those from `first` on are ever read, or kept. */
  readonly older: NodeOf<"input">;
  readonly first: number;
  /** The newest row, from the rings and the newest rows of the windows. It has no time axis. */
  readonly newest: Node;
  /** The layer that it belongs to. */
  readonly origin: string;
}

export interface Ringed {
  readonly outputs: readonly Node[];
  readonly rings: readonly Ring[];
  readonly notes: readonly Note[];
}

/** Replaces each node that slides with its older rows, as an input, followed by its newest one. */
export function keepSlidingRows(
  outputs: readonly Node[],
  rows: ReadonlyMap<WindowInput, Node>,
  sliding: Sliding,
  ops: Ops,
): Ringed {
  const cutter = new Cutter(ops, () => []);
  const candidates = new Map<Node, { readonly whole: Node; readonly newest: Node }>();
  const notes: Note[] = [];

  const withOlderRows = (node: Node, axis: number, newest: Node): Node => {
    const whole = ops.moveAxis(node, axis, 0);
    const older = ops.input("older rows", node.dtype, whole.shape.with(0, whole.shape[0] - 1));
    candidates.set(older, { whole, newest: ops.at(newest, axis, 0) });
    return ops.concat([ops.moveAxis(older, 0, axis), newest], axis);
  };
  const note = (node: Node): void => {
    const reason = sliding.obstacle(node);
    if (reason) notes.push({ layer: node.origin, reason });
  };

  const windows = new Map([...rows].map(([{ input, axis }, row]) => [input, withOlderRows(input, axis, row)]));
  const ringed = ops.substitute(outputs, windows, {
    node(node, inputs) {
      if (node.op === "view") return cutter.narrow(inputs[0], node.map);
      const axis = sliding.axisOf(node);
      if (node.op !== "result") note(node);
      if (axis === undefined) return undefined;
      return withOlderRows(node, axis, cutter.piece({ ...node, inputs }, axis, node.shape[axis] - 1, node.shape[axis]));
    },
    scan(scan, operands) {
      note(scan);
      return ops.rescan(scan, operands);
    },
  });

  // A ring that is read needs its newest row at every tick, and that may read further rings.
  const firstRead = new Map<Node, number>();
  const seen = new Set<Node>();
  const roots = [ringed];
  for (const wanted of roots) {
    const fresh = topological(wanted, (node) => seen.has(node));
    for (const node of fresh) seen.add(node);
    for (const operand of [...wanted, ...fresh.flatMap((node) => (node.op === "view" ? [] : node.inputs))]) {
      const older = baseOf(operand);
      const candidate = candidates.get(older);
      if (!candidate) continue;
      if (!firstRead.has(older)) roots.push([candidate.newest]);
      firstRead.set(older, Math.min(image(mapOf(operand))[0][0], firstRead.get(older) ?? Infinity));
    }
  }
  const rings = [...firstRead].map(([older, first]) => {
    const { whole, newest } = defined(candidates.get(older));
    return {
      older: older as NodeOf<"input">,
      first,
      newest,
      origin: whole.origin,
    };
  });
  return { outputs: ringed, rings, notes };
}
