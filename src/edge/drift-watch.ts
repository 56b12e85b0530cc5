import { validate } from "../base/json-file.ts";
import { total, unique } from "../base/lists.ts";
import { RowQueue } from "../market/buffers.ts";
import type { PipelineConfig } from "../market/pipeline/config.ts";
import {
  type ColumnDrift,
  calibrateDrift,
  DriftMonitor,
  type DriftReference,
  type DriftReport,
  rowsToCalibrate,
} from "./drift/index.ts";
import { MONITOR_OPTIONS } from "./drift/monitor.ts";
import { WINDOW } from "./drift/reference.ts";
import { byDriftKind, DEFAULT_WINDOW, DriftRows, driftColumns, type ScoredTick } from "./drift-rows.ts";
import { type Checks, DRIFT_KINDS, type DriftKind } from "./release/release.ts";

const DEFAULT_FALSE_ALARM_MILLIS = 7 * 86_400_000;
/** A burst may be over before a model is trained, so only an alarm that lasts asks for retraining. */
const WINDOWS_TO_RETRAIN = 5;
/** Drift is watched on as many rows as this many symbols make, however many there are. */
const FULLY_WATCHED_SYMBOLS = 16;
const LEAST_THINNED_WINDOW = 25;
const MOST_FINDINGS = 20;

const NODE_OPTIONS = MONITOR_OPTIONS.extend({ window: WINDOW.optional() });

export interface NodeDriftOptions {
  /** Rows in a window, unless a release's reference has its own. By default, 250. */
  readonly window?: number;
  /** The least mean time between false alarms, on the feeds' clocks. By default, seven days. */
  readonly falseAlarmMillis?: number;
}

export interface DriftFinding extends ColumnDrift {
  readonly symbol?: string;
}

export interface DriftStatus {
  readonly state: "calibrating" | "steady" | "drifted";
  /** Of the worst column. Above 1, it has drifted. */
  readonly score: number;
  /** The names of those that have drifted. */
  readonly columns: readonly string[];
  /** How they have drifted, the worst first, and at most 20. */
  readonly findings?: readonly DriftFinding[];
}

export interface DriftWatchOptions extends NodeDriftOptions {
  /** Without one, the first rows are taken to be normal. */
  readonly references?: Checks["drift"];
  /** A column has begun to drift, or to drift in another way; or else it is steady again. */
  onChange?(event: "drift" | "steady", kind: DriftKind, finding: DriftFinding): void;
}

/** Each pipeline's share of a node's false alarms. */
export function driftOfEach(pipelines: number, options: NodeDriftOptions = {}): NodeDriftOptions {
  const { window, falseAlarmMillis = DEFAULT_FALSE_ALARM_MILLIS } = validate(NODE_OPTIONS, options, "drift options");
  return { window, falseAlarmMillis: pipelines * falseAlarmMillis };
}

interface WatcherOptions {
  readonly columns: readonly string[];
  readonly window: number;
  readonly falseAlarmMillis: number;
  readonly reference?: DriftReference;
  onChange(event: "drift" | "steady", column: ColumnDrift): void;
}

/** One series of one symbol. */
class Watcher {
  columns: readonly ColumnDrift[] = [];
  driftedWindows = 0;
  readonly #options: WatcherOptions;
  readonly #needed: number;
  /** The first rows, until they make a monitor. */
  #taker: RowQueue | DriftMonitor;

  constructor(options: WatcherOptions) {
    const { columns, window, falseAlarmMillis, reference } = options;
    this.#options = options;
    this.#needed = rowsToCalibrate({ window });
    this.#taker = reference ? new DriftMonitor(reference, { falseAlarmMillis }) : new RowQueue(columns.length);
  }

  get isCalibrated(): boolean {
    return this.#taker instanceof DriftMonitor;
  }

  add(row: Float64Array, millis: number): void {
    const taker = this.#taker;
    if (taker instanceof DriftMonitor) {
      const report = taker.add(row, millis);
      if (report) this.#take(report);
      return;
    }
    const at = taker.append();
    taker.values.set(row, at);
    if (taker.length < this.#needed) return;
    const { columns, window, falseAlarmMillis } = this.#options;
    const reference = calibrateDrift(columns, new Float32Array(taker.values.subarray(0, taker.end)), { window });
    this.#taker = new DriftMonitor(reference, { falseAlarmMillis });
  }

  #take({ drifted, columns }: DriftReport): void {
    const earlier = this.columns;
    this.columns = columns;
    this.driftedWindows = drifted ? this.driftedWindows + 1 : 0;
    for (const [i, now] of columns.entries()) {
      const was = earlier[i]?.score > 1 ? earlier[i] : undefined;
      if (now.score <= 1) {
        if (was) this.#options.onChange("steady", { ...was, score: now.score });
      } else if (now.aspect !== was?.aspect || now.direction !== was.direction) this.#options.onChange("drift", now);
    }
  }
}

