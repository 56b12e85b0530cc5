import type { LibraryHandle } from "koffi";
import { defined, PretickError } from "../../base/errors.ts";
import { range } from "../../base/lists.ts";
import { type NativeBlock, placeWeights } from "../../runtime/native/memory.ts";
import type { WeightFiles } from "../model/checkpoint.ts";
import * as plans from "./plan.ts";
import {
  BIN,
  BLOCK,
  type LinearName,
  MOST_ROWS,
  MOST_SCORED,
  type NetworkLayout,
  type NetworkPlan,
  type Span,
} from "./plan.ts";
import { Moments } from "./smooth-quant.ts";
import type { InputMoments } from "./weights.ts";

/** What the network makes of the token after one position. It is overwritten by the next pass. */
export interface Scores {
  readonly logits: Float32Array;
  /** For each bin, its greatest logit. */
  readonly peaks: Float32Array;
  /** For each bin, the sum of `exp((logit - greatest of all) / temperature)`. */
  readonly masses: Float32Array;
}

/** A key-value cache, and what passes work in. A model that drafts for itself has one for both precisions. */
export interface Workspace {
  readonly memory: NativeBlock;
  /** Those whose keys and values are in the cache. To roll back is to shorten this. */
  readonly tokens: number[];
}

/** One compiled network with its weights and its key-value cache. */
export class Network {
  readonly checkpoint: WeightFiles;
  readonly plan: NetworkPlan;
  readonly layout: NetworkLayout;
  readonly weights: NativeBlock;
  readonly #memory: NativeBlock;
  readonly #entries = new Map<string, (weights: bigint, memory: bigint) => number>();
  readonly #entryName: (stage: plans.NetworkStage, rows: number) => string;
  readonly #library: LibraryHandle;
  readonly #embed: (token: number, position: number, row: Float32Array) => void;
  readonly #ports: Record<plans.PortName, Float32Array>;
  readonly #words: Int32Array;
  readonly #scores: readonly Scores[];
  readonly #tokens: number[];

