// A pipeline's definitions, features and labels, as one graph.
import { resolve } from "node:path";
import { parseDuration } from "../../base/duration.ts";
import { PretickError } from "../../base/errors.ts";
import { readJson } from "../../base/json-file.ts";
import { getOrAdd } from "../../base/lists.ts";
import { located } from "../../data/place.ts";
import type { Node } from "../../graph/node.ts";
import type { FormulaCall, FormulaFunction, FormulaFunctions } from "./call.ts";
import { CONTEXT_FILE } from "./context-file.ts";
import { ELEMENTWISE } from "./elementwise.ts";
import { FEED, FeatureGraph } from "./graph.ts";
import { HISTORY } from "./history.ts";
import { MARKET } from "./market.ts";
import { nameOf, splitDefinition } from "./names.ts";
import { FormulaError, Parser, type Vocabulary } from "./parser.ts";
import { type FeatureDefinitions, PluginUses } from "./plugin.ts";
import { ROLLING } from "./rolling.ts";

const MAX_CONTEXTS = 8;
const MAX_COLUMNS = 1 << 16;
const KEYWORDS = ["and", "or", "not"];

/** A plugin may not hide these. It does hide any other built-in function, so that new ones break no plugin. */
const RESERVED =
  "mid spread microprice imbalance bidPrice bidSize askPrice askSize column return volatility ofi tradeFlow zscore scale fromMid context".split(
    " ",
  );

export interface FormulaTexts {
  /** Their names. The first is traded. */
  readonly instruments: readonly string[];
  readonly define: readonly string[];
  readonly features: readonly string[];
  readonly labels: readonly string[];
  /** The longest break that slow features go on after, in nanoseconds. */
  readonly bridge?: number;
  /** For each instrument, columns that have their numbers already. */
  readonly columns?: readonly (readonly string[])[];
}

export interface NamedFormula {
  readonly name: string;
  readonly node: Node;
}

export interface ContextUse {
  readonly file: string;
  /** The second at which it ends. */
  readonly asOf: number;
}

/** A label that is only a time is the mid's return over it, in basis points. */
export const labelName = (label: string): string =>
  parseDuration(label) === undefined && !splitDefinition(label).name ? label : `label(${nameOf(label)})`;

const labelFormula = (label: string): string =>
  parseDuration(label) === undefined ? label : `10000 * (future(mid, ${label}) / mid - 1)`;

/** Names in the order of their definition. Each is read again for each instrument on which it is used. */
class Scope {
  readonly #base: Omit<Vocabulary, "names" | "resolve">;
  readonly #names: string[] = [];
  readonly #meanings = new Map<string, { readonly order: number; on(instrument: number, nesting: number): Node }>();

  constructor(base: Omit<Vocabulary, "names" | "resolve">) {
    this.#base = base;
  }

  read(text: string, mayReadFuture: boolean, instrument = 0): Node {
    const { name, start } = splitDefinition(text);
    const order = this.#names.length;
    const vocabulary: Vocabulary = {
      ...this.#base,
      names: this.#names,
      resolve: (used, other, nesting) => {
        const meaning = this.#meanings.get(used);
        return meaning && meaning.order < order ? meaning.on(other, nesting) : undefined;
      },
    };
    const nodes = new Map<number, Node>();
    const on = (other: number, nesting: number): Node =>
      getOrAdd(nodes, other, () => new Parser(vocabulary, text, start, other, nesting).parse(mayReadFuture));
    const node = on(instrument, 0);
    if (name === undefined) return node;
    if (this.#meanings.has(name) || KEYWORDS.includes(name))
      throw new FormulaError(`the name ${name} is taken`, text, 0);
    this.#meanings.set(name, { order, on });
    this.#names.push(name);
    return node;
  }
}

export class Formulas {
  readonly graph: FeatureGraph;
  readonly instruments: readonly { readonly name: string; readonly columns: string[] }[];
  readonly features: readonly NamedFormula[];
  readonly labels: readonly NamedFormula[];
  readonly plugins = new PluginUses();
  readonly contexts: ContextUse[] = [];
  readonly #functions: FormulaFunctions;
  readonly #locate: (file: string) => string;
  #contextCount = 0;

  /** `locate` gives the path of a file that a formula names. */
  constructor(texts: FormulaTexts, own: FeatureDefinitions = {}, locate: (file: string) => string = resolve) {
    this.graph = new FeatureGraph(texts.bridge);
    this.instruments = texts.instruments.map((name, i) => ({ name, columns: [...(texts.columns?.[i] ?? [])] }));
    this.#locate = locate;
    const taken = RESERVED.find((name) => Object.hasOwn(own, name));
    if (taken) throw new PretickError(`a feature of your own cannot take the built-in name ${taken}`);
    const plugins = Object.entries(own).map(([name, definition]): [string, FormulaFunction] => [
      name,
      (call) => this.plugins.read(name, definition, call, () => this.#columnNumber(call)),
    ]);
    this.#functions = {
      ...MARKET,
      column: (call) => this.graph.read(this.graph.source(call.instrument, FEED), "column", this.#columnNumber(call)),
      context: (call) => this.#context(call),
      ...HISTORY,
      ...ROLLING,
      ...ELEMENTWISE,
      ...Object.fromEntries(plugins),
    };

    const scope = this.#newScope();
    const read = (kind: string, name: string, text: string): NamedFormula => {
      try {
        return { name, node: scope.read(text, kind !== "feature") };
      } catch (error) {
        throw located(error, `${kind} ${nameOf(text)}`);
      }
    };
    for (const text of texts.define) read("define", nameOf(text), text);
    this.features = texts.features.map((text) => read("feature", nameOf(text), text));
    this.labels = texts.labels.map((text) => read("label", labelName(text), labelFormula(text)));
  }

  #newScope(): Scope {
    const instruments = this.instruments.map(({ name }) => name);
    return new Scope({ graph: this.graph, instruments, functions: this.#functions });
  }

  #columnNumber(call: FormulaCall): number {
    const { columns } = this.instruments[call.instrument];
    const heading = call.text();
    if (columns.length === MAX_COLUMNS) call.refuse(`an instrument may have at most ${MAX_COLUMNS} columns`);
    return columns.includes(heading) ? columns.indexOf(heading) : columns.push(heading) - 1;
  }

  #context(call: FormulaCall): Node {
    const { graph, instrument } = call;
    const path = this.#locate(call.text());
    const file = readJson(CONTEXT_FILE, path);
    if (++this.#contextCount > MAX_CONTEXTS) call.refuse("it is made of too many contexts, or of itself");
    const neighbours = call.count();
    if (neighbours > file.states.length) call.refuse(`its snapshot has only ${file.states.length} states`);
    this.contexts.push({ file: path, asOf: file.asOf });
    const scope = this.#newScope();
    for (const text of file.define) scope.read(text, true, instrument);
    const features = file.features.map((text) => scope.read(text, false, instrument));
    const alive = graph.read(graph.source(instrument, FEED), "valid");
    // Until its last outcome was known, it would tell of the future.
    const facts = graph.warming(graph.joined([alive, ...features]), { nanos: 0 }, { notBefore: file.asOf });
    return graph.primitive({ kind: "context", file, neighbours }, features, facts);
  }
}
