// A pipeline's snapshot: the spans of memory that its code lists, and its model's stream.
import { PretickError } from "../../base/errors.ts";
import { range, total } from "../../base/lists.ts";
import type { TypedArray } from "../../base/tensor.ts";
import type { PipelineManifest } from "../../runtime/pipeline-manifest.ts";
import { decodeSnapshot, encodeSnapshot } from "../../runtime/snapshot.ts";
import type { Stream } from "../../runtime/stream.ts";
import type { PipelineMemory } from "./executable.ts";

function spansOf(memory: PipelineMemory, { spans }: PipelineManifest): Uint8Array[] {
  return range(memory.get("spanCount")).map((i) => {
    const [offset, length] = memory.longs.subarray(spans.offset / 8 + 2 * i);
    return memory.bytes.subarray(Number(offset), Number(offset + length));
  });
}

/** Call it after the entry `spans`. */
export const takeSnapshot = (
  memory: PipelineMemory,
  manifest: PipelineManifest,
  stream: Stream<TypedArray> | undefined,
): Uint8Array =>
  encodeSnapshot(manifest.identity, [copyState(memory, manifest), stream?.snapshot() ?? new Uint8Array()]);

/** Call it after the entry `spans`. */
export const stateBytes = (memory: PipelineMemory, manifest: PipelineManifest): number =>
  total(spansOf(memory, manifest).map(({ length }) => length));

/** The books and the features alone, in a buffer of their own and without a checksum. Call it after the entry `spans`. */
export function copyState(memory: PipelineMemory, manifest: PipelineManifest): Uint8Array<ArrayBuffer> {
  const spans = spansOf(memory, manifest);
  const state = new Uint8Array(total(spans.map(({ length }) => length)));
  let at = 0;
  for (const span of spans) {
    state.set(span, at);
    at += span.length;
  }
  return state;
}

/** `settle` is called before the model is changed. */
export function restoreSnapshot(
  memory: PipelineMemory,
  manifest: PipelineManifest,
  stream: Stream<TypedArray> | undefined,
  snapshot: Uint8Array,
  settle: () => void,
): void {
  const [state, model] = decodeSnapshot(manifest.identity, snapshot);
  if (model === undefined || (stream !== undefined) !== model.length > 0)
    throw new PretickError("this snapshot is of a pipeline with another kind of model");
  settle();
  writeState(memory, manifest, state, () => stream?.restore(model));
}

/** Changes nothing if the state does not fit, or if `accept` throws. */
export function writeState(
  memory: PipelineMemory,
  manifest: PipelineManifest,
  state: Uint8Array,
  accept = (): void => {},
): void {
  const [offset, length] = manifest.spans.first;
  const first = memory.bytes.subarray(offset, offset + length);
  const before = first.slice();
  try {
    first.set(state.subarray(0, length));
    memory.call(memory.entries.spans);
    if (stateBytes(memory, manifest) !== state.length)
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
