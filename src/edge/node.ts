import { EventEmitter } from "node:events";
import { mkdirSync } from "node:fs";
import { hostname } from "node:os";
import { join } from "node:path";
import { PretickError } from "../base/errors.ts";
import { validate } from "../base/json-file.ts";
import { unique } from "../base/lists.ts";
import { readPipeline } from "../market/pipeline/load.ts";
import { lockFolder } from "../service/descriptor.ts";
import { createLogger, type Logger } from "../service/log.ts";
import { driftOfEach } from "./drift-watch.ts";
import { reserveCpus } from "./hot/affinity.ts";
import type { Moment } from "./hot/protocol.ts";
import { LossError, Losses } from "./output/losses.ts";
import { Outputs } from "./output/outputs.ts";
import { listenerSink, type NodeSignal } from "./output/sinks.ts";
import { placeThreads, type ThreadOptions } from "./placement.ts";
import { AuditRecord } from "./record.ts";
import { NodeRecorder, type RecordOptions } from "./recording/recorder.ts";
import { NAME } from "./release/release.ts";
import { SignalFile } from "./shm/signal-file.ts";
import { Supervisor, type SupervisorOptions, type SupervisorStatus } from "./supervisor.ts";
import { NodeMetrics } from "./telemetry.ts";
import { ONLY_SIGNED } from "./update/updater.ts";

export const DEFAULT_DIR = "pretick-node";

export interface NodeOptions
  extends Partial<Omit<SupervisorOptions, "threadCpus" | "lanes">>,
    ThreadOptions,
    RecordOptions {
  /** Pipeline files. Each gets a thread, or with `symbols` as many as `threads`. */
  readonly pipelines: readonly string[];
  /** By default, the host's. */
  readonly name?: string;
  readonly log?: Logger;
  /** For a node that will join a fleet: from its first tick on, only signed releases answer. */
  readonly signedOnly?: boolean;
  /** Emit each tick, and not only those whose side is not 0. */
  readonly allTicks?: boolean;
  /** A file, best in /dev/shm, through which other processes get the signals. */
  readonly ring?: string;
  /** If it returns a promise, the signal counts as delivered once that resolves. */
  onSignal?(signal: NodeSignal): unknown;
}

export interface NodeStatus {
  readonly node: string;
  readonly pipelines: readonly SupervisorStatus[];
  /** What has been lost, what cannot be written, and which feeds are stale or silent. */
  readonly faults?: readonly string[];
}

/** Runs pipelines on their feeds, each in a thread of its own. All else happens in the caller's. */
export class EdgeNode extends EventEmitter<{ progress: [] }> {
  readonly name: string;
  readonly dir: string;
  readonly log: Logger;
  readonly record: AuditRecord;
  readonly recorder: NodeRecorder | undefined;
  readonly metrics = new NodeMetrics();
  readonly supervisors: readonly Supervisor[];
  readonly outputs: Outputs;
  /** Resolves when every feed has ended and its signals are delivered, or can no longer be. Rejects if a feed fails. */
  readonly ended: Promise<void>;
  readonly #files: readonly string[];
  readonly #losses: Losses;
  readonly #unlock: () => void;
  readonly #ring: SignalFile | undefined;
  #closing: Promise<void> | undefined;
  #signedOnly = false;
  #reloads: Promise<unknown> = Promise.resolve();

