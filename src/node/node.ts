import { EventEmitter } from "node:events";
import { mkdirSync } from "node:fs";
import { hostname } from "node:os";
import { join } from "node:path";
import { PretickError } from "../base/errors.ts";
import { validate } from "../base/json-file.ts";
import { unique } from "../base/lists.ts";
import { readPipeline } from "../market/pipeline/load.ts";
import { vacate } from "./hot/affinity.ts";
import type { Moment } from "./hot/protocol.ts";
import { createLogger, type Logger } from "./log.ts";
import { AuditRecord } from "./record.ts";
import { NAME } from "./release/release.ts";
import { type NodeSignal, Station, type StationOptions, type StationStatus } from "./station.ts";
import { Metrics } from "./telemetry.ts";
import { ONLY_SIGNED } from "./updater.ts";

export const DEFAULT_DIR = "pretick-node";

export interface NodeOptions extends Partial<Omit<StationOptions, "cpu">> {
  /** Pipeline files. Each gets a thread. */
  readonly pipelines: readonly string[];
  /** A CPU for each pipeline's thread. The rest of this process, and all that it starts, is kept off them. */
  readonly cpus?: readonly number[];
  /** By default, the host's. */
  readonly name?: string;
  readonly log?: Logger;
  /** For a node that will join a fleet: from its first tick on, only signed releases answer. */
  readonly signedOnly?: boolean;
  onSignal?(signal: NodeSignal): void;
}

export interface NodeStatus {
  readonly node: string;
  readonly pipelines: readonly StationStatus[];
}

/** Runs pipelines on their feeds, each in a thread of its own. All else happens in the caller's. */
export class EdgeNode extends EventEmitter<{ progress: [] }> {
  readonly name: string;
  readonly dir: string;
  readonly log: Logger;
  readonly record: AuditRecord;
  readonly metrics = new Metrics();
  readonly stations: readonly Station[];
  /** Resolves when every feed has ended. Rejects if one fails. */
  readonly ended: Promise<void>;
  readonly #files: readonly string[];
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
    const { cpus } = options;
    if (cpus && cpus.length !== sources.length)
      throw new PretickError(`give a CPU for each of the ${sources.length} pipelines`);
    if (cpus) vacate(cpus);
    mkdirSync(dir, { recursive: true, mode: 0o700 });
    this.dir = dir;
    this.log = log;
    this.#files = pipelines;
    this.record = new AuditRecord(join(dir, "record.jsonl"), log);
    const stations: Station[] = [];
    try {
      for (const [i, source] of sources.entries())
        stations.push(
          new Station(source, { ...options, dir, cpu: cpus?.[i] }, this).on("progress", () => this.emit("progress")),
        );
    } catch (error) {
      // Their threads would keep the process alive, and the caller has no node to close.
      for (const station of stations) void station.close();
      throw error;
    }
    this.stations = stations;
    if (options.signedOnly) this.requireSigned();
    if (options.onSignal) this.onSignal(options.onSignal);
    this.ended = Promise.all(this.stations.map(({ runner }) => runner.ended)).then(() => {});
    this.ended.catch(() => {});
  }

  onSignal(listener: (signal: NodeSignal) => void): void {
    for (const station of this.stations) station.onSignal(listener);
  }

  /** Withdraws the pipelines' own models. From now on, only a fleet's releases answer. */
  requireSigned(): void {
    this.#signedOnly = true;
    for (const station of this.stations) station.requireSigned();
  }

  /** Gives every pipeline its model. */
  async open(): Promise<void> {
    for (const station of this.stations) await station.open();
  }

  /** Starts the feeds. */
  async start(): Promise<void> {
    await Promise.all(this.stations.map((station) => station.start()));
  }

  /**
   * Reads a pipeline's file again, and changes to its model if that works. Resolves to the id of that release, or to
   * null if the file has no model any more.
   */
  async reload(pipeline: string, moment?: Moment): Promise<string | null> {
    const index = this.stations.findIndex(({ source }) => source.name === pipeline);
    if (index < 0) throw new PretickError(`this node has no pipeline ${JSON.stringify(pipeline)}`);
    if (this.#signedOnly) throw new PretickError(ONLY_SIGNED);
    // In turn, or an older file that compiles slowly would replace a newer one.
    const reloaded = this.#reloads.then(() =>
      this.stations[index].load({ ...readPipeline(this.#files[index]), name: pipeline }, moment),
    );
    this.#reloads = reloaded.catch(() => {});
    return reloaded;
  }

  status(): NodeStatus {
    return { node: this.name, pipelines: this.stations.map((station) => station.status()) };
  }

  async close(): Promise<void> {
    await Promise.all(this.stations.map((station) => station.close()));
    await this.record.flush();
  }
}

export async function startNode(options: NodeOptions): Promise<EdgeNode> {
  const node = new EdgeNode(options);
  try {
    await node.open();
    await node.start();
    return node;
  } catch (error) {
    await node.close();
    throw error;
  }
}
