import { EventEmitter } from "node:events";
import { join } from "node:path";
import { PretickError } from "../base/errors.ts";
import { sibling } from "../base/sibling.ts";
import type { PipelineSource } from "../market/pipeline/load.ts";
import type { Logger } from "../service/log.ts";
import { COMPILING, Subprocess } from "../service/subprocess.ts";
import type { DriftOptions } from "./drift/index.ts";
import { type DriftStatus, DriftWatch } from "./drift-watch.ts";
import type { HotOptions, Moment } from "./hot/protocol.ts";
import type { Tick } from "./hot/ring.ts";
import { HotThread } from "./hot-thread.ts";
import type { LoadedRelease } from "./loaded-release.ts";
import type { AuditRecord } from "./record.ts";
import { differingFile, featureFilesOf } from "./release/feature-files.ts";
import { isCurrent } from "./release/origin.ts";
import type { ReleasePacker } from "./release/packer.ts";
import { DRIFT_KINDS, type DriftKind, hashOf, isSigned, type NamedFile, shortId } from "./release/release.ts";
import { needsRestart, requireReloadable } from "./reloadable.ts";
import { Store } from "./store.ts";
import { type NodeMetrics, Telemetry } from "./telemetry.ts";
import type { UpdateProgress } from "./update/desired.ts";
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
}

export interface SupervisorOptions extends HotOptions {
  readonly dir: string;
  readonly drift?: Partial<DriftOptions>;
}

export interface Services {
  readonly log: Logger;
  readonly record: AuditRecord;
  readonly metrics: NodeMetrics;
}

/** One pipeline on a node: its thread, its models, and what is watched of them. */
export class Supervisor extends EventEmitter<{ progress: [] }> {
  readonly source: PipelineSource;
  readonly runner: HotThread<LoadedRelease>;
  readonly store: Store;
  readonly updater: Updater;
  readonly #services: Services;
  readonly #options: SupervisorOptions;
  readonly #telemetry: Telemetry;
  readonly #packers = new Set<Subprocess<ReleasePacker>>();
  readonly #created = Date.now() + 1;
  #featureFiles: readonly NamedFile[] = [];
  /** Set once only signed releases may answer. Resolves when the thread has no other model. */
  #signedOnly: Promise<void> | undefined;
  #watched: { readonly version?: LoadedRelease; readonly drift: DriftWatch };
  /** The failed checks that are recorded since the last swap. One may fail on every tick. */
  readonly #failedChecks = new Set<string>();
  #lastServed: string | undefined;
  #timer: NodeJS.Timeout | undefined;
  #closed = false;

