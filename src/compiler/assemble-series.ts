// What lets native code answer a whole series of rows in one call.
import { bytesPer, sizeOf } from "../base/tensor.ts";
import type { Assembler } from "../kernels/assembler.ts";
import type { Routine, RowPort, Runner, SeriesLayout } from "../kernels/ir.ts";
import { type LinkedWeights, linkMemory } from "../kernels/link.ts";
import type { Buffer, Placement } from "../kernels/storage.ts";
import { lowerBlock } from "../kernels/stream/block.ts";
import { type PassOptions, runPasses } from "../passes/order.ts";
import type { BlockPlan } from "../passes/series.ts";
import { BLOCK_ENTRIES, ENTRIES, type Manifest, type Port } from "../runtime/manifest.ts";
import { portsOf } from "./describe.ts";

export interface AssembledBlock {
  readonly routines: readonly Routine<Placement>[];
  link(
    header: readonly Buffer[],
    weights: LinkedWeights,
    early: readonly boolean[],
  ): { entries: readonly Routine[]; runner: Runner };
}

const rowPort = ({ offset, dtype, dims }: Port, rows = 1): RowPort => ({
  offset,
  bytes: (sizeOf(dims) * bytesPer(dtype)) / rows,
  rows,
});

export function assembleBlock(
  assembler: Assembler,
  plan: BlockPlan,
  { machine, disable }: PassOptions,
): AssembledBlock {
  const block = lowerBlock(plan, assembler, (graph) => runPasses("finish", graph, { machine, disable }));
  const { rows } = plan;
  return {
    routines: block.entries,
    link(header, weights, early) {
      const memory = linkMemory(block.entries, [...header, ...block.lasting], weights, 1);
      const runner = {
        rows,
        entries: BLOCK_ENTRIES,
        inputs: portsOf(block.inputs, [], memory).map((port, i) => rowPort(port, early[i] ? 1 : rows)),
        outputs: portsOf(block.outputs, [], memory).map((port) => rowPort(port, rows)),
        memoryBytes: memory.bytes,
      };
      return { entries: memory.entries, runner };
    },
  };
}

/** The model's stream if it has one, and else its session. */
export function seriesLayoutOf(manifest: Manifest, early: readonly boolean[], block?: Runner): SeriesLayout {
  const { stream } = manifest;
  const { inputs, outputs, memoryBytes } = stream ?? manifest;
  const { run, reset, set, push, prepare, tick } = ENTRIES;
  const single = {
    rows: 1,
    entries: stream ? { reset, set, push, prepare, answer: tick } : { answer: run },
    inputs: inputs.map((port) => rowPort(port)),
    outputs: outputs.map((port) => rowPort(port)),
    memoryBytes,
  };
  return { windowRows: stream?.report.windowRows ?? 0, early, single, block };
}
