import type { Machine } from "../../base/machine.ts";
import { isFloat } from "../../base/tensor.ts";
import { baseOf, type Graph, type Node, type NodeOf, topological } from "../../graph/node.ts";
import { Ops } from "../../graph/ops.ts";
import type { Note, Role } from "../../runtime/manifest.ts";
import { findScores } from "../attention.ts";
import { sliceToDemand } from "../slice.ts";
import { type Cut, cutBefore, cutSplit, type Handover, joined } from "./cut.ts";
import { separateEdges } from "./edges.ts";
import { type LookAhead, lookAhead } from "./look-ahead.ts";
import { Masks, sumOfGuards } from "./masks.ts";
import { type OpenWindows, openWindows } from "./open-windows.ts";
import { keepSlidingRows, type Ring } from "./rings.ts";
import { type BatchedRows, RowProgram } from "./row-program.ts";
import { Sliding } from "./sliding.ts";
import { TickSplitter } from "./split.ts";
import { graphFor, Taint } from "./taint.ts";

/** Parts of the planning that can be switched off by name. */
export const STREAM_PASSES = {
  rings: "keeps the rows whose results do not change as a window slides",
  split: "moves the older rows' share of each node and sum ahead of the tick",
  masks: "sees that causal masks hide the newest row from the older ones",
  "open-windows": "advances the open windows of a recurrence several at a time, as matrix products",
  "look-ahead": "does most of the work before a tick several rows ahead",
};

/** A model as a stream, from the work that can be done soonest to that on the tick. Each part reads the inputs of those before it. */
export interface StreamPlan {
  /** For each input of the model, what stands for it on the tick: one row of a window, any other input whole. */
  readonly arriving: readonly NodeOf<"input">[];
  /** What depends on early inputs alone. */
  readonly derived: readonly Handover[];
  readonly program: RowProgram;
  readonly rings: readonly Ring[];
  /** The rings' newest rows are views of `inputs`. They are computed before and on the tick, or `whole` for a pushed row. */
  readonly row: Cut & { readonly inputs: readonly Node[]; readonly whole: readonly Node[] };
  /** The rows that each ring keeps, from the whole windows. */
  readonly refilled: readonly Node[];
  readonly batch?: BatchedRows;
  readonly open?: OpenWindows;
  readonly lookAhead?: LookAhead;
  readonly prepared: readonly Handover[];
  /** On the tick: the model's outputs, and a number that is zero if all is well. */
  readonly outputs: readonly Node[];
  readonly guard?: Node;
  readonly notes: { readonly onTick: readonly Note[]; readonly recomputed: readonly Note[] };
}

/**
 * Splits any graph into what is kept from tick to tick, what is prepared before each, and what is left for the tick.
 * Each part goes through `settleSums` once it is cut for the last time.
 */
export function planStream(
  graph: Graph,
  roles: readonly Role[],
  machine: Machine,
  disable: readonly string[],
  settleSums: (values: readonly Node[]) => readonly Node[],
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

  const varying = new Taint(graph.inputs.filter((_, i) => roles[i].kind !== "early"));
  const settled = (handovers: readonly Handover[], values = handovers.map(({ value }) => value)): Handover[] =>
    settleSums(values).map((value, i) => ({ input: handovers[i].input, value }));
  const { sooner: steady, later: changing } = cutBefore(graph.outputs, varying, ops);
  const derived = settled(steady);

  const sliding = new Sliding([...rows.keys()], withTick);
  const separated = enabled("rings")
    ? sliceToDemand(graphFor(separateEdges(changing, sliding, ops))).outputs
    : changing;
  const ringed = keepSlidingRows(separated, rows, enabled("rings") ? sliding : new Sliding([], []), ops);

  const onTick: Note[] = [];
  const old = new Taint(ringed.rings.map(({ older }) => older));
  const keptWhole = (roots: readonly Node[]): Set<Node> =>
    enabled("split") ? unmaskedScores(roots, machine) : new Set(topological(roots));
  const splitAtTick = (roots: readonly Node[], late: Taint, masks?: Masks): Node[] => {
    const splitter = new TickSplitter(ops, { late, old, keptWhole: keptWhole(roots), masks });
    const split = splitter.run(roots);
    for (const node of enabled("split") ? topological(split) : []) {
      const reason = splitter.reasons.get(node);
      if (reason) onTick.push({ layer: node.origin, reason });
    }
    return split;
  };
  // What a ring keeps must hold whatever the rows are, so no mask is taken on trust there.
  const program = new RowProgram(ringed.rings, ops, (values, inputs) =>
    settleSums(splitAtTick(values, new Taint([...withTick, ...inputs]))),
  );
  const { rings } = program;
  const newest = program.steps.map(({ input }) => input);
  const whole = program.linked();

  const late = new Taint([...withTick, ...newest]);
  const masks = rows.size > 0 && enabled("masks") ? new Masks(ops, late) : undefined;
  const split = splitAtTick(program.reading(ringed.outputs), late, masks);
  const nextStates = roles.flatMap((role) => (role.kind === "state" ? [split[role.output]] : []));
  const guards =
    nextStates.length > 0 ? [...withTick, ...nextStates].flatMap((x) => nonFinite(x, ops)) : [...(masks?.guards ?? [])];
  const guard = sumOfGuards(guards, late, ops);
  const { sooner: prepared, later: tick } = cutSplit(guard ? [...split, guard] : split, late, ops);

  const values = prepared.map(({ value }) => value);
  const open = enabled("open-windows") ? openWindows(values, rings, ops) : undefined;
  const results = open?.results ?? [];
  const ahead =
    enabled("look-ahead") && enabled("split")
      ? lookAhead(
          open?.outputs ?? values,
          [
            ...rings.map(({ older, first }) => ({ input: older, first })),
            ...results.filter(({ state }) => !state).map(({ input }) => ({ input, first: 0 })),
          ],
          results.filter(({ state }) => state).map(({ input }) => input),
          ops,
          { keptWhole, masked: masks !== undefined },
        )
      : undefined;
  const opened = new Set(
    results.flatMap(({ cold }) => topological([cold]).filter(({ op }) => op === "scan")).map(({ origin }) => origin),
  );
  const tables = open?.tables.map(({ input, value }) => ({ input, value: joined([value], derived, ops)[0] })) ?? [];
  const last = settleSums(tick);
  return {
    arriving,
    derived: [...derived, ...tables],
    program,
    rings,
    row: { ...cutSplit(whole, late, ops), inputs: newest, whole },
    refilled: program.refilled(rows),
    batch: program.batch([...rows.values()]),
    open,
    lookAhead: ahead && { ...ahead, ahead: settled(ahead.ahead), guard: ahead.guard && settleSums([ahead.guard])[0] },
    prepared: settled(prepared, [...(ahead?.prepared ?? open?.outputs ?? values)]),
    outputs: last.slice(0, graph.outputs.length),
    guard: last.at(graph.outputs.length),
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

const oncePerLayer = (notes: readonly Note[]): Note[] =>
  [...new Map(notes.toReversed().map((note) => [note.layer, note])).values()].reverse();
