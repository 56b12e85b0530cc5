// Copies a pipeline's state out of its memory and back, by the spans that its code lists.
import { PretickError } from "../../base/errors.ts";
import { range, total } from "../../base/lists.ts";
import type { PipelineManifest } from "../../runtime/pipeline-manifest.ts";
import type { PipelineMemory } from "./executable.ts";

function spansOf(memory: PipelineMemory, { spans }: PipelineManifest): Uint8Array[] {
  return range(memory.get("spanCount")).map((i) => {
    const [offset, length] = memory.longs.subarray(spans.offset / 8 + 2 * i);
    return memory.bytes.subarray(Number(offset), Number(offset + length));
  });
}

/** Call it after the entry `spans`. */
export const readState = (memory: PipelineMemory, manifest: PipelineManifest): Uint8Array =>
  Buffer.concat(spansOf(memory, manifest));

/** Changes nothing if the state does not fit, or if `accept` throws. */
export function writeState(
  memory: PipelineMemory,
  manifest: PipelineManifest,
  state: Uint8Array,
  accept: () => void,
): void {
  const [offset, length] = manifest.spans.first;
  const first = memory.bytes.subarray(offset, offset + length);
  const before = first.slice();
  try {
    first.set(state.subarray(0, length));
    memory.bind("spans")();
    if (total(spansOf(memory, manifest).map((span) => span.length)) !== state.length)
      throw new PretickError("this snapshot does not fit the pipeline's state");
    accept();
  } catch (error) {
    first.set(before);
    throw error;
  }
  let at = 0;
  for (const span of spansOf(memory, manifest)) {
    span.set(state.subarray(at, at + span.length));
    at += span.length;
  }
}