  constructor(source: PipelineSource, options: SupervisorOptions, services: Services) {
    super();
    const { feed, synthetic, speed, handler, coalesce, cpu } = options;
    const { log, record, metrics } = services;
    const pipeline = source.name;
    this.source = source;
    this.#options = options;
    this.#services = services;
    this.#telemetry = new Telemetry(metrics, pipeline);
    this.#watched = this.#watch(undefined);
    this.store = new Store(join(options.dir, "pipelines", pipeline));
    this.runner = new HotThread<LoadedRelease>(source, { feed, synthetic, speed, handler, coalesce, cpu })
      .on("tick", (tick, version) => this.#take(tick, version))
      .on("switched", (version, sequence) => this.#switched(version, sequence))
      .on("failed", (reason, version, sequence) => this.#checkFailed(reason, version, sequence))
      .on("warning", (reason) => log.warn({ pipeline, reason }, "the feed has trouble"))
      .on("slowed", (reason) => log.warn({ pipeline, reason }, "the features run as WebAssembly, which is slower"))
      .on("missed", ({ from, until, recovered, lost }) => {
        this.#telemetry.addSignals(recovered + lost);
        metrics.missed.inc({ pipeline }, until - from);
        record.add(pipeline, "unrecorded", { from, until });
      });
    const recentP99Micros = (): number | undefined => {
      const { recent } = this.#telemetry;
      return recent.count >= 100 ? recent.microsAt(0.99) : undefined;
    };
    this.updater = new Updater({ source, runner: this.runner, store: this.store, record, recentP99Micros });
  }

  /** From now on, only a fleet's releases answer. */
  requireSigned(): void {
    this.#signedOnly ??= this.updater.requireSigned();
  }

  /** Loads the last good model, or the pipeline's own if that has changed. A fleet's release outranks the pipeline's own. */
  async open(): Promise<void> {
    const { updater, source, store } = this;
    const { deployment } = updater;
    await this.runner.ready();
    this.#featureFiles = await featureFilesOf(source, this.#created);
    if (store.damage) this.#services.record.add(source.name, "recovered", { reason: store.damage });
    // On a full disk, the node runs on what it has read.
    await store.repair().catch(() => {});
    await updater.resume(this.#featureFiles);
    if (this.#signedOnly || !source.config.model || (deployment.good && isSigned(deployment.good))) return;
    if ([deployment.good, deployment.scheduled].some((version) => isCurrent(version?.origin, source))) return;
    const { scheduled } = store.state;
    try {
      // A scheduled model that has to be built again keeps its moment.
      await this.load(source, isCurrent(scheduled?.origin, source) ? scheduled?.moment : undefined);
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
    return this.runner.start().then(() => void step());
  }

  /** Changes to the model of a pipeline file if it works, or to none if the file has none. Resolves to its release. */
  async load(source: PipelineSource, moment: Moment = {}): Promise<string | null> {
    if (this.#closed) throw new PretickError("the node has stopped");
    try {
      requireReloadable(this.source.config, source.config);
      if (source.config.model) return await this.#build(source, moment);
      if (moment.sequence || moment.time)
        throw new PretickError(
          "the pipeline file has no model, and withdrawing a model cannot be scheduled: reload without a time or sequence number",
        );
      await this.updater.withdraw();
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
    for (const of of DRIFT_KINDS) this.#services.metrics.drift.set({ pipeline, of }, drift[of].score);
    return { pipeline, release, ticks, signals, p50Micros, p99Micros, drift, wantsRetraining, progress };
  }

  async close(): Promise<void> {
    this.#closed = true;
    clearTimeout(this.#timer);
    for (const packer of this.#packers) packer.close();
    await this.updater.close();
    await this.runner.close();
  }

  async #build(source: PipelineSource, moment: Moment): Promise<string> {
    const packer = new Subprocess<ReleasePacker>(sibling("./release/packer", import.meta.url), COMPILING.niceness);
    this.#packers.add(packer);
    try {
      const { release, origin, bundle, checks } = await packer.call(COMPILING.seconds, "packPipeline", source);
      const changed = differingFile(release.featureFiles ?? [], this.#featureFiles);
      if (changed) throw needsRestart(changed);
      const id = hashOf(JSON.stringify(release));
      const by = `the file ${source.config.model?.file}`;
      await this.updater.reload({ id, by, release, origin }, { bundle, checks }, moment);
      return id;
    } finally {
      packer.close();
      this.#packers.delete(packer);
    }
  }

  #watch(version: LoadedRelease | undefined) {
    const onChange = (of: DriftKind, status: DriftStatus): void =>
      this.#services.log[status.state === "drifted" ? "warn" : "info"](
        { pipeline: this.source.name, of, ...status },
        "drift",
      );
    return {
      version,
      drift: new DriftWatch(this.source.config, { ...this.#options.drift, references: version?.drift, onChange }),
    };
  }

  #take(tick: Tick, version: LoadedRelease | undefined): void {
    if (version !== this.#watched.version) this.#watched = this.#watch(version);
    this.#telemetry.add(tick);
    this.#watched.drift.add(tick);
  }

  #checkFailed(reason: string, { id }: LoadedRelease, from: number): void {
    if (this.#failedChecks.has(id + reason)) return;
    this.#failedChecks.add(id + reason);
    this.#services.record.add(this.source.name, "failed", { release: id, from, reason });
  }

  #switched(version: LoadedRelease | undefined, sequence: number): void {
    const { record, metrics } = this.#services;
    const pipeline = this.source.name;
    this.#failedChecks.clear();
    metrics.switches.inc({ pipeline });
    if (this.#lastServed) metrics.release.remove({ pipeline, release: this.#lastServed });
    this.#lastServed = version && shortId(version.id);
    if (this.#lastServed) metrics.release.set({ pipeline, release: this.#lastServed }, 1);
    record.add(pipeline, "serving", { release: version?.id ?? null, by: version?.by, from: sequence });
  }
}
