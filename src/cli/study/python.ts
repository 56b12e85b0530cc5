// Runs a study for python/pretick/_study.py, and prints it as JSON.
import { readFileSync } from "node:fs";
import { parseDuration } from "../../base/duration.ts";
import { PretickError } from "../../base/errors.ts";
import { eventsFeed } from "../../market/feeds/decoded.ts";
import type { Feed, Market } from "../../market/market.ts";
import { loadPipeline } from "../../market/pipeline/load.ts";
import { type ScoreStudy, type ScoreStudyOptions, studyScores } from "../../market/replay/scores.ts";
import { type Study, studyLatency } from "../../market/replay/study.ts";
import { withTradesFile } from "../../market/replay/trades-file.ts";
import { answerRequest } from "../python/request.ts";

/** Each string but `service` is a path. */
interface StudyRequest {
  readonly options: ScoreStudyOptions & { readonly service?: string };
  readonly trades: string;
  readonly data: PipelineData | ScoreData;
}

interface PipelineData {
  readonly bundle: string;
  readonly events: string;
  readonly start?: string;
  /** What the first instrument's decoder knew, and events do not say. */
  readonly market: Partial<Pick<Market, "resolution" | "contractValue">>;
}

/** A file of 8-byte values for each column. */
type ScoreData = Readonly<Record<"time" | "bid" | "ask" | "score" | "status", string>>;

async function ofPipeline(data: PipelineData, options: ScoreStudyOptions): Promise<Study> {
  const feed: Feed = (market, onTick) => eventsFeed(data.events)(Object.assign(market, data.market), onTick);
  const start = data.start === undefined ? undefined : readFileSync(data.start);
  return studyLatency(await loadPipeline(data.bundle), feed, { ...options, start });
}

function ofScores(data: ScoreData, options: ScoreStudyOptions): ScoreStudy {
  const read = (path: string): ArrayBuffer => new Uint8Array(readFileSync(path)).buffer;
  const [bid, ask, score, status] = [data.bid, data.ask, data.score, data.status].map(
    (path) => new Float64Array(read(path)),
  );
  return studyScores({ time: new BigInt64Array(read(data.time)), bid, ask, score, status }, options);
}

await answerRequest(async ({ options: { service, ...given }, trades, data }: StudyRequest) => {
  const serviceNs = service === undefined ? undefined : parseDuration(String(service));
  if (service !== undefined && serviceNs === undefined)
    throw new PretickError(`service is ${service}, which is not a time such as 2us`);
  const study = await withTradesFile<Study | ScoreStudy>(trades, (onTrade) => {
    const options = { ...given, serviceNs, onTrade };
    return "bundle" in data ? ofPipeline(data, options) : ofScores(data, options);
  });
  console.log(JSON.stringify(study));
});
