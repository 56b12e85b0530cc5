import { recordingsFeed } from "../../market/feeds/open.ts";
import type { ScoreConfig } from "../../market/pipeline/config.ts";
import { loadFeatures, type PipelineSource } from "../../market/pipeline/load.ts";
import { Pipeline } from "../../market/pipeline/pipeline.ts";
import { scorerOf } from "../../market/pipeline/scorer.ts";
import type { DriftOptions } from "../drift/index.ts";
import { DriftWatch } from "../drift-watch.ts";
import { loadNative } from "./native-model.ts";
import type { Checks } from "./release.ts";

/** More than any window that a node can keep. */
const KEPT_ROWS = 40_000;

export interface Reference {
  /** Recordings like those that the model was trained on, oldest first; as `NAME=FILE` if there are several instruments. */
  readonly data: readonly string[];
  readonly drift?: Partial<DriftOptions>;
}

/** Plays recordings through a model, for real test vectors and for what "no drift" looks like. */
export async function referenceFrom(
  source: PipelineSource,
  bundle: Uint8Array,
  score: ScoreConfig,
  { data, drift }: Reference,
): Promise<Pick<Checks, "rows" | "drift">> {
  const { config } = source;
  const scorer = scorerOf(loadNative(bundle).model, score, config.features.length);
  const pipeline = new Pipeline(await loadFeatures(source), scorer, config);
  const watch = new DriftWatch(config, { ...drift, collectAll: true });
  const rows: number[][] = [];
  await pipeline.run(recordingsFeed(config, data), ({ time, status, mid, priced, afterBreak, score, features }) => {
    watch.add({ time, status, mid, priced, afterBreak, score, row: features.row });
    if (status === "ready" && rows.length < KEPT_ROWS) rows.push([...features.row]);
  });
  return { rows, drift: watch.calibrate() };
}
