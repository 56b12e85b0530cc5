import { EventEmitter } from "node:events";
import { join } from "node:path";
import { PretickError } from "../base/errors.ts";
import { sibling } from "../base/sibling.ts";
import type { PipelineSource } from "../market/pipeline/load.ts";
import type { Logger } from "../service/log.ts";
import { COMPILING, Subprocess } from "../service/subprocess.ts";
import { type DriftFinding, type DriftStatus, DriftWatch, type NodeDriftOptions } from "./drift-watch.ts";
import { feedFaults } from "./feed-watch.ts";
import type { HotOptions, Moment } from "./hot/protocol.ts";
import type { Tick } from "./hot/tick.ts";
import type { LoadedRelease } from "./loaded-release.ts";
import { PipelineThreads } from "./pipeline-threads.ts";
import type { AuditRecord } from "./record.ts";
import type { NodeRecorder } from "./recording/recorder.ts";
import type { FeatureSet } from "./release/feature-set.ts";
import { requireReloadable } from "./release/keys.ts";
import { isCurrent } from "./release/origin.ts";
import type { ReleasePacker } from "./release/packer.ts";
import { type DriftKind, hashOf, isSigned, shortId } from "./release/release.ts";
import { StateKeeper } from "./state-keeper.ts";
import { Store } from "./store.ts";
import { type NodeMetrics, Telemetry } from "./telemetry.ts";
import type { UpdateProgress } from "./update/desired.ts";
import { FeatureSets } from "./update/feature-sets.ts";
import { Updater } from "./update/updater.ts";

const STEP_MILLIS = 20;

export interface SupervisorStatus {
  readonly pipeline: string;
  readonly release?: string;
  readonly ticks: number;
  readonly signals: number;
  /** From a decoded message to its signal, lately. */
  readonly p50Micros: number;
  readonly p99Micros: number;
  readonly drift: Readonly<Record<DriftKind, DriftStatus>>;
  readonly wantsRetraining: boolean;
  readonly progress?: UpdateProgress;
  /** A reloaded release that waits for its moment or warms up, and how many symbols it has not reached. */
  readonly next?: { readonly release: string; readonly symbolsLeft: number };
  /** Which of its feeds are stale, silent or have failed. */
  readonly feedFaults?: readonly string[];
  /** All its feeds have come to their end, so it answers nothing. */
  readonly feedsEnded?: boolean;
}

export interface SupervisorOptions extends Omit<HotOptions, "cpu" | "recording"> {
  /** One for each thread: its CPU, or undefined if it may run anywhere. */
  readonly threadCpus: readonly (number | undefined)[];
  readonly dir: string;
  readonly drift?: NodeDriftOptions;
}

export interface Services {
  readonly log: Logger;
  readonly record: AuditRecord;
  readonly metrics: NodeMetrics;
  readonly recorder?: NodeRecorder;
}

/** One pipeline on a node: its threads, its releases, and what is watched of them. */
export class Supervisor extends EventEmitter<{ progress: [] }> {
  readonly source: PipelineSource;
  readonly runner: PipelineThreads<LoadedRelease>;
  readonly featureSets: FeatureSets;
  readonly store: Store;
  readonly updater: Updater;
  readonly #services: Services;
  readonly #options: SupervisorOptions;
  readonly #telemetry: Telemetry;
  readonly #keeper: StateKeeper<LoadedRelease>;
  readonly #packers = new Set<Subprocess<ReleasePacker>>();
  /** Set once only signed releases may answer. Resolves when the thread has no other model. */
  #signedOnly: Promise<void> | undefined;
  #watched: { readonly version?: LoadedRelease; readonly features?: FeatureSet; readonly drift: DriftWatch };
  /** The failed checks that are recorded since the last swap. One may fail on every tick. */
  readonly #failedChecks = new Set<string>();
  #lastServed: string | undefined;
  #timer: NodeJS.Timeout | undefined;
  #closed = false;

