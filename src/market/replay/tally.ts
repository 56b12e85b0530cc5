import { getOrAdd, range, total } from "../../base/lists.ts";
import { seededUniform } from "../../base/random.ts";

/** Sums over trades. Those with a unit are weighted by the value traded. */
export interface Sums {
  trades: number;
  hits: number;
  falseSignals: number;
  wanted: number;
  traded: number;
  gain: number;
  slippage: number;
}

/** 95%, or null with too few blocks to tell. */
export type ConfidenceInterval = readonly [number, number] | null;

export interface Estimate {
  readonly value: number | null;
  readonly interval: ConfidenceInterval;
}

const RESAMPLES = 1000;
const LEAST_BLOCKS = 10;
const noSums = (): Sums => ({ trades: 0, hits: 0, falseSignals: 0, wanted: 0, traded: 0, gain: 0, slippage: 0 });

function sumAt(values: Float64Array, places: Int32Array): number {
  let sum = 0;
  for (let i = 0; i < places.length; i++) sum += values[places[i]];
  return sum;
}

/** Trades near in time share their fate, so they are summed, and resampled, in blocks of time. */
export class Tally {
  readonly blocks = new Map<number, Sums>();

  block(index: number): Sums {
    return getOrAdd(this.blocks, index, noSums);
  }

  sum(key: keyof Sums): number {
    return total([...this.blocks.values()].map((sums) => sums[key]));
  }

  /** One sum over another, less the same in `rival`, whose blocks are drawn together with these. */
  ratio(top: keyof Sums, bottom: keyof Sums, scale = 1, rival?: Tally): Estimate {
    const tallies = rival ? [this, rival] : [this];
    const indices = [...new Set(tallies.flatMap(({ blocks }) => [...blocks.keys()]))];
    const columns = tallies.map(({ blocks }) =>
      [top, bottom].map((key) => Float64Array.from(indices, (i) => blocks.get(i)?.[key] ?? 0)),
    );
    const drawn = Int32Array.from(range(indices.length));
    const statistic = (): number => {
      const [ours, theirs = 0] = columns.map(([above, below]) => sumAt(above, drawn) / sumAt(below, drawn));
      return scale * (ours - theirs);
    };
    const value = statistic();
    if (Number.isNaN(value)) return { value: null, interval: null };
    if (tallies.some(({ blocks }) => blocks.size < LEAST_BLOCKS)) return { value, interval: null };

    const uniform = seededUniform(1);
    const resample = (): number => {
      for (let i = 0; i < drawn.length; i++) drawn[i] = Math.floor(uniform() * drawn.length);
      return statistic();
    };
    const values = Float64Array.from(range(RESAMPLES), resample).filter(Number.isFinite).sort();
    const tail = Math.floor(0.025 * values.length);
    return { value, interval: [values[tail], values[values.length - 1 - tail]] };
  }
}
