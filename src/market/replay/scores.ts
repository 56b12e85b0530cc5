// The study for scores that were computed elsewhere. It has the best prices, and no book.
import { z } from "zod";
import { PretickError } from "../../base/errors.ts";
import { validate } from "../../base/json-file.ts";
import { STATUSES } from "../../runtime/pipeline-manifest.ts";
import { PIPELINE, type PipelineFile } from "../pipeline/config.ts";
import type { Levels } from "../pipeline/executable.ts";
import { sideOf } from "../pipeline/side.ts";
import {
  DEFAULT_LATENCIES,
  Desk,
  type DeskResult,
  fixedTimes,
  latencyOf,
  STUDY_OPTIONS,
  type StudyOptions,
} from "./desks.ts";

/** A `PipelineTable` is one. */
export interface ScoreTable {
  /** In nanoseconds since 1970. */
  readonly time: BigInt64Array;
  readonly bid: ArrayLike<number>;
  readonly ask: ArrayLike<number>;
  /** One that is not finite gives no signal. */
  readonly score: ArrayLike<number>;
  /** Places in `STATUSES`. */
  readonly status?: ArrayLike<number>;
}

/** `thresholds` is [0] by default, and `serviceNs` is 0. */
export interface ScoreStudyOptions extends StudyOptions, Pick<PipelineFile, "execution" | "staleAfter"> {}

export interface ScoreStudy {
  readonly ticks: number;
  readonly serviceNs: number;
  /** The least time between two rows. */
  readonly resolutionNs: number;
  readonly horizonNs: number;
  readonly feeBp: number;
  /** For each threshold, a result at each latency. */
  readonly sweep: readonly DeskResult[];
}

const { execution, staleAfter } = PIPELINE.shape;
const OPTIONS = z.strictObject({ ...STUDY_OPTIONS.shape, execution, staleAfter });
const UNPRICED = (["gap", "crossed", "stale"] as const).map((status) => STATUSES.indexOf(status));

function checkColumns({ time, bid, ask, score, status }: ScoreTable): void {
  if (!(time instanceof BigInt64Array)) throw new PretickError("time must be a BigInt64Array of nanoseconds");
  if (time.length === 0) throw new PretickError("the table has no rows");
  for (const [name, column] of Object.entries({ bid, ask, score, ...(status && { status }) })) {
    if (column === undefined) throw new PretickError(`the table has no column ${name}`);
    if (column.length !== time.length)
      throw new PretickError(`${name} has ${column.length} rows, and time has ${time.length}`);
  }
}

/** The least step above 0, or Infinity. Refuses times that fall. */
function leastStep(times: BigInt64Array): number {
  let least = Infinity;
  for (let row = 1; row < times.length; row++) {
    const step = Number(times[row] - times[row - 1]);
    if (step < 0) throw new PretickError(`time goes back by ${-step / 1e9} s at row ${row}: sort the table by time`);
    if (step > 0 && step < least) least = step;
  }
  return least;
}

/** Trades a table's scores at each threshold and latency, in one pass. Orders fill whole, at the best price. */
export function studyScores(table: ScoreTable, options: ScoreStudyOptions = {}): ScoreStudy {
  const checked = validate(OPTIONS, options, "the study's options");
  const { latencies = DEFAULT_LATENCIES, thresholds = [0], serviceNs = 0, execution, onTrade } = checked;
  checkColumns(table);
  const { time: times, bid, ask, score: scores, status } = table;
  const resolutionNs = leastStep(times);
  // As in a pipeline, rows that all lie further apart than this, such as bars, have no silences.
  const patience = resolutionNs > checked.staleAfter ? Infinity : checked.staleAfter;

  const rules = thresholds.map((threshold) => ({ threshold, signals: 0, baselineThreshold: Infinity }));
  const setting = { times: fixedTimes(serviceNs), execution, contract: {}, origin: times[0] };
  const desks = rules.flatMap((rule) => latencies.map((label) => new Desk(latencyOf(label), rule, setting, onTrade)));
  const book: Levels = {
    bidPrices: new Float64Array(1),
    bidSizes: Float64Array.of(Infinity),
    askPrices: new Float64Array(1),
    askSizes: Float64Array.of(Infinity),
  };
  let pricedAt = Number.NaN;
  let anyPriced = false;
  for (let row = 0; row < times.length; row++) {
    const time = Number(times[row] - times[0]);
    const priced =
      bid[row] > 0 && bid[row] <= ask[row] && ask[row] < Infinity && !UNPRICED.includes(status?.[row] ?? 0);
    const stood = priced && time - pricedAt <= patience ? book : undefined;
    for (const desk of desks) desk.advance(time, stood);
    pricedAt = priced ? time : Number.NaN;
    if (!priced) continue;
    anyPriced = true;
    book.bidPrices[0] = bid[row];
    book.askPrices[0] = ask[row];
    const score = Number.isFinite(scores[row]) ? scores[row] : Number.NaN;
    for (const rule of rules) rule.signals += Math.abs(sideOf(score, rule.threshold));
    for (const desk of desks) desk.decide(time, score, book, false);
  }
  if (!anyPriced) throw new PretickError("no row has prices to trade on: bid must be above 0, and no higher than ask");
  return {
    ticks: times.length,
    serviceNs,
    resolutionNs,
    horizonNs: execution.horizon,
    feeBp: execution.feeBp,
    sweep: desks.map((desk) => desk.result(resolutionNs)),
  };
}