  constructor(source: PipelineSource, options: SupervisorOptions, services: Services) {
    super();
    const { feed, synthetic, speed, handler, coalesce, lanes, threadCpus } = options;
    const { log, record, metrics } = services;
    const pipeline = source.name;
    this.source = source;
    this.#options = options;
    this.#services = services;
    this.#telemetry = new Telemetry(metrics, pipeline);
    this.#watched = this.#watch();
    this.store = new Store(join(options.dir, "pipelines", pipeline));
    this.featureSets = new FeatureSets(source, this.store, ({ slowed: reason }) => {
      if (reason) log.warn({ pipeline, reason }, "the features run as WebAssembly, which is slower");
    });
    const recorder = services.recorder?.add(source, threadCpus.length);
    this.runner = new PipelineThreads<LoadedRelease>(
      source,
      { feed, synthetic, speed, handler, coalesce, lanes },
      threadCpus,
      recorder?.channels,
    )
      .on("tick", (tick, version, features) => this.#take(tick, version, features))
      .on("switched", (version, sequence, symbol) => this.#switched(version, sequence, symbol))
      .on("failed", (reason, version, tick) => this.#checkFailed(reason, version, tick))
      .on("warning", (reason) => log.warn({ pipeline, reason }, "the feed has trouble"))
      .on("symbolFailed", (symbol, reason) => record.add(pipeline, "stopped", { symbol: this.#nameOf(symbol), reason }))
      .on("missed", ({ from, until, recovered, lost }) => {
        this.#telemetry.addSignals(recovered + lost);
        metrics.missed.inc({ pipeline }, until - from);
        record.add(pipeline, "unrecorded", { from, until });
      });
    recorder?.watch(this.runner);
    const recentP99Micros = (): number | undefined => {
      const { recent } = this.#telemetry;
      return recent.count >= 100 ? recent.microsAt(0.99) : undefined;
    };
    const { runner, featureSets, store } = this;
    const folder = join(options.dir, "pipelines", pipeline, "saved");
    this.#keeper = new StateKeeper({ source, runner, options, folder, log });
    this.updater = new Updater({ source, runner, featureSets, store, record, recentP99Micros });
  }

  /** From now on, only a fleet's releases answer. */
  requireSigned(): void {
    this.#signedOnly ??= this.updater.requireSigned();
  }

  /** Loads the last good release, or the pipeline's own if that has changed. A fleet's release outranks the pipeline's own. */
  async open(): Promise<void> {
    const { updater, source, store } = this;
    const { deployment } = updater;
    await this.featureSets.open((own) => this.runner.open(own));
    if (store.damage) this.#services.record.add(source.name, "recovered", { reason: store.damage });
    // On a full disk, the node runs on what it has read.
    await store.repair().catch(() => {});
    await updater.resume();
    if (this.#signedOnly || !source.config.model || (deployment.good && isSigned(deployment.good))) return;
    const isOwn = (version?: LoadedRelease): boolean =>
      version?.features === this.featureSets.own && isCurrent(version.origin, source);
    if (isOwn(deployment.good) || isOwn(deployment.scheduled)) return;
    const { scheduled } = store.state;
    try {
      // A scheduled model that has to be built again keeps its moment.
      await this.load(
        source,
        !deployment.scheduled && isCurrent(scheduled?.origin, source) ? scheduled?.moment : undefined,
      );
    } catch (error) {
      if (!deployment.good || !(error instanceof PretickError)) throw error;
      this.#services.log.error({ pipeline: source.name, reason: error.message }, "keeping the last good model");
    }
  }

  async start(): Promise<void> {
    const { updater } = this;
    const step = async (): Promise<void> => {
      const before = updater.reconciler.progress;
      this.#telemetry.age();
      await updater.step().catch((error) => this.#services.log.error({ err: error }, "an update failed"));
      const keys = ["attempt", "phase", "verdict"] as const;
      if (keys.some((key) => before?.[key] !== updater.reconciler.progress?.[key])) this.emit("progress");
      if (!this.#closed) this.#timer = setTimeout(step, STEP_MILLIS);
    };
    await this.#signedOnly;
    await this.#keeper.start();
    return this.runner.start().then(() => void step());
  }

  /** Changes to the features and the model, if any, of a pipeline file, provided that they work. Resolves to its release. */
  async load(source: PipelineSource, moment: Moment = {}): Promise<string | null> {
    if (this.#closed) throw new PretickError("the node has stopped");
    try {
      requireReloadable(this.source.config, source.config);
      if (moment.sequence && source.config.symbols)
        throw new PretickError("each symbol counts its own ticks, so name a time and not a sequence number");
      if (source.config.model) return await this.#build(source, moment);
      if (moment.sequence || moment.time)
        throw new PretickError(
          "the pipeline file has no model, and withdrawing a model cannot be scheduled: reload without a time or sequence number",
        );
      const { formulas, archive } = await this.#pack((packer) =>
        packer.call(COMPILING.seconds, "packFormulas", source),
      );
      await this.updater.withdraw(await this.featureSets.of({ features: source.config.features, formulas }, archive));
      return null;
    } catch (error) {
      this.#services.record.add(source.name, "refused", { reason: (error as Error).message });
      throw error;
    }
  }

  status(): SupervisorStatus {
    const { ticks, signals, recent } = this.#telemetry;
    const { status: drift, wantsRetraining } = this.#watched.drift;
    const pipeline = this.source.name;
    const release = this.runner.serving?.id;
    const { progress } = this.updater.reconciler;
    const [p50Micros, p99Micros] = [recent.microsAt(0.5), recent.microsAt(0.99)];
    this.#telemetry.reportDrift(drift);
    this.#telemetry.report();
    const { scheduled } = this.updater.deployment;
    const symbolsLeft = this.runner.behind.length;
    const next = scheduled && symbolsLeft > 0 ? { release: scheduled.id, symbolsLeft } : undefined;
    const figures = { ticks, signals, p50Micros, p99Micros };
    const feeds = { feedFaults: this.feedFaults, feedsEnded: this.runner.feeds.every(({ hasEnded }) => hasEnded) };
    return { pipeline, release, ...figures, drift, wantsRetraining, progress, next, ...feeds };
  }

  get feedFaults(): string[] {
    return feedFaults(this.runner.feeds, this.source.name, this.source.config.symbols);
  }

  /** Saves the symbols' state, and ends their threads. */
  async stop(): Promise<void> {
    await this.#keeper.close();
    await this.runner.close();
  }

  async close(): Promise<void> {
    this.#closed = true;
    clearTimeout(this.#timer);
    for (const packer of this.#packers) packer.close();
    this.featureSets.close();
    await this.updater.close();
    await this.stop();
  }

  async #build(source: PipelineSource, moment: Moment): Promise<string> {
    const built = await this.#pack((packer) => packer.call(COMPILING.seconds, "packPipeline", source));
    const { release, origin, bundle, checks, archive } = built;
    const id = hashOf(JSON.stringify(release));
    const by = `the file ${source.config.model?.file}`;
    await this.updater.reload({ id, by, release, origin }, { bundle, checks, archive }, moment);
    return id;
  }

  async #pack<Packed>(call: (packer: Subprocess<ReleasePacker>) => Promise<Packed>): Promise<Packed> {
    const packer = new Subprocess<ReleasePacker>(sibling("./release/packer", import.meta.url), COMPILING.niceness);
    this.#packers.add(packer);
    try {
      return await call(packer);
    } finally {
      packer.close();
      this.#packers.delete(packer);
    }
  }

  #watch(version?: LoadedRelease, features?: FeatureSet) {
    const onChange = (event: string, of: DriftKind, { name: column, ...finding }: DriftFinding): void =>
      this.#services.record.add(this.source.name, event, { of, column, ...finding });
    const config = version?.config ?? features?.source.config ?? this.source.config;
    const drift = new DriftWatch(config, { ...this.#options.drift, references: version?.drift, onChange });
    return { version, features, drift };
  }

  #take(tick: Tick, version: LoadedRelease | undefined, features: FeatureSet): void {
    this.#telemetry.add(tick);
    if (version !== this.#watched.version || features !== this.#watched.features) {
      // Symbols change over one by one.
      if (version !== this.runner.serving) return;
      this.#watched = this.#watch(version, features);
    }
    this.#watched.drift.add(tick, tick.symbol);
  }

  #nameOf(symbol: number): string | undefined {
    return this.source.config.symbols?.[symbol];
  }

  #checkFailed(reason: string, { id }: LoadedRelease, { symbol, sequence: from }: Tick): void {
    if (this.#failedChecks.has(id + reason)) return;
    this.#failedChecks.add(id + reason);
    this.#services.record.add(this.source.name, "failed", { symbol: this.#nameOf(symbol), release: id, from, reason });
  }

  #switched(version: LoadedRelease | undefined, from: number, symbol: number): void {
    const { record, metrics } = this.#services;
    const pipeline = this.source.name;
    this.#failedChecks.clear();
    metrics.switches.inc({ pipeline });
    record.add(pipeline, "serving", {
      symbol: this.#nameOf(symbol),
      release: version?.id ?? null,
      by: version?.by,
      from,
    });
    if (version !== this.runner.serving) return;
    if (this.#lastServed) metrics.release.remove({ pipeline, release: this.#lastServed });
    this.#lastServed = version && shortId(version.id);
    if (this.#lastServed) metrics.release.set({ pipeline, release: this.#lastServed }, 1);
  }
}
