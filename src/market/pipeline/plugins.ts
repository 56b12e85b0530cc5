// Runs a pipeline's JavaScript features when its code asks for them.
import type { PipelineManifest } from "../../runtime/pipeline-manifest.ts";
import { type Feature, PLUGIN_OPERANDS, type View } from "../formula/plugin.ts";
import type { CompiledPlugin } from "./compile.ts";
import { levelsAt, type PipelineMemory } from "./executable.ts";

export class RunningPlugin {
  readonly #memory: PipelineMemory;
  readonly #cells: PipelineManifest["cells"];
  readonly #operands: Float64Array;
  readonly #feature: Feature;
  readonly #view: { -readonly [Key in keyof View]: View[Key] };
  readonly #value = new Float64Array(1);

  constructor(plugin: CompiledPlugin, memory: PipelineMemory, { cells, instruments }: PipelineManifest) {
    this.#memory = memory;
    this.#cells = cells;
    this.#operands = memory.floatsAt(plugin.operands, plugin.operandCount);
    this.#feature = plugin.create(this.#operands);
    const columns = memory.floatsAt(plugin.columns, instruments[plugin.instrument].columns.length);
    const unknown = Number.NaN;
    this.#view = {
      ...levelsAt(memory, plugin.levels),
      columns,
      mid: unknown,
      seconds: unknown,
      time: unknown,
      elapsed: unknown,
      flow: unknown,
    };
  }

  /** Leaves its value in place of its first operand, which is NaN already while its sources are bad. */
  compute(): void {
    const operands = this.#operands;
    const view = this.#view;
    const { floats } = this.#memory;
    if (Number.isNaN(operands[PLUGIN_OPERANDS.valid])) return;
    const first = operands[PLUGIN_OPERANDS.first] === 1;
    if (first) this.#feature.reset?.();
    view.mid = (view.bidPrices[0] + view.askPrices[0]) / 2;
    view.time = floats[this.#cells.sinceOrigin / 8];
    view.seconds = floats[this.#cells.origin / 8] + Math.floor(view.time / 1e9);
    view.elapsed = first ? 0 : operands[PLUGIN_OPERANDS.elapsed];
    view.flow = operands[PLUGIN_OPERANDS.flow];
    // If it throws, the row has no value.
    operands[0] = Number.NaN;
    this.#feature.update(view, this.#value, 0);
    operands[0] = this.#value[0];
  }
}