  constructor(options: NodeOptions) {
    super();
    const { pipelines, dir = DEFAULT_DIR, log = createLogger(), name = hostname().split(".")[0] } = options;
    const sources = pipelines.map((file) => readPipeline(file));
    for (const [i, source] of sources.entries()) validate(NAME, source.name, `${pipelines[i]}: name`);
    if (sources.length === 0 || unique(sources.map((source) => source.name)).length < sources.length)
      throw new PretickError("a node takes one or more pipelines, each with a name of its own");
    this.name = validate(NAME, name, "the node's name");
    const drift = driftOfEach(sources.length, options.drift);
    const placed = placeThreads(
      sources.map(({ config }) => config),
      options,
    );
    if (options.cpus) reserveCpus(options.cpus);
    mkdirSync(dir, { recursive: true, mode: 0o700 });
    this.dir = dir;
    this.log = log;
    this.#files = pipelines;
    this.#unlock = lockFolder(dir);
    const supervisors: Supervisor[] = [];
    try {
      this.record = new AuditRecord(join(dir, "record.jsonl"), log);
      const threads = placed.map(({ length }) => length);
      if (options.ring !== undefined) this.#ring = new SignalFile(options.ring, sources, threads, options.allTicks);
      if (options.record !== undefined)
        this.recorder = new NodeRecorder(options.record, options, this.record, this.metrics);
      for (const [i, source] of sources.entries())
        supervisors.push(
          new Supervisor(
            source,
            { ...options, dir, drift, threadCpus: placed[i], lanes: this.#ring?.lanes[i] },
            this,
          ).on("progress", () => this.emit("progress")),
        );
    } catch (error) {
      // Their threads would keep the process alive, and the caller has no node to close.
      void Promise.all(supervisors.map((supervisor) => supervisor.close())).then(() => this.#ring?.close());
      void this.recorder?.close();
      this.#unlock();
      throw error;
    }
    this.supervisors = supervisors;
    this.#losses = new Losses(this.record, this.metrics);
    const runners = new Map(supervisors.map(({ source, runner }) => [source.name, runner]));
    this.outputs = new Outputs(runners, this.#losses, options.allTicks);
    if (options.signedOnly) this.requireSigned();
    if (options.onSignal) this.onSignal(options.onSignal);
    this.ended = this.outputs.finished(Promise.all(supervisors.map(({ runner }) => runner.ended)));
    this.ended.catch(() => {});
  }

  /** What has been lost since the start, and what is wrong at present. */
  get faults(): string[] {
    const feeds = this.supervisors.flatMap(({ feedFaults }) => feedFaults);
    const all = [this.#losses.summary, ...this.outputs.faults, this.record.fault, this.recorder?.fault, ...feeds];
    return all.filter((fault) => fault !== undefined);
  }

  onSignal(listener: (signal: NodeSignal) => unknown): void {
    this.outputs.add(listenerSink(listener));
  }

  /** Withdraws the pipelines' own models. From now on, only a fleet's releases answer. */
  requireSigned(): void {
    this.#signedOnly = true;
    for (const supervisor of this.supervisors) supervisor.requireSigned();
  }

  /** Gives every pipeline its model. */
  async open(): Promise<void> {
    for (const supervisor of this.supervisors) await supervisor.open();
  }

  /** Starts the feeds. */
  async start(): Promise<void> {
    await Promise.all(this.supervisors.map((supervisor) => supervisor.start()));
  }

  /**
   * Reads a pipeline's file again, and changes to its features and model if they work, once they are ready. Resolves to the id of that release, or to
   * null if the file has no model any more.
   */
  async reload(pipeline: string, moment?: Moment): Promise<string | null> {
    const index = this.supervisors.findIndex(({ source }) => source.name === pipeline);
    if (index < 0) throw new PretickError(`this node has no pipeline ${JSON.stringify(pipeline)}`);
    if (this.#signedOnly) throw new PretickError(ONLY_SIGNED);
    // In turn, or an older file that compiles slowly would replace a newer one.
    const reloaded = this.#reloads.then(() =>
      this.supervisors[index].load({ ...readPipeline(this.#files[index]), name: pipeline }, moment),
    );
    this.#reloads = reloaded.catch(() => {});
    return reloaded;
  }

  status(): NodeStatus {
    return {
      node: this.name,
      pipelines: this.supervisors.map((supervisor) => supervisor.status()),
      faults: this.faults,
    };
  }

  /** Ends each pipeline between two ticks, and hands its last signals to the outputs. */
  async stopFeeds(): Promise<void> {
    await Promise.all(this.supervisors.map((supervisor) => supervisor.stop()));
    this.#ring?.close();
  }

  /** Rejects, once all is closed, if a signal or an entry of the record was lost, or a symbol has failed. */
  close(): Promise<void> {
    this.#closing ??= this.#close();
    return this.#closing;
  }

  async #close(): Promise<void> {
    await Promise.all(this.supervisors.map((supervisor) => supervisor.close()));
    this.#ring?.close();
    await this.outputs.close();
    await this.recorder?.close();
    this.#losses.flush();
    await this.record.close();
    this.#unlock();
    const failed = this.supervisors.flatMap(({ feedFaults }) => feedFaults);
    const lost = [this.#losses.summary, this.record.fault, this.recorder?.fault, ...failed].filter(Boolean);
    if (lost.length > 0) throw new LossError(lost.join("; "));
  }
}

export async function startNode(options: NodeOptions): Promise<EdgeNode> {
  const node = new EdgeNode(options);
  try {
    await node.open();
    await node.start();
    return node;
  } catch (error) {
    await node.close().catch(() => {});
    throw error;
  }
}