  constructor(
    checkpoint: WeightFiles,
    plan: NetworkPlan,
    layout: NetworkLayout,
    library: LibraryHandle,
    index: number,
    workspace: Workspace,
  ) {
    this.checkpoint = checkpoint;
    this.plan = plan;
    this.layout = layout;
    this.#library = library;
    this.#entryName = plans.entryOf.bind(null, index);
    this.#embed = checkpoint.embedder();
    this.weights = placeWeights(layout.constants, layout.weightBytes);
    this.#memory = workspace.memory;
    this.#tokens = workspace.tokens;
    this.#words = new Int32Array(this.#memory.bytes.buffer, this.#memory.bytes.byteOffset, layout.memoryBytes >> 2);
    const views = Object.entries(layout.ports).map(([name, span]) => [name, this.#floats(span)]);
    this.#ports = Object.fromEntries(views);
    const { logits, peaks, masses } = this.#ports;
    const { vocabulary } = plan.architecture;
    const bins = plans.paddedVocabulary(plan.architecture) / BIN;
    this.#scores = range(MOST_SCORED).map((row) => ({
      logits: logits.subarray(row * bins * BIN).subarray(0, vocabulary),
      peaks: peaks.subarray(row * bins, (row + 1) * bins),
      masses: masses.subarray(row * bins, (row + 1) * bins),
    }));
  }

  /** The numbers of tokens that one pass can score, with no row wasted. */
  get scorable(): number[] {
    return this.plan.rowCounts.filter((rows) => rows <= MOST_SCORED);
  }

  /** How many of these tokens, from the first, are in the cache. */
  known(tokens: readonly number[]): number {
    let count = 0;
    while (count < tokens.length && tokens[count] === this.#tokens[count]) count++;
    return count;
  }

  /** Rolls the cache back to at most `kept` tokens. */
  forget(kept = 0): void {
    this.#tokens.splice(kept);
  }

  /** Brings the cache one pass nearer to holding `tokens`. Tells whether more is left than `score` does in one. */
  prefill(tokens: readonly number[]): boolean {
    const known = this.known(tokens);
    if (tokens.length - known <= MOST_ROWS) return false;
    this.#pass("layers", tokens, known, MOST_ROWS);
    return true;
  }

  /** The scores after each of the last `count` tokens. Computes only those, and any others that the cache lacks. */
  score(tokens: readonly number[], count: number, temperature = 1): readonly Scores[] {
    let start = Math.min(this.known(tokens), tokens.length - count);
    while (tokens.length - start > MOST_ROWS)
      start += this.#pass("layers", tokens, start, Math.min(MOST_ROWS, tokens.length - count - start));
    const rows = this.#pass("layers", tokens, start, tokens.length - start);
    this.#set("firstScored", rows - count);
    this.#ports.sharpness[0] = 1 / temperature;
    this.#call("head", count);
    const scores = this.#scores.slice(0, count);
    if (scores.some(({ masses }) => Number.isNaN(masses[0]))) this.#fail();
    return scores;
  }

  /** Runs a sample, and measures the input of each product. */
  survey(sample: readonly number[]): InputMoments {
    const spans = Object.entries(this.layout.surveyed) as [LinearName, Span][];
    const found = new Map(
      spans.map(([name]) => {
        const layers = plans.isFinal(name) ? 1 : this.plan.architecture.layers;
        return [name, range(layers).map(() => new Moments(plans.linearOf(this.plan, name).depth))];
      }),
    );
    for (let start = 0; start < sample.length; start += MOST_ROWS) {
      const rows = range(this.#pass("survey", sample, start, Math.min(MOST_ROWS, sample.length - start)));
      for (const [name, span] of spans)
        for (const [layer, moments] of defined(found.get(name)).entries()) {
          const inputs = this.#floats(span, layer);
          const { depth } = plans.linearOf(this.plan, name);
          for (const row of rows) moments.add(inputs.subarray(row * depth, (row + 1) * depth));
        }
    }
    this.forget();
    return found;
  }

  #pass(stage: "layers" | "survey", tokens: readonly number[], start: number, count: number): number {
    const { width, headWidth, rotations = [] } = this.plan.architecture;
    const { rows, positions, cosines, sines } = this.#ports;
    this.#tokens.length = start;
    rows.fill(0, count * width, this.#rowsFor(stage === "survey" ? MOST_ROWS : count) * width);
    for (let row = 0; row < count; row++) {
      const position = start + row;
      this.#embed(tokens[position], position, rows.subarray(row * width, (row + 1) * width));
      positions[row] = position;
      for (let pair = 0; pair < rotations.length; pair++) {
        const angle = Math.fround(position * rotations[pair]);
        const at = row * headWidth + pair;
        cosines[at] = cosines[at + rotations.length] = Math.cos(angle);
        sines[at + rotations.length] = Math.sin(angle);
        sines[at] = -sines[at + rotations.length];
      }
    }
    this.#set("position", start);
    this.#set("blocks", Math.ceil((start + count) / BLOCK));
    this.#call(stage, stage === "survey" ? MOST_ROWS : count);
    this.#tokens.push(...tokens.slice(start, start + count));
    return count;
  }

  #rowsFor(count: number): number {
    return defined(this.plan.rowCounts.find((rows) => rows >= count));
  }

  #call(stage: plans.NetworkStage, count: number): void {
    const name = this.#entryName(stage, this.#rowsFor(count));
    if (!this.#entries.has(name)) this.#entries.set(name, this.#library.func(name, "int32_t", ["void *", "void *"]));
    this.#entries.get(name)?.(this.weights.address, this.#memory.address);
  }

  #set(word: plans.WordName, value: number): void {
    this.#words[this.layout.ports[word].offset / 4] = value;
  }

  #floats({ offset, length }: Span, layer = 0): Float32Array {
    const { buffer, byteOffset } = this.#memory.bytes;
    return new Float32Array(buffer, byteOffset + offset + 4 * layer * length, length);
  }

  /** Even where it is masked, a NaN in the cache would spoil later texts. */
  #fail(): never {
    this.forget();
    this.#memory.bytes.fill(0);
    throw new PretickError(`${this.checkpoint.name} computed NaN or infinity: its weights may be damaged`);
  }
}
