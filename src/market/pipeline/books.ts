import { type BooksLayout, LEVEL_BYTES } from "../../runtime/pipeline-manifest.ts";
import type { PipelineMemory } from "./executable.ts";

export interface HeldBooks {
  readonly memory: PipelineMemory;
  readonly layout: BooksLayout;
}

/** Lets a pipeline with other formulas join a feed in the middle, where no snapshot of the books may ever come. */
export function copyBooks(from: HeldBooks, to: HeldBooks): void {
  const copy = (source: number, target: number, length: number): void =>
    to.memory.bytes.set(from.memory.bytes.subarray(source, source + length), target);
  copy(from.layout.state[0], ...to.layout.state);
  for (const [i, { count, levels }] of from.layout.ladders.entries())
    copy(levels, to.layout.ladders[i].levels, LEVEL_BYTES * from.memory.halves[count / 4]);
}