interface WatchedSymbol {
  readonly symbol: string | undefined;
  readonly rows: DriftRows;
  readonly watchers: Readonly<Record<DriftKind, Watcher>>;
}

/** Watches one model's features, scores and outcomes. Each symbol is compared with its own past. */
export class DriftWatch {
  readonly #config: PipelineConfig;
  readonly #options: DriftWatchOptions;
  /** By the symbol's number, from its first tick on. */
  readonly #watched: (WatchedSymbol | undefined)[] = [];

  constructor(config: PipelineConfig, options: DriftWatchOptions = {}) {
    this.#config = config;
    this.#options = options;
  }

  add(tick: ScoredTick, symbol = 0): void {
    this.#watched[symbol] ??= this.#watch(this.#config.symbols?.[symbol]);
    this.#watched[symbol].rows.add(tick);
  }

  get status(): Record<DriftKind, DriftStatus> {
    return byDriftKind((kind) => this.#statusOf(kind));
  }

  get wantsRetraining(): boolean {
    return this.#watched.some(
      (watched) => watched && DRIFT_KINDS.some((kind) => watched.watchers[kind].driftedWindows >= WINDOWS_TO_RETRAIN),
    );
  }

  #statusOf(kind: DriftKind): DriftStatus {
    const findings: DriftFinding[] = [];
    let isCalibrated = (this.#config.symbols ?? [undefined]).some((symbol) => this.#referenceFor(kind, symbol));
    let score = 0;
    for (const { symbol, watchers } of this.#watched.filter((watched) => watched !== undefined)) {
      isCalibrated ||= watchers[kind].isCalibrated;
      for (const column of watchers[kind].columns) {
        score = Math.max(score, column.score);
        if (column.score > 1) findings.push({ ...column, symbol });
      }
    }
    findings.sort((a, b) => b.score - a.score);
    return {
      state: score > 1 ? "drifted" : isCalibrated ? "steady" : "calibrating",
      score,
      columns: unique(findings.map(({ name }) => name)),
      findings: findings.slice(0, MOST_FINDINGS),
    };
  }

  /** A reference says nothing of other symbols than its own. One that names none fits only where there is no choice. */
  #referenceFor(kind: DriftKind, symbol: string | undefined): DriftReference | undefined {
    const reference = this.#options.references?.[kind];
    const { symbols } = this.#config;
    const fits = !symbols || (reference?.symbol === undefined ? symbols.length === 1 : reference.symbol === symbol);
    return fits ? reference : undefined;
  }

  #watch(symbol: string | undefined): WatchedSymbol {
    const { window = DEFAULT_WINDOW, falseAlarmMillis = DEFAULT_FALSE_ALARM_MILLIS, onChange } = this.#options;
    const symbols = this.#config.symbols?.length ?? 1;
    const references = byDriftKind((kind) => this.#referenceFor(kind, symbol));
    // A reference was made from every row, and thinned rows would differ from it.
    const every = Object.values(references).some(Boolean) ? 1 : Math.ceil(symbols / FULLY_WATCHED_SYMBOLS);
    const columns = driftColumns(this.#config);
    const allColumns = symbols * total(DRIFT_KINDS.map((kind) => columns[kind].length));
    const watchers = byDriftKind(
      (kind) =>
        new Watcher({
          columns: columns[kind],
          window: Math.max(Math.min(window, LEAST_THINNED_WINDOW), Math.ceil(window / every)),
          falseAlarmMillis: (falseAlarmMillis * allColumns) / columns[kind].length,
          reference: references[kind],
          onChange: (event, column) => onChange?.(event, kind, { ...column, symbol }),
        }),
    );
    const rows = new DriftRows(this.#config, (kind, row, millis) => watchers[kind].add(row, millis), every);
    return { symbol, rows, watchers };
  }
}
