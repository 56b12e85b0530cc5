import { RowQueue } from "../market/buffers.ts";
import { nameOf } from "../market/formula/names.ts";
import type { PipelineConfig } from "../market/pipeline/config.ts";
import {
  calibrateDrift,
  DriftMonitor,
  type DriftOptions,
  type DriftReference,
  rowsToCalibrate,
} from "./drift/index.ts";
import { horizonOf, Outcomes, type PricedTick } from "./outcomes.ts";
import { type Checks, DRIFT_KINDS, type DriftKind } from "./release/release.ts";

const DEFAULTS: DriftOptions = { window: 250, falseAlarmRate: 0.05 };
/** Some windows alarm by chance, so only a run of them asks for retraining. */
const ALARMS_IN_A_ROW = 5;

export interface DriftStatus {
  readonly state: "calibrating" | "steady" | "drifted";
  /** Of the last window's worst column. Above 1, it has drifted. */
  readonly score: number;
  readonly columns: readonly string[];
}

export interface ScoredTick extends PricedTick {
  readonly score: number;
  readonly row: Float64Array;
}

export interface DriftWatchOptions extends Partial<DriftOptions> {
  /** Without one, the first rows are taken to be normal. */
  readonly references?: Checks["drift"];
  /** Keep every row, for `calibrate`. */
  readonly collectAll?: boolean;
  /** Watch only one row in so many. */
  readonly every?: number;
  onChange?(kind: DriftKind, status: DriftStatus): void;
}

class Watcher {
  status: DriftStatus;
  alarms = 0;
  readonly #columns: readonly string[];
  readonly #options: DriftOptions;
  readonly #needed: number;
  #first: RowQueue;
  #monitor: DriftMonitor | undefined;

  constructor(columns: readonly string[], options: DriftOptions, collectAll: boolean, reference?: DriftReference) {
    this.#columns = columns;
    this.#options = options;
    this.#needed = collectAll ? Infinity : rowsToCalibrate(options);
    this.#first = new RowQueue(columns.length);
    this.#monitor = reference && new DriftMonitor(reference);
    this.status = { state: reference ? "steady" : "calibrating", score: 0, columns: [] };
  }

  calibrate(): DriftReference {
    const { values, end } = this.#first;
    this.#first = new RowQueue(this.#columns.length);
    return calibrateDrift(this.#columns, Float32Array.from(values.subarray(0, end)), this.#options);
  }

  /** Says whether the state has changed. */
  add(row: ArrayLike<number>): boolean {
    const { state } = this.status;
    if (this.#monitor) {
      const report = this.#monitor.add(row);
      if (!report) return false;
      this.alarms = report.drifted ? this.alarms + 1 : 0;
      this.status = {
        state: report.drifted ? "drifted" : "steady",
        score: Math.min(1e6, Math.max(...report.columns.map(({ score }) => score))),
        columns: report.columns.filter(({ score }) => score > 1).map(({ name }) => name),
      };
    } else {
      const at = this.#first.append();
      this.#first.values.set(row, at);
      if (this.#first.length < this.#needed) return false;
      this.#monitor = new DriftMonitor(this.calibrate());
      this.status = { ...this.status, state: "steady" };
    }
    return this.status.state !== state;
  }
}

/** Watches one model's features, its scores, and how those turn out once the pipeline's horizon has passed. */
export class DriftWatch {
  readonly #watchers: Readonly<Record<DriftKind, Watcher>>;
  /** For each symbol. */
  readonly #outcomes: Outcomes[] = [];
  readonly #horizon: number;
  readonly #score = new Float64Array(1);
  readonly #outcome = new Float64Array(2);
  readonly #every: number;
  #untilWatched = 0;
  readonly #onChange: DriftWatchOptions["onChange"];

  constructor(config: PipelineConfig, options: DriftWatchOptions = {}) {
    const { window = DEFAULTS.window, falseAlarmRate = DEFAULTS.falseAlarmRate, references = {} } = options;
    const watcher = (kind: DriftKind, columns: readonly string[]): Watcher =>
      new Watcher(columns, { window, falseAlarmRate }, options.collectAll ?? false, references[kind]);
    this.#watchers = {
      features: watcher("features", config.features.map(nameOf)),
      predictions: watcher("predictions", ["score"]),
      outcomes: watcher("outcomes", ["error", "edge"]),
    };
    this.#onChange = options.onChange;
    this.#horizon = horizonOf(config);
    this.#every = options.every ?? 1;
  }

  /** The rows of all symbols are watched as one series. */
  add(tick: ScoredTick, symbol = 0): void {
    const isWatched = this.#untilWatched === 0;
    this.#untilWatched = (this.#untilWatched || this.#every) - 1;
    const scored = isWatched && Number.isFinite(tick.score) ? this.#score : undefined;
    this.#score[0] = tick.score;
    this.#outcomes[symbol] ??= new Outcomes(1, this.#horizon, this.#addOutcome);
    this.#outcomes[symbol].add(tick, scored);
    if (isWatched && tick.status === "ready") this.#add("features", tick.row);
    if (scored) this.#add("predictions", scored);
  }

  get status(): Record<DriftKind, DriftStatus> {
    return this.#each(({ status }) => status);
  }

  get wantsRetraining(): boolean {
    return DRIFT_KINDS.some((kind) => this.#watchers[kind].alarms >= ALARMS_IN_A_ROW);
  }

  calibrate(): Record<DriftKind, DriftReference> {
    return this.#each((watcher) => watcher.calibrate());
  }

  readonly #addOutcome = (values: Float64Array): void => {
    const score = values[0];
    const label = values[1];
    this.#outcome[0] = label - score;
    this.#outcome[1] = Math.sign(score) * label;
    this.#add("outcomes", this.#outcome);
  };

  #each<T>(read: (watcher: Watcher) => T): Record<DriftKind, T> {
    return Object.fromEntries(DRIFT_KINDS.map((kind) => [kind, read(this.#watchers[kind])])) as Record<DriftKind, T>;
  }

  #add(kind: DriftKind, row: ArrayLike<number>): void {
    if (this.#watchers[kind].add(row)) this.#onChange?.(kind, this.#watchers[kind].status);
  }
}
