import { join } from "node:path";
import { MessageChannel } from "node:worker_threads";
import { range, total } from "../../base/lists.ts";
import { RECORDING_FORMAT } from "../../market/feeds/node-recording/format.ts";
import { instrumentSymbols } from "../../market/pipeline/config.ts";
import type { PipelineSource } from "../../market/pipeline/load.ts";
import type { Tick } from "../hot/tick.ts";
import type { LoadedRelease } from "../loaded-release.ts";
import type { PipelineThreads } from "../pipeline-threads.ts";
import type { FeatureSet } from "../release/feature-set.ts";
import { ByteRing, type RecordingChannel } from "./byte-ring.ts";
import { AnswerDigest, type DigestedStretch } from "./digest.ts";
import type { Rotation } from "./files.ts";
import { KeptReleases } from "./kept-releases.ts";
import type { WriterOrder } from "./writer.ts";

/** An entry holds all symbols, so with many it is made less often, and the record grows by a few kB a second at most. */
const DIGEST_MILLIS = { least: 1000, perSymbol: 20 };

/** What a pipeline's recording needs of the node's. */
export interface RecorderHost {
  readonly root: string;
  readonly run: string;
  readonly rotation: Rotation;
  note(pipeline: string, event: string, details: object): void;
  write(order: WriterOrder): void;
  fail(error: unknown): void;
}

/** The node's side of one pipeline's recording: it keeps the releases, and digests the answers. */
export class PipelineRecorder {
  readonly name: string;
  readonly folder: string;
  /** For the pipeline's threads. */
  readonly channels: readonly RecordingChannel[];
  readonly #source: PipelineSource;
  readonly #host: RecorderHost;
  readonly #rings: readonly ByteRing[];
  readonly #digests = new Map<number, AnswerDigest>();
  #writerChannels: readonly RecordingChannel[] | undefined;
  #stretches: DigestedStretch[] = [];
  #digestedAt = performance.now();
  #keeping: Promise<unknown> = Promise.resolve();
  #isStopped = false;

  constructor(source: PipelineSource, threads: number, host: RecorderHost) {
    const pairs = range(threads).map(() => ({ memory: ByteRing.allocate(), ports: new MessageChannel() }));
    this.name = source.name;
    this.folder = join(host.root, source.name);
    this.channels = pairs.map(({ memory, ports }) => ({ memory, port: ports.port1 }));
    this.#writerChannels = pairs.map(({ memory, ports }) => ({ memory, port: ports.port2 }));
    this.#rings = pairs.map(({ memory }) => new ByteRing(memory));
    this.#source = source;
    this.#host = host;
  }

  /** How many messages and marks found no room in their ring. */
  get lost(): number {
    return total(this.#rings.map(({ lost }) => lost));
  }

  /** Resolves when the releases so far lie beside the recording. */
  get kept(): Promise<unknown> {
    return this.#keeping;
  }

  watch(threads: PipelineThreads<LoadedRelease>): void {
    const releases = new KeptReleases(this.folder, this.#host.run);
    const keep = (write: () => Promise<void>): void => {
      this.#keeping = this.#keeping
        .then(() => (this.#isStopped ? undefined : write()))
        .catch((error) => this.#host.fail(error));
    };
    threads
      .on("numberedFeatures", (number, features) => {
        this.#startWriting(features);
        keep(() => releases.keepFeatures(number, features));
      })
      .on("numberedSwap", (number, version) => keep(() => releases.keepSwap(number, version)))
      .on("tick", (tick, version) => this.#isStopped || this.#digest(tick, version?.id));
  }

  /** Call it often. */
  step(): void {
    const period = Math.max(DIGEST_MILLIS.least, DIGEST_MILLIS.perSymbol * (this.#source.config.symbols?.length ?? 1));
    if (performance.now() - this.#digestedAt >= period) this.flush();
  }

  /** Ends each symbol's stretch, and puts their digests in the node's record. */
  flush(): void {
    for (const [symbol, digest] of this.#digests) this.#endStretch(symbol, digest);
    if (this.#stretches.length > 0) this.#host.note(this.name, "digests", { stretches: this.#stretches });
    this.#stretches = [];
    this.#digestedAt = performance.now();
  }

  stop(): void {
    for (const ring of this.#rings) ring.stop();
    this.flush();
    this.#isStopped = true;
  }

  /** The first features decide which columns the feed brings. */
  #startWriting({ artifact }: FeatureSet): void {
    const channels = this.#writerChannels;
    if (!channels) return;
    this.#writerChannels = undefined;
    const { config } = this.#source;
    const { run, rotation } = this.#host;
    const { symbols } = config;
    const instruments = instrumentSymbols(config).map((symbol, i) => {
      const { name, columns } = artifact.manifest.instruments[i];
      return { name, symbol: symbols && i === 0 ? undefined : symbol, columns: [...columns] };
    });
    const header = { format: RECORDING_FORMAT, pipeline: this.name, run, symbols, instruments } as const;
    this.#host.write({ folder: this.folder, header, rotation, channels });
  }

  #digest(tick: Tick, release: string | undefined): void {
    let digest = this.#digests.get(tick.symbol);
    if (!digest || digest.until !== tick.sequence || digest.release !== release) {
      if (digest) this.#endStretch(tick.symbol, digest);
      digest = new AnswerDigest(tick.sequence, release);
      this.#digests.set(tick.symbol, digest);
    }
    digest.add(tick);
  }

  #endStretch(symbol: number, { from, until, text }: AnswerDigest): void {
    this.#stretches.push([symbol, from, until, text]);
    this.#digests.delete(symbol);
  }
}
