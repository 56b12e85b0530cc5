import { RowQueue } from "../../market/buffers.ts";
import { recordingsFeed } from "../../market/feeds/open.ts";
import type { ScoreConfig } from "../../market/pipeline/config.ts";
import { chosenSymbol } from "../../market/pipeline/config.ts";
import { loadFeatures, type PipelineSource } from "../../market/pipeline/load.ts";
import { Pipeline } from "../../market/pipeline/pipeline.ts";
import { scorerOf } from "../../market/pipeline/scorer.ts";
import { calibrateDrift } from "../drift/index.ts";
import { byDriftKind, DEFAULT_WINDOW, DriftRows, driftColumns } from "../drift-rows.ts";
import { loadNative } from "./native-model.ts";
import type { Checks } from "./release.ts";

/** More than any window that a node can keep. */
const KEPT_ROWS = 40_000;

export interface Reference {
  /** Recordings like those that the model was trained on, oldest first; as `NAME=FILE` if there are several instruments. */
  readonly data: readonly string[];
  readonly drift?: { readonly window?: number };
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
  const columns = driftColumns(config);
  const series = byDriftKind((kind) => new RowQueue(columns[kind].length));
  const watch = new DriftRows(config, (kind, row) => {
    const at = series[kind].append();
    series[kind].values.set(row, at);
  });
  const rows: number[][] = [];
  await pipeline.run(recordingsFeed(config, data), ({ time, status, mid, priced, afterBreak, score, features }) => {
    watch.add({ time, status, mid, priced, afterBreak, score, row: features.row });
    if (status === "ready" && rows.length < KEPT_ROWS) rows.push([...features.row]);
  });
  const options = { window: drift?.window ?? DEFAULT_WINDOW };
  const symbol = config.symbols && chosenSymbol(config);
  const references = byDriftKind((kind) => {
    const { values, end } = series[kind];
    return { ...calibrateDrift(columns[kind], new Float32Array(values.subarray(0, end)), options), symbol };
  });
  return { rows, drift: references };
}
