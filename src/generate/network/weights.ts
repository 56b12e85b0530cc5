import { defined } from "../../base/errors.ts";
import { range } from "../../base/lists.ts";
import { INSTRUCTION_SETS, type Machine } from "../../base/machine.ts";
import { type PackedFormat, roundFraction } from "../../graph/packed-format.ts";
import { packPanel, panelWidth } from "../../kernels/panels.ts";
import { roundFullRange } from "../../passes/precision/rounding.ts";
import type { Matrix, WeightFiles } from "../model/checkpoint.ts";
import type { LinearName, NetworkLayout, NetworkPlan, NormName, WeightName } from "./plan.ts";
import * as plans from "./plan.ts";
import { applyBalance, balance, type Moments } from "./smooth-quant.ts";

/** What a survey saw of each product's input, by layer. */
export type InputMoments = ReadonlyMap<LinearName, readonly Moments[]>;

/** Takes the columns of a matrix in order, as 32-bit elements, and lays them out in panels. */
class PanelWriter {
  readonly #target: Int32Array;
  readonly #lanes: number;
  readonly #packedFormat: PackedFormat | undefined;
  readonly #width: number;
  readonly #panel: Int32Array;
  #columns = 0;

  constructor(target: Int32Array, depth: number, lanes: number, packedFormat?: PackedFormat) {
    [this.#target, this.#lanes, this.#packedFormat, this.#width] = [target, lanes, packedFormat, panelWidth(lanes)];
    this.#panel = new Int32Array(this.#width * depth);
  }

  add(column: Int32Array): void {
    const [panel, width, place] = [this.#panel, this.#width, this.#columns++ % this.#width];
    for (let i = 0; i < column.length; i++) panel[i * width + place] = column[i];
    if (place === width - 1) this.flush();
  }

  flush(): void {
    const start = (Math.ceil(this.#columns / this.#width) - 1) * this.#panel.length;
    if (this.#packedFormat) packPanel(this.#panel, this.#lanes, this.#packedFormat, this.#target.subarray(start / 2));
    else this.#target.set(this.#panel, start);
  }
}

const bitsOf = ({ buffer, byteOffset, byteLength }: ArrayBufferView): Int32Array =>
  new Int32Array(buffer, byteOffset, byteLength / 4);

/** Writes a checkpoint into a network's weights, a few columns at a time, so that there is never a second copy. */
export class WeightWriter {
  readonly #checkpoint: WeightFiles;
  readonly #plan: NetworkPlan;
  readonly #spans: NetworkLayout["weights"];
  readonly #bytes: Uint8Array;
  readonly #set: (typeof INSTRUCTION_SETS)[Machine["instructionSet"]];

  constructor(checkpoint: WeightFiles, plan: NetworkPlan, layout: NetworkLayout, machine: Machine, bytes: Uint8Array) {
    [this.#checkpoint, this.#plan, this.#spans, this.#bytes] = [checkpoint, plan, layout.weights, bytes];
    this.#set = INSTRUCTION_SETS[machine.instructionSet];
  }

  /** Without a survey, integers are rounded as they come, and only as far as a survey needs them. */
  write(survey: InputMoments | undefined, onProgress: (done: number) => void): void {
    const { architecture, precision } = this.#plan;
    const names = Object.keys(this.#spans) as WeightName[];
    for (const layer of range(architecture.layers + 1)) {
      const final = layer === architecture.layers;
      for (const name of names.filter((each) => plans.isFinal(each) === final)) {
        const [[owner, part], index] = [name.split("."), final ? 0 : layer];
        if (owner.endsWith("Norm"))
          this.#floats(name, index).set(this.#checkpoint.norm(owner as NormName, index, part as "gain" | "bias"));
        else if (part === "matrix" && (survey || !final || !plans.isInteger(precision)))
          this.#linear(owner as LinearName, index, survey?.get(owner as LinearName)?.[index]);
      }
      onProgress((layer + 1) / (architecture.layers + 1));
    }
  }

  #floats(name: WeightName, layer: number): Float32Array {
    const { offset, length } = defined(this.#spans[name], name);
    return new Float32Array(this.#bytes.buffer, this.#bytes.byteOffset + offset + 4 * layer * length, length);
  }

  #panels(name: WeightName, layer: number, depth: number, packedFormat?: PackedFormat): PanelWriter {
    return new PanelWriter(bitsOf(this.#floats(name, layer)), depth, this.#set.lanes, packedFormat);
  }

  #linear(name: LinearName, layer: number, inputs: Moments | undefined): void {
    const { precision } = this.#plan;
    const { columns, depth, biased } = plans.linearOf(this.#plan, name);
    const matrix = this.#checkpoint.matrix(name, layer, columns, depth);
    if (plans.isInteger(precision)) this.#integers(name, layer, matrix, inputs);
    else {
      const panels = this.#panels(`${name}.matrix`, layer, depth, plans.PACKED_FORMATS[precision]);
      matrix.forEach((column) => {
        panels.add(precision === "bfloat16" ? roundFraction(bitsOf(column), "bfloat16") : bitsOf(column));
      });
      panels.flush();
    }
    if (biased) this.#floats(`${name}.bias`, layer).fill(Number.NEGATIVE_INFINITY, 0, columns).set(matrix.bias);
  }

  #integers(name: LinearName, layer: number, matrix: Matrix, inputs: Moments | undefined): void {
    const [{ precision }, { depth, bias }] = [this.#plan, matrix];
    const group = plans.groupOf(depth);
    const format = precision === "int8" ? "int8" : "int4";
    const balanced = balance(matrix, inputs, name === "head");
    this.#floats(`${name}.centre`, layer).set(balanced.centre);
    this.#floats(`${name}.smoothQuantScale`, layer).set(balanced.smoothQuantScale);
    const [levels, scales] = [new Int8Array(depth), new Float32Array(depth / group)];
    const [words, scaleBits] = [bitsOf(levels), bitsOf(scales)];
    const wordPanels = this.#panels(`${name}.matrix`, layer, words.length, plans.PACKED_FORMATS[precision]);
    const scalePanels = this.#panels(`${name}.scales`, layer, scales.length);
    const flipped = this.#set.bytes === "unsigned" ? 0x80808080 : 0;
    matrix.forEach((column, index) => {
      if (inputs) bias[index] += applyBalance(column, balanced);
      for (let i = 0; i < scales.length; i++) scales[i] = roundFullRange(column, i * group, group, format, levels);
      for (let i = 0; i < words.length; i++) words[i] ^= flipped;
      wordPanels.add(words);
      scalePanels.add(scaleBits);
    });
    wordPanels.flush();
    scalePanels.flush();
  }
}
