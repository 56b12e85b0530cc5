// The graph that formulas become: the compiler's own nodes on float64 scalars, whose inputs are the primitives below.
import { defined } from "../../base/errors.ts";
import { getOrAdd, unique } from "../../base/lists.ts";
import { type Node, topological } from "../../graph/node.ts";
import { Ops } from "../../graph/ops.ts";
import type { ContextFile } from "./context-file.ts";

export type Window = { readonly rows: number } | { readonly nanos: number };

/** The depth of what needs only a live feed: columns, and the trades since the last row. */
export const FEED = 0;
/** The depth of what needs a trade to have happened as well. */
export const LAST_TRADE = -1;

/** An instrument, as far as a formula reads it: to some level of its book, or `FEED` or `LAST_TRADE`. Each has a status. */
export interface Source {
  readonly instrument: number;
  readonly depth: number;
}

/** The sources that a node reads. Its state starts again when any of them breaks. Equal domains are one object. */
export interface Domain {
  readonly id: number;
  readonly sources: readonly Source[];
}

/** A node is warm once `span` has passed since its domain started and all of `after` were warm. */
export interface WarmUp {
  readonly id: number;
  readonly domain: Domain;
  readonly after: readonly WarmUp[];
  readonly span: Window;
  /** The time counts from the first row that was warm, not from the moment at which one could have been. */
  readonly fromRow?: boolean;
  /** In seconds since 1970. */
  readonly notBefore?: number;
  /** What has this warm-up keeps its state through a break of up to `bridge`. `nanos` is its time, as the formula gives it. */
  readonly slow?: { readonly nanos: number; readonly bridge: number };
}

export type WarmUpRules = Pick<WarmUp, "fromRow" | "notBefore" | "slow">;

/** A window or a time constant is slow if it is at least this many times the pipeline's `bridge`. */
const BRIDGES_IN_SLOW = 5;

export type LevelField = "bidPrices" | "bidSizes" | "askPrices" | "askSizes";
export type TradeField =
  "tradeCount" | "tradeVolume" | "buyVolume" | "sellVolume" | "tradeValue" | "tradePrice" | "tradeSize" | "tradeSide";

/** What a window keeps of its rows. `pivot` is one value in the window, from which `deviations` and `products` are measured. */
export type WindowFold = "count" | "sum" | "pivot" | "deviations" | "products" | "min" | "max" | "argMin" | "argMax";
export type Rounding = "down" | "up" | "nearest";
export type OrderQuery = "rank" | { readonly quantile: number; readonly rounding: Rounding };

export type PrimitiveOperation =
  /** NaN while its source is bad. `valid` is otherwise 0. */
  | { readonly kind: "market"; readonly field: LevelField | TradeField | "column" | "valid"; readonly index: number }
  /** `elapsed` and `sinceOrigin` are in nanoseconds. */
  | { readonly kind: "clock"; readonly field: "elapsed" | "sinceOrigin" | "rowNumber" }
  | { readonly kind: "calendar"; readonly field: "timeOfDay" | "dayOfWeek"; readonly zone: string }
  /** exp(-elapsed / nanos). */
  | { readonly kind: "decay"; readonly nanos: number }
  /** NaN while its slow warm-up is held by a break, and otherwise 0. */
  | { readonly kind: "hold" }
  /** What `FeatureGraph.next` gave it on the row before. */
  | { readonly kind: "state"; readonly initial: number }
  | { readonly kind: "lag"; readonly window: Window }
  | { readonly kind: "fold"; readonly fold: WindowFold; readonly window: Window }
  | { readonly kind: "order"; readonly query: OrderQuery; readonly window: Window }
  | { readonly kind: "context"; readonly file: ContextFile; readonly neighbours: number }
  | { readonly kind: "plugin"; readonly index: number }
  | { readonly kind: "future"; readonly window: Window };

export type Primitive = PrimitiveOperation & { readonly operands: readonly Node[] };

export interface Facts {
  readonly domain: Domain;
  readonly warmUps: readonly WarmUp[];
  /** It reads the future, so only a label may use it. */
  readonly future: boolean;
}

/** One row of a recurrence. */
export interface Transition {
  readonly next: readonly Node[];
  readonly value: Node;
}

const idsOf = (items: readonly { readonly id: number }[]): string => items.map(({ id }) => id).join();

/** Makes each computation once, however many formulas ask for it. */
export class FeatureGraph {
  readonly ops = new Ops();
  readonly primitives = new Map<Node, Primitive>();
  /** For each state, its value on the next row. */
  readonly next = new Map<Node, Node>();
  readonly #facts = new Map<Node, Facts>();
  readonly #nodes = new Map<string, Node>();
  readonly #sources = new Map<string, Source>();
  readonly #domains = new Map<string, Domain>();
  readonly #warmUps = new Map<string, WarmUp>();
  readonly #slowWarmUps = new Map<Node, WarmUp>();
  readonly #bridge: number | undefined;

  constructor(bridge?: number) {
    this.#bridge = bridge;
  }

  real(value: number): Node {
    return this.ops.full("float64", [], value);
  }

