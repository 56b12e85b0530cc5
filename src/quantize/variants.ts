// Calibrates a graph, and makes its quantized variants.
import { getOrAdd, range } from "../base/lists.ts";
import type { Machine } from "../base/machine.ts";
import type { Graph, ModelGraph, Node } from "../graph/node.ts";
import { Ops } from "../graph/ops.ts";
import { runPasses } from "../passes/order.ts";
import { statisticsGraph } from "../passes/precision/calibrate.ts";
import { type Layer, layerOf, layersOf } from "../passes/precision/layers.ts";
import { type Precision, quantize, quantizeLayer } from "../passes/precision/quantize.ts";
import { rewrite } from "../passes/rewrite.ts";
import type { Model } from "../runtime/model.ts";
import type { Arrays } from "../runtime/ports.ts";
import { compareAnswers } from "./fidelity.ts";
import { precisionFor } from "./formats.ts";
import type { Format } from "./precisions.ts";
import { type Channel, ChannelStatistics, restingInputs } from "./statistics.ts";
import { collectAnswers } from "./trials.ts";

/** A format for each layer. */
export type FormatPlan = readonly Format[];

/** Compiles a graph that has been optimized already. A `probe` is a session of that graph alone. */
export type Build = (graph: ModelGraph, purpose: "use" | "profile" | "probe") => Promise<Model>;

/** How long to spend on one format's sensitivities, and on how many samples at least and at most. */
const PROBE = { milliseconds: 1500, least: 4, most: 64 };

/** Gives the layers names of their own, so that a profile can tell them apart. */
export function nameLayers(graph: Graph): Graph {
  const counts = new Map<string, number>();
  return rewrite(graph, (ops) => ({
    node(node, inputs) {
      if (!layerOf(node)) return undefined;
      const count = (counts.get(node.origin) ?? 0) + 1;
      counts.set(node.origin, count);
      return ops.rebuild({ ...node, origin: count > 1 ? `${node.origin} (${count})` : node.origin }, inputs);
    },
  }));
}

/** One float32 graph, what calibration saw of its layers, and its variants in other formats. */
export class CalibratedGraph {
  readonly graph: ModelGraph;
  readonly layers: readonly Layer[];
  readonly channels: readonly (readonly Channel[] | undefined)[];
  private readonly build: Build;
  private readonly samples: readonly Arrays[];
  private readonly precisions = new Map<Format, (Precision | undefined)[]>();

  private constructor(
    graph: ModelGraph,
    channels: CalibratedGraph["channels"],
    samples: readonly Arrays[],
    build: Build,
  ) {
    this.graph = graph;
    this.layers = layersOf(graph);
    this.channels = channels;
    this.samples = samples;
    this.build = build;
  }

  static async calibrate(graph: ModelGraph, samples: readonly Arrays[], build: Build): Promise<CalibratedGraph> {
    const statistics = layersOf(graph).map((layer) => new ChannelStatistics(layer));
    const model = await build({ ...statisticsGraph(graph), outputNames: statistics.map((_, i) => `${i}`) }, "probe");
    const session = model.createSession();
    for (const sample of samples) {
      const outputs = session.run(sample);
      for (const [i, own] of statistics.entries()) own.add(outputs[i]);
    }
    const atRest = session.run(restingInputs(samples));
    const channels = statistics.map((own, i) => own.result(atRest[i]));
    model.dispose();
    return new CalibratedGraph(graph, channels, samples, build);
  }

  /** Each layer in this format if it can take it, or else in float32. */
  uniform(format: Format = "float32"): FormatPlan {
    return this.precisionsIn(format).map((precision) => (precision ? format : "float32"));
  }

  variant(plan: FormatPlan, machine: Machine): ModelGraph {
    const quantized = quantize(
      this.graph,
      plan.map((format, i) => this.precisionsIn(format)[i]),
      machine,
    );
    return { ...this.graph, ...runPasses("afterQuantizing", quantized, { machine }) };
  }

  /** The error that each layer causes when it alone has the format. One graph serves all: an input says which layer. */
  async sensitivities(format: Format, machine: Machine): Promise<number[]> {
    const { graph, layers } = this;
    const choice = new Ops().input(`${graph.inputs.map(({ name }) => name).join()} choice`, "float32", []);
    const numbers = new Map<Node, number>(layers.map(({ node }, i) => [node, i]));
    const switchable = rewrite(graph, (ops) => ({
      node: (node, inputs) => {
        const i = numbers.get(node) ?? -1;
        const precision = this.precisionsIn(format)[i];
        const layer = layerOf(node, inputs);
        return (
          precision &&
          layer &&
          ops.where(
            ops.apply("eq", choice, i),
            quantizeLayer(layer, precision, machine, ops),
            ops.rebuild(node, inputs),
          )
        );
      },
    }));
    const model = await this.build(
      { ...graph, ...runPasses("afterQuantizing", { ...switchable, inputs: [...graph.inputs, choice] }, { machine }) },
      "probe",
    );
    const session = model.createSession();
    const run = (sample: number, layer: number): Arrays =>
      session.run({ ...this.samples[sample], [choice.name]: [layer] });
    run(0, -1);
    const started = performance.now();
    run(0, -1);
    const affordable = Math.floor(PROBE.milliseconds / ((performance.now() - started) * layers.length));
    const count = Math.min(this.samples.length, PROBE.most, Math.max(PROBE.least, affordable));
    const answers = (layer: number) =>
      collectAnswers(model.outputs, count, (i) => run(Math.floor((i * this.samples.length) / count), layer));
    const exact = answers(-1);
    const errors = range(layers.length).map((i) =>
      this.precisionsIn(format)[i] ? compareAnswers(model.outputs, exact, answers(i)).error : Infinity,
    );
    model.dispose();
    return errors;
  }

  private precisionsIn(format: Format): readonly (Precision | undefined)[] {
    return getOrAdd(this.precisions, format, () =>
      this.layers.map((layer, i) => precisionFor(format, layer, this.channels[i])),
    );
  }
}
