// Features that users write in JavaScript. They run only in Node, which the generated code calls back.
import { getOrAdd } from "../../base/lists.ts";
import type { Node } from "../../graph/node.ts";
import type { FormulaCall } from "./call.ts";
import { isNumber } from "./elementwise.ts";
import { longestWarmUp } from "./graph.ts";
import { previous } from "./history.ts";
import { flow, isFirst } from "./market.ts";

/** What a plugin sees of a row. Levels are best first, and times are nanoseconds. */
export interface View {
  readonly bidPrices: Float64Array;
  readonly bidSizes: Float64Array;
  readonly askPrices: Float64Array;
  readonly askSizes: Float64Array;
  readonly mid: number;
  /** Whole seconds since 1970. */
  readonly seconds: number;
  /** Since the feed's first second. */
  readonly time: number;
  /** Since the row before; 0 on the first after a reset. */
  readonly elapsed: number;
  /** Size bought less size sold by aggressors, since the row before. */
  readonly flow: number;
  readonly columns: Float64Array;
}

export interface Feature {
  /** How many levels it reads. */
  readonly depth: number;
  /** For how many nanoseconds it must see rows before its value can be trusted. */
  readonly memory: number;
  /** Writes its value to `row[at]`. To return a float would allocate. */
  update(view: View, row: Float64Array, at: number): void;
  /** Forgets all rows. */
  reset?(): void;
}

/** The arguments of a feature such as `sizeRatio(2)`. Each call takes the next one. */
export interface Arguments {
  /** In nanoseconds. */
  duration(): number;
  count(): number;
  number(): number;
  text(): string;
  feature(): Feature;
  /** Takes a heading, and gives its index in `view.columns`. */
  column(): number;
}

export type FeatureDefinition = (args: Arguments) => Feature;
export type FeatureDefinitions = Readonly<Record<string, FeatureDefinition>>;

/** Where the generated code puts a plugin's operands. The features among its arguments follow. */
export const PLUGIN_OPERANDS = { valid: 0, first: 1, elapsed: 2, flow: 3, features: 4 } as const;

/** One use of a plugin in a formula. */
export interface PluginUse {
  readonly name: string;
  readonly instrument: number;
  /** Makes the feature for one pipeline. `operands` is where that pipeline puts them. */
  create(operands: Float64Array): Feature;
}

/** A feature among a plugin's arguments. The generated code has computed it already. */
interface Computed extends Pick<Feature, "depth" | "memory"> {
  readonly operand: number;
}

export class PluginUses {
  readonly all: PluginUse[] = [];
  readonly #numbers = new Map<string, number>();

  /** Runs the definition once, to read its arguments and learn what it needs. */
  read(name: string, definition: FeatureDefinition, call: FormulaCall, column: () => number): Node {
    const { graph, instrument } = call;
    const given: (number | string | Computed)[] = [];
    const inner: Node[] = [];
    const noted = <T extends number | string | Computed>(value: T): T => {
      given.push(value);
      return value;
    };
    const feature = (): Feature => {
      const node = call.series();
      const { domain, warmUps } = graph.factsOf(node);
      const depth = Math.max(
        0,
        ...domain.sources.map((source) => (source.instrument === instrument ? source.depth : 0)),
      );
      const operand = PLUGIN_OPERANDS.features + inner.push(node) - 1;
      return { ...noted({ depth, memory: longestWarmUp(warmUps).nanos, operand }), update() {} };
    };
    const made: Partial<Feature> | undefined = definition({
      duration: () => noted(call.duration()),
      count: () => noted(call.count()),
      number: () => noted(call.number()),
      text: () => noted(call.text()),
      column: () => noted(column()),
      feature,
    });
    const { depth = -1, memory = -1, update } = made ?? {};
    if (
      !(Number.isInteger(depth) && depth >= 0 && memory >= 0 && Number.isFinite(memory) && typeof update === "function")
    )
      call.refuse(`the definition of ${name} must return { depth, memory, update }`);

    const key = JSON.stringify([name, instrument, given, inner.map(({ id }) => id)]);
    const create = (operands: Float64Array): Feature => definition(replayed(given, operands));
    const index = getOrAdd(this.#numbers, key, () => this.all.push({ name, instrument, create }) - 1);
    const own = graph.read(graph.source(instrument, depth), "valid");
    const { domain, warmUps } = graph.joined([own, ...inner]);
    const valid = domain.sources.map((source) => graph.read(source, "valid")).reduce((a, b) => graph.ops.add(a, b));
    const elapsed = graph.primitive({ kind: "clock", field: "elapsed" });
    // A plugin's `memory` includes that of its arguments, so it counts from the start.
    const facts = graph.warming(graph.factsOf(valid), { nanos: Math.ceil(memory) });
    // A plugin could keep a NaN for ever, so it starts only once its slow arguments go on.
    const running = graph.unlessHeld(valid, warmUps);
    const first =
      running === valid
        ? isFirst(graph, valid)
        : graph.ops.where(isNumber(graph.ops, previous(graph, running)), graph.real(0), 1);
    const operands = [running, first, elapsed, flow(call, depth), ...inner];
    return graph.primitive({ kind: "plugin", index }, operands, { ...facts, warmUps: [...facts.warmUps, ...warmUps] });
  }
}

function replayed(given: readonly (number | string | Computed)[], operands: Float64Array): Arguments {
  const left = [...given];
  const number = (): number => left.shift() as number;
  return {
    duration: number,
    count: number,
    number,
    column: number,
    text: () => left.shift() as string,
    feature() {
      const { depth, memory, operand } = left.shift() as Computed;
      return {
        depth,
        memory,
        update(_, row, at) {
          row[at] = operands[operand];
        },
        reset() {},
      };
    },
  };
}
