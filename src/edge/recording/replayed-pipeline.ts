import { PretickError } from "../../base/errors.ts";
import { EVENT_BYTES } from "../../market/events.ts";
import type { PipelineConfig } from "../../market/pipeline/config.ts";
import { type LoadedFeatures, Pipeline } from "../../market/pipeline/pipeline.ts";
import type { Scorer } from "../../market/pipeline/scorer.ts";
import { writeState } from "../../market/pipeline/snapshot.ts";
import { MODEL_EVENTS } from "../../runtime/pipeline-manifest.ts";

/** The library's pipeline, stepped row by row, with a model that can be changed. It shares nothing with a node's threads. */
export class ReplayedPipeline extends Pipeline {
  #scorer: Scorer | undefined = undefined;
  #hasFailed = false;

  constructor(features: LoadedFeatures, config: PipelineConfig, identity: string | undefined, state: Uint8Array) {
    super(features, undefined, config);
    if (identity !== this.manifest.identity)
      throw new PretickError("its features' state has another layout: verify with the Pretick that recorded it");
    writeState(this.memory, this.manifest, state);
    this.dropEvents();
  }

  useModel(scorer: Scorer | undefined): void {
    this.settle();
    this.bind(scorer);
    this.#scorer = scorer;
    this.#hasFailed = false;
  }

  /** Call it when it has taken all that it had. */
  give(bytes: Uint8Array): void {
    const { events } = this.market;
    events.bytes.set(bytes);
    events.count = bytes.length / EVENT_BYTES;
  }

  /** Takes events until they make a row, which it returns true for, or run out. */
  step(): boolean {
    return this.nextRow(false);
  }

  /** As a node does, it is `warming` without a model, and has no score after a failed check. */
  answerRow(): void {
    this.answer();
    const took = this.memory.halves[this.manifest.cells.modelEvents / 4] & MODEL_EVENTS.took;
    if (!this.#scorer && this.status === "ready") this.status = "warming";
    if (!this.#hasFailed || !took) return;
    this.#hasFailed = false;
    this.status = "non-finite";
    this.score = Number.NaN;
    this.side = 0;
  }

  protected override modelFailed(): void {
    this.#hasFailed = true;
  }
}
