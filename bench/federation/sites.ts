// Cuts recordings into the periods that a node trains on, validates on and is tested on.
import { basename } from "node:path";
import { horizonOf, Outcomes, type PricedTick } from "../../src/edge/outcomes.ts";
import type { Rows } from "../../src/train/index.ts";
import { plan, play } from "../recordings.ts";

export const FEATURES = plan.config.features;
export const HORIZON = horizonOf(plan.config);
export const PERIODS = ["training", "validation", "test"] as const;
export type Period = (typeof PERIODS)[number];

/** Where validation and the test begin, as shares of the time that all the recordings cover. */
const CUTS = [0.5, 0.75];

export interface Site extends Readonly<Record<Period, Rows & { readonly seconds: number }>> {
  readonly name: string;
  /** Every tick of the validation period, and a row for each, as a model in the shadow gets them. */
  readonly shadow: { readonly ticks: readonly PricedTick[]; readonly rows: Rows };
}

interface Row {
  /** In seconds since 1970. */
  readonly at: number;
  readonly features: readonly number[];
  readonly label: number;
}

const rowsOf = (rows: readonly Row[]): Rows => ({
  features: Float32Array.from(rows.flatMap(({ features }) => features)),
  targets: Float32Array.from(rows, ({ label }) => label),
});

async function record(market: string, recording: string) {
  const labelled: Row[] = [];
  const ticks: (Row & PricedTick)[] = [];
  const outcomes = new Outcomes(1 + FEATURES.length, HORIZON, ([at, ...values]) =>
    labelled.push({ at, features: values.slice(0, -1), label: values[FEATURES.length] }),
  );
  await play(market, recording, ({ timestamp, time, status, mid, priced, afterBreak, features: { row } }) => {
    const at = Number(timestamp) / 1e9;
    // The trainer answers only for rows with a finite label.
    const label = status === "ready" ? 0 : Number.NaN;
    const tick = { time, status, mid, priced, afterBreak, at, features: Array.from(row), label };
    outcomes.add(tick, [at, ...row]);
    ticks.push(tick);
  });
  return { name: basename(recording), labelled, ticks };
}

/**
 * Recordings that were made side by side are cut at the same moments. Their prices move together, so with cuts of its
 * own one node would train on the moves that another is tested on.
 */
export async function loadSites(market: string, recordings: readonly string[]): Promise<Site[]> {
  const recorded = await Promise.all(recordings.map((recording) => record(market, recording)));
  const start = Math.max(...recorded.map(({ labelled }) => labelled[0].at));
  const end = Math.min(...recorded.map(({ labelled }) => labelled[labelled.length - 1].at));
  const [validationStart, testStart] = CUTS.map((share) => start + share * (end - start));
  return recorded.map(({ name, labelled, ticks }) => {
    const purged = (from: number, to: number): Site[Period] => {
      const rows = labelled.filter(({ at }) => at >= from && at + HORIZON / 1e9 < to);
      return { ...rowsOf(rows), seconds: rows[rows.length - 1].at - rows[0].at };
    };
    const recent = ticks.filter(({ at }) => at >= validationStart && at < testStart);
    return {
      name,
      training: purged(-Infinity, validationStart),
      validation: purged(validationStart, testStart),
      test: purged(testStart, Infinity),
      shadow: { ticks: recent, rows: rowsOf(recent) },
    };
  });
}

export const latest = ({ features, targets }: Rows, count: number): Rows => ({
  features: features.subarray(-count * FEATURES.length),
  targets: targets.subarray(-count),
});

export function pooled(sites: readonly Site[]): Rows {
  const joined = (part: keyof Rows): Float32Array =>
    Float32Array.from(([] as number[]).concat(...sites.map(({ training }) => Array.from(training[part]))));
  return { features: joined("features"), targets: joined("targets") };
}
