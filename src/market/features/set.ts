import { resolve } from "node:path";
import { parseDuration } from "../../base/duration.ts";
import { PretickError } from "../../base/errors.ts";
import { readJson } from "../../base/json-file.ts";
import { located } from "../../data/place.ts";
import type { Market } from "../market.ts";
import { INSTANT_FEATURES } from "./book.ts";
import { CONTEXT_SNAPSHOT, Context } from "./context.ts";
import { type Arguments, type Feature, type FeatureDefinition, View } from "./feature.ts";
import { HISTORY_FEATURES } from "./history.ts";
import { NORMALIZERS } from "./normalize.ts";
import { parseCall } from "./syntax.ts";

export type FeatureDefinitions = Readonly<Record<string, FeatureDefinition>>;

const MAX_COUNT = 5000;
const MAX_CONTEXTS = 8;

/** The features of a pipeline, which turn each tick into a row of float64. */
export class FeatureSet {
  readonly names: readonly string[];
  readonly row: Float64Array;
  readonly view: View;
  readonly depth: number;
  readonly memory: number;
  /** The table columns that they read. */
  readonly columnNames: string[] = [];
  /** The second at which each context snapshot ends. */
  readonly contexts: { readonly file: string; readonly asOf: number }[] = [];
  readonly #features: readonly Feature[];
  readonly #definitions: FeatureDefinitions;
  /** Before this second, a context snapshot would tell of the future. */
  readonly #notBefore: number;
  #since = Number.NaN;

  /** Files are found from `folder`. */
  constructor(names: readonly string[], custom: FeatureDefinitions = {}, folder = ".") {
    const context: FeatureDefinition = (args) => this.#context(resolve(folder, args.text()), args.count());
    const builtIn = { ...INSTANT_FEATURES, ...HISTORY_FEATURES, ...NORMALIZERS, context };
    const taken = Object.keys(custom).find((name) => Object.hasOwn(builtIn, name));
    if (taken) throw new PretickError(`a feature of your own cannot take the built-in name ${taken}`);
    this.#definitions = { ...builtIn, ...custom };
    this.#features = names.map((name) => this.#create(name));
    this.#notBefore = Math.max(...this.contexts.map(({ asOf }) => asOf));
    this.names = names;
    this.row = new Float64Array(names.length);
    this.depth = Math.max(...this.#features.map(({ depth }) => depth));
    this.memory = Math.max(...this.#features.map(({ memory }) => memory));
    this.view = new View(Math.max(1, this.depth));
  }

  /** Computes `row`, with the book already copied into `view`. Returns whether every feature is warm. */
  update(market: Market): boolean {
    const { view, row } = this;
    const first = Number.isNaN(this.#since);
    if (first) this.#since = market.time;
    view.elapsed = first ? 0 : market.time - view.time;
    view.flow = first ? 0 : market.flow;
    view.time = market.time;
    view.seconds = market.seconds;
    view.columns = market.columns;
    market.flow = 0;
    for (let i = 0; i < row.length; i++) this.#features[i].update(view, row, i);
    return view.time - this.#since >= this.memory && view.seconds >= this.#notBefore;
  }

  reset(): void {
    this.#since = Number.NaN;
    for (const feature of this.#features) feature.reset?.();
  }

  #context(file: string, neighbours: number): Feature {
    const snapshot = readJson(CONTEXT_SNAPSHOT, file);
    if (this.contexts.length >= MAX_CONTEXTS) throw new PretickError("it is made of too many contexts, or of itself");
    this.contexts.push({ file, asOf: snapshot.asOf });
    return new Context(
      snapshot,
      snapshot.features.map((name) => this.#create(name)),
      neighbours,
    );
  }

  #create(text: string): Feature {
    try {
      const { name, args } = parseCall(text);
      if (!Object.hasOwn(this.#definitions, name)) {
        throw new PretickError(`there is no such feature, only ${Object.keys(this.#definitions).join(", ")}`);
      }
      const left = [...args];
      const feature = this.#definitions[name](this.#argumentsFrom(left));
      if (left.length > 0) throw new PretickError(`it has no use for ${left.join(", ")}`);
      if (!(Number.isInteger(feature.depth) && feature.memory >= 0 && typeof feature.update === "function")) {
        throw new PretickError("its definition must return { depth, memory, update }");
      }
      return feature;
    } catch (error) {
      throw located(error, `feature ${text}`);
    }
  }

  #argumentsFrom(left: string[]): Arguments {
    function next<T>(expected: string, read: (text: string) => T | undefined): T {
      const text = left.shift();
      const value = text ? read(text) : undefined;
      if (value === undefined) throw new PretickError(`expected ${expected}${text ? `, not ${text}` : ""}`);
      return value;
    }
    const numberIf = (accepts: (value: number) => boolean) => (text: string) =>
      accepts(Number(text)) ? Number(text) : undefined;
    return {
      duration: () => next("a time above 0, such as 100ms", (text) => parseDuration(text) || undefined),
      count: () =>
        next(
          `a whole number from 1 to ${MAX_COUNT}`,
          numberIf((n) => Number.isInteger(n) && n >= 1 && n <= MAX_COUNT),
        ),
      number: () => next("a number", numberIf(Number.isFinite)),
      text: () => next("a name", (text) => text),
      feature: () => next("a feature", (text) => this.#create(text)),
      column: () => next("a heading", (text) => this.columnNames.push(text) - 1),
    };
  }
}