  source(instrument: number, depth: number): Source {
    return getOrAdd(this.#sources, `${instrument} ${depth}`, () => ({ instrument, depth }));
  }

  domain(sources: readonly Source[]): Domain {
    const sorted = unique(sources).sort((a, b) => a.instrument - b.instrument || a.depth - b.depth);
    // Whatever breaks the feed breaks every other source of its instrument.
    const needed = sorted.filter(
      (source) =>
        source.depth !== FEED || !sorted.some((other) => other !== source && other.instrument === source.instrument),
    );
    return getOrAdd(this.#domains, JSON.stringify(needed), () => ({ id: this.#domains.size, sources: needed }));
  }

  factsOf(node: Node): Facts {
    for (const unknown of topological([node], (other) => this.#facts.has(other)))
      this.#facts.set(unknown, this.joined(unknown.inputs));
    return defined(this.#facts.get(node));
  }

  /** The facts of something that reads all of these. */
  joined(nodes: readonly Node[]): Facts {
    const facts = nodes.map((node) => this.factsOf(node));
    return {
      domain: this.domain(facts.flatMap(({ domain }) => domain.sources)),
      warmUps: unique(facts.flatMap(({ warmUps }) => warmUps)),
      future: facts.some(({ future }) => future),
    };
  }

  /** The same facts, for something that must then see `span` more. */
  warming(facts: Facts, span: Window, rules: WarmUpRules = {}): Facts {
    if ("rows" in span && span.rows === 0) return facts;
    const { domain, warmUps: after } = facts;
    const key = `${domain.id} ${idsOf(after)} ${JSON.stringify([span, rules])}`;
    const warmUp = getOrAdd(this.#warmUps, key, () => ({ id: this.#warmUps.size, domain, after, span, ...rules }));
    return { ...facts, warmUps: [warmUp] };
  }

  /** The rules for a window or a time constant of that length, over these sources. */
  rulesFor(nanos: number, { sources }: Domain): WarmUpRules {
    const bridge = this.#bridge;
    return bridge && nanos >= BRIDGES_IN_SLOW * bridge && sources.length > 0 ? { slow: { nanos, bridge } } : {};
  }

  /** The warm-up of a state, a fold, an order or a hold, if that is slow. */
  slowWarmUpOf(node: Node): WarmUp | undefined {
    return this.#slowWarmUps.get(node);
  }

  /** `x`, but NaN while any of these warm-ups, or of those before them, is held. */
  unlessHeld(x: Node, warmUps: readonly WarmUp[]): Node {
    const all = new Set(warmUps);
    for (const { after } of all) for (const earlier of after) all.add(earlier);
    return [...all].reduce((value, warmUp) => (warmUp.slow ? this.ops.sub(value, this.holdOf(warmUp)) : value), x);
  }

  holdOf(warmUp: WarmUp): Node {
    return this.slowPrimitive({ kind: "hold" }, [], { domain: warmUp.domain, warmUps: [warmUp], future: false });
  }

  /** A primitive whose one warm-up is its own, and slow. */
  slowPrimitive(operation: PrimitiveOperation, operands: readonly Node[], facts: Facts): Node {
    const node = this.primitive(operation, operands, facts);
    this.#slowWarmUps.set(node, facts.warmUps[0]);
    return node;
  }

  primitive(operation: PrimitiveOperation, operands: readonly Node[] = [], facts = this.joined(operands)): Node {
    const key = `${JSON.stringify(operation)} ${idsOf(operands)} ${facts.domain.id} ${idsOf(facts.warmUps)}`;
    return getOrAdd(this.#nodes, key, () => this.#create(operation, operands, facts));
  }

  read(source: Source, field: Extract<PrimitiveOperation, { kind: "market" }>["field"], index = 0): Node {
    return this.primitive({ kind: "market", field, index }, [], { ...this.joined([]), domain: this.domain([source]) });
  }

  /** A value that carries numbers from row to row. `name` and `operands` must tell it from every other. */
  recurrence(
    name: string,
    operands: readonly Node[],
    warmUp: Window,
    initial: readonly number[],
    step: (...states: Node[]) => Transition,
    rules: WarmUpRules = {},
  ): Node {
    return getOrAdd(this.#nodes, `${name} ${JSON.stringify(warmUp)} ${idsOf(operands)}`, () => {
      const facts = this.warming(this.joined(operands), warmUp, rules);
      const states = initial.map((value) => this.#create({ kind: "state", initial: value }, [], facts));
      if (rules.slow) for (const state of states) this.#slowWarmUps.set(state, facts.warmUps[0]);
      const { next, value } = step(...states);
      for (const [i, state] of states.entries()) this.next.set(state, next[i]);
      return value;
    });
  }

  /** What must be computed before `node`, on the same row. */
  operandsOf = (node: Node): readonly Node[] => this.primitives.get(node)?.operands ?? node.inputs;

  /** All that `roots` need, on this row or the next. Operands come first. */
  reachable(roots: readonly Node[]): Node[] {
    const withNext = (node: Node): readonly Node[] =>
      this.next.has(node) ? [defined(this.next.get(node))] : this.operandsOf(node);
    const nexts = topological(roots, undefined, withNext).flatMap((node) => this.next.get(node) ?? []);
    return topological([...roots, ...nexts], undefined, this.operandsOf);
  }

  #create(operation: PrimitiveOperation, operands: readonly Node[], facts: Facts): Node {
    const node = this.ops.input(operation.kind, "float64", []);
    this.primitives.set(node, { ...operation, operands });
    this.#facts.set(node, facts);
    return node;
  }
}

/** The longest wait for any of these, in each unit. */
export function longestWarmUp(warmUps: readonly WarmUp[]): { rows: number; nanos: number } {
  const known = new Map<WarmUp, { rows: number; nanos: number }>();
  const longest = (list: readonly WarmUp[]): { rows: number; nanos: number } => {
    const waits = list.map((warmUp) =>
      getOrAdd(known, warmUp, () => {
        const { rows, nanos } = longest(warmUp.after);
        const { span } = warmUp;
        return "rows" in span ? { rows: rows + span.rows, nanos } : { rows, nanos: nanos + span.nanos };
      }),
    );
    return {
      rows: Math.max(0, ...waits.map(({ rows }) => rows)),
      nanos: Math.max(0, ...waits.map(({ nanos }) => nanos)),
    };
  };
  return longest(warmUps);
}
