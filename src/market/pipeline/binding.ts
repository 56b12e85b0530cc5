// Tells a pipeline's code where its model is.
import { MORE_TO_PREPARE, TICK_STATUS } from "../../runtime/manifest.ts";
import type { CallHandle } from "../../runtime/native/handle.ts";
import { MODEL_KINDS, type PipelineManifest } from "../../runtime/pipeline-manifest.ts";
import type { Callback, PipelineMemory } from "./executable.ts";
import type { Scorer } from "./scorer.ts";

export const MODEL_CALLS = ["tick", "push", "prepare", "prepareStep", "reset"] as const;

/** Where a model takes its row and leaves its score, as addresses. `minus` is 0 for none. */
export interface ModelPorts {
  readonly input: number;
  readonly inputBytes: number;
  readonly score: number;
  readonly minus: number;
  readonly outputBytes: number;
  readonly threshold: number;
}

function bindPorts(memory: PipelineMemory, { cells }: PipelineManifest, streams: boolean, ports: ModelPorts): void {
  memory.set("modelKind", streams ? MODEL_KINDS.stream : MODEL_KINDS.session);
  memory.set("modelInput", ports.input);
  memory.set("modelInputBytes", ports.inputBytes);
  memory.set("modelScore", ports.score);
  memory.set("modelMinus", ports.minus);
  memory.set("modelOutputBytes", ports.outputBytes);
  memory.floats[cells.threshold / 8] = ports.threshold;
}

/** Native code then calls native code, with no JavaScript between them. */
export function bindNative(
  memory: PipelineMemory,
  manifest: PipelineManifest,
  call: CallHandle,
  ports: ModelPorts,
): void {
  for (const name of MODEL_CALLS) memory.setCall(manifest.modelCalls[name], call[name], call.weights, call.memory);
  bindPorts(memory, manifest, call.push !== 0, ports);
}

/** How much memory `bindScorer` needs. */
export const exchangeBytes = ({ features }: PipelineManifest): number => 8 * (features.length + 1);

/**
 * Where either side is WebAssembly, the two have no memory in common. The code then leaves each row at the offset
 * `exchange`, and calls back: the result is what the pipeline must run for that.
 */
export function bindScorer(
  memory: PipelineMemory,
  manifest: PipelineManifest,
  scorer: Scorer,
  exchange: number,
): Callback | undefined {
  const { engine, index, minus, threshold } = scorer;
  const { addresses } = engine;
  if (memory.isNative && addresses) {
    const outputBytes = engine.output.BYTES_PER_ELEMENT;
    const addressOf = (element: number): number => addresses.output + element * outputBytes;
    bindNative(memory, manifest, addresses.call, {
      input: addresses.input,
      inputBytes: engine.input.BYTES_PER_ELEMENT,
      score: addressOf(index),
      minus: minus === undefined ? 0 : addressOf(minus),
      outputBytes,
      threshold,
    });
    return undefined;
  }

  const width = manifest.features.length;
  const row = memory.floatsAt(exchange, width);
  const score = memory.floatsAt(exchange + 8 * width, 1);
  const input = memory.address + exchange;
  for (const [purpose, name] of MODEL_CALLS.entries()) memory.setCallback(manifest.modelCalls[name], purpose);
  const ports = { input, inputBytes: 8, score: input + 8 * width, minus: 0, outputBytes: 8, threshold };
  bindPorts(memory, manifest, engine.streams, ports);
  return (purpose) => {
    const name = MODEL_CALLS[purpose];
    if (name === "tick" || name === "push") engine.input.set(row);
    if (name === "prepareStep") return engine.prepareStep() ? MORE_TO_PREPARE : 0;
    if (name !== "tick") {
      engine[name]();
      return 0;
    }
    const status = scorer.answer();
    score[0] = scorer.score;
    return TICK_STATUS[status];
  };
}
