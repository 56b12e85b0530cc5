import { unique } from "../../base/lists.ts";
import type { Machine } from "../../base/machine.ts";
import { isFloat } from "../../base/tensor.ts";
import { baseOf, type Graph, type Node, type NodeOf, topological } from "../../graph/node.ts";
import { Ops } from "../../graph/ops.ts";
import type { Note, Role } from "../../runtime/manifest.ts";
import { findScores } from "../attention.ts";
import { sliceToDemand } from "../slice.ts";
import { separateEdges } from "./edges.ts";
import { Masks } from "./masks.ts";
import { type OpenWindows, openWindows } from "./open-windows.ts";
import { keepSlidingRows, type Ring } from "./rings.ts";
import { Sliding } from "./sliding.ts";
import { TickSplitter } from "./split.ts";
import { graphFor, Taint } from "./taint.ts";

/** Parts of the planning that can be switched off by name. */
export const STREAM_PASSES = {
  rings: "keeps the rows whose results do not change as a window slides",
  split: "moves the older rows' share of each node and sum ahead of the tick",
  masks: "sees that causal masks hide the newest row from the older ones",
  "open-windows": "advances all open windows of a recurrence as one matrix product",
};

/** A model as a stream. Its nodes hang from the model's own inputs and from those that are named here. */
export interface StreamPlan {
  /** For each input of the model, what stands for it on the tick: one row of a window, any other input whole. */
  readonly arriving: readonly NodeOf<"input">[];
  readonly rings: readonly Ring[];
  readonly open?: OpenWindows;
  /** What is computed ahead of the tick, and the input by which the tick reads it. */
  readonly prepared: readonly { readonly input: NodeOf<"input">; readonly value: Node }[];
  /** On the tick: the model's outputs, each ring's newest row, and a number that is zero if all is well. */
  readonly outputs: readonly Node[];
  readonly newest: readonly Node[];
  readonly guard?: Node;
  readonly notes: { readonly onTick: readonly Note[]; readonly recomputed: readonly Note[] };
}

/** Splits any graph into what is kept from tick to tick, what is prepared before each, and what is left for the tick. */
export function planStream(
  graph: Graph,
  roles: readonly Role[],
  machine: Machine,
  disable: readonly string[],
): StreamPlan {
  const enabled = (name: keyof typeof STREAM_PASSES): boolean => !disable.includes(name);
  const ops = new Ops();
  const arriving = graph.inputs.map((input, i) => {
    const role = roles[i];
    return role.kind === "window" ? ops.input(input.name, input.dtype, input.shape.with(role.axis, 1)) : input;
  });
  const rows = new Map(
    roles.flatMap((role, i) =>
      role.kind === "window" ? [[{ input: graph.inputs[i], axis: role.axis }, arriving[i]] as const] : [],
    ),
  );
  const withTick = arriving.filter((_, i) => roles[i].kind === "window" || roles[i].kind === "tick");

  const sliding = new Sliding([...rows.keys()], withTick);
  const nothingSlides = new Sliding([], []);
  const separated = enabled("rings")
    ? sliceToDemand(graphFor(separateEdges(graph.outputs, sliding, ops))).outputs
    : graph.outputs;
  const { rings, ...ringed } = keepSlidingRows(separated, rows, enabled("rings") ? sliding : nothingSlides, ops);

  const late = new Taint(withTick);
  const masks = rows.size > 0 && enabled("masks") ? new Masks(ops, late) : undefined;
  const roots = [...ringed.outputs, ...rings.map(({ newest }) => newest)];
  const keptWhole = enabled("split") ? unmaskedScores(roots, machine) : new Set(topological(roots));
  const splitter = new TickSplitter(ops, { late, old: new Taint(rings.map(({ older }) => older)), keptWhole, masks });
  const split = splitter.run(roots);

  const onTick = topological(split).flatMap((node) => {
    const reason = enabled("split") && splitter.reasons.get(node);
    return reason ? [{ layer: node.origin, reason }] : [];
  });

  const nextStates = roles.flatMap((role) => (role.kind === "state" ? [split[role.output]] : []));
  const guards =
    nextStates.length > 0 ? [...withTick, ...nextStates].flatMap((x) => nonFinite(x, ops)) : [...(masks?.guards ?? [])];
  // Early guards are summed first, so that the tick adds only one of them.
  const guard = guards
    .sort((a, b) => Number(late.has(a)) - Number(late.has(b)))
    .reduce<Node | undefined>((sum, x) => (sum ? ops.add(sum, x) : x), undefined);

  const { tick, prepared } = cutAtTick(sliceToDemand(graphFor(guard ? [...split, guard] : split)).outputs, late, ops);
  const open = enabled("open-windows")
    ? openWindows(
        prepared.map(({ value }) => value),
        rings,
        ops,
      )
    : undefined;
  const opened = new Set(
    open?.results
      .flatMap(({ cold }) => topological([cold]).filter(({ op }) => op === "scan"))
      .map(({ origin }) => origin),
  );
  return {
    arriving,
    rings,
    open,
    prepared: prepared.map((item, i) => ({ ...item, value: open?.outputs[i] ?? item.value })),
    outputs: tick.slice(0, graph.outputs.length),
    newest: tick.slice(graph.outputs.length, roots.length),
    guard: tick.at(roots.length),
    notes: {
      onTick: oncePerLayer(onTick),
      recomputed: oncePerLayer(ringed.notes.filter(({ layer }) => !opened.has(layer))),
    },
  };
}

/** Without a mask every score reaches every row of the result, and cutting them up would only make them be stored. */
function unmaskedScores(roots: readonly Node[], machine: Machine): Set<Node> {
  const order = topological(roots);
  const scores = findScores(order, machine);
  const isMask = (node: Node): boolean =>
    node.op === "map" && node.inputs.some((x) => x.known && baseOf(x).shape.length > 1);
  return [...scores].some(isMask)
    ? new Set()
    : new Set(
        order.filter((node) => node.op !== "view" && [node, ...node.inputs.map(baseOf)].some((x) => scores.has(x))),
      );
}

/** Zero, unless an element is NaN or infinite. */
function nonFinite(x: Node, ops: Ops): Node[] {
  return isFloat(x.dtype) ? [ops.cast(ops.contract(x, ops.full(x.dtype, x.shape, 0), x.shape.length), "float32")] : [];
}

/** Makes inputs of the early nodes that late ones read. */
function cutAtTick(
  outputs: readonly Node[],
  late: Taint,
  ops: Ops,
): { tick: Node[]; prepared: StreamPlan["prepared"] } {
  const operands = topological(outputs, (node) => !late.has(node)).flatMap(({ inputs }) => inputs);
  const early = unique([...operands, ...outputs].map(baseOf)).filter(
    (node) => !late.has(node) && !node.known && node.op !== "input",
  );
  const prepared = early.map((value) => ({ input: ops.input("prepared", value.dtype, value.shape), value }));
  return { tick: ops.substitute(outputs, new Map(prepared.map(({ input, value }) => [value, input]))), prepared };
}

const oncePerLayer = (notes: readonly Note[]): Note[] =>
  [...new Map(notes.toReversed().map((note) => [note.layer, note])).values()].reverse();
