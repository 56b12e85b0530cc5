// Gathers the primitives that can share a memory: the folds of one window, the lags of one series.
import { defined } from "../../base/errors.ts";
import { getOrAdd } from "../../base/lists.ts";
import type { Node } from "../../graph/node.ts";
import type { Domain, FeatureGraph, Primitive } from "../formula/graph.ts";
import { Folds } from "./folds.ts";
import { RowLags, TimeLags } from "./lags.ts";
import { Calendar, NearestStates } from "./lookups.ts";
import { FEW_ROWS, OrderStatistics, ShortOrderStatistics } from "./order.ts";
import type { Stateful, StatefulSetting } from "./stateful.ts";

/** More would not fit in registers, and would slow the C compiler. */
const FOLDS_TOGETHER = 32;

type Kind = "fold" | "order" | "lag" | "calendar" | "context";
type Use<K extends Kind> = Extract<Primitive, { kind: K }> & { readonly node: Node };

interface Sharing<K extends Kind> {
  /** Uses with equal keys share a part. `level` counts the folds on the way to a node. */
  key(use: Use<K>, level: number): unknown;
  create(setting: StatefulSetting, uses: readonly Use<K>[]): Stateful;
}

const SHARING: { [K in Kind]: Sharing<K> } = {
  fold: {
    // Folds of one level cannot read each other.
    key: ({ window }, level) => [window, level],
    create: (setting, uses) => new Folds(setting, uses[0].window, uses),
  },
  order: {
    key: ({ window, operands }) => [window, operands[0].id],
    create(setting, uses) {
      const [{ window, operands }] = uses;
      return "rows" in window && window.rows <= FEW_ROWS
        ? new ShortOrderStatistics(setting, window.rows, operands[0], uses)
        : new OrderStatistics(setting, window, operands[0], uses);
    },
  },
  lag: {
    key: ({ window, operands }) => ["rows" in window, operands[0].id],
    create(setting, uses) {
      const lags = uses.map(({ node, window }) => ({ node, distance: "rows" in window ? window.rows : window.nanos }));
      return new ("rows" in uses[0].window ? RowLags : TimeLags)(setting, uses[0].operands[0], lags);
    },
  },
  calendar: { key: ({ zone }) => zone, create: (setting, uses) => new Calendar(setting, uses[0].zone, uses) },
  context: {
    key: ({ node }) => node.id,
    create: (setting, [{ node, operands, file, neighbours }]) =>
      new NearestStates(setting, node, operands, file, neighbours),
  },
};

const isShared = (primitive: Primitive): primitive is Extract<Primitive, { kind: Kind }> => primitive.kind in SHARING;

/** `nodes` has operands first. */
export function gatherParts(
  graph: FeatureGraph,
  nodes: readonly Node[],
  setting: StatefulSetting,
): Map<Stateful, Domain> {
  const levels = new Map<Node, number>();
  const groups = new Map<string, Use<Kind>[][]>();
  for (const node of nodes) {
    const primitive = graph.primitives.get(node);
    const below = Math.max(0, ...graph.operandsOf(node).map((operand) => defined(levels.get(operand))));
    levels.set(node, below + Number(primitive?.kind === "fold"));
    if (!primitive || !isShared(primitive)) continue;
    const use = { ...primitive, node };
    const sharing = SHARING[use.kind] as Sharing<Kind>;
    const slow = graph.slowWarmUpOf(node)?.id;
    const key = JSON.stringify([use.kind, graph.factsOf(node).domain.id, slow, sharing.key(use, below)]);
    const batches = getOrAdd(groups, key, () => [[]]);
    if (use.kind === "fold" && batches[0].length === FOLDS_TOGETHER) batches.unshift([]);
    batches[0].push(use);
  }
  return new Map(
    [...groups.values()].flat().map((uses) => {
      const [{ kind, node }] = uses;
      return [(SHARING[kind] as Sharing<Kind>).create(setting, uses), graph.factsOf(node).domain];
    }),
  );
}
