import { mkdirSync } from "node:fs";
import { PretickError } from "../../base/errors.ts";
import { sibling } from "../../base/sibling.ts";
import type { PipelineSource } from "../../market/pipeline/load.ts";
import type { AuditRecord } from "../record.ts";
import { startThread } from "../start-thread.ts";
import type { NodeMetrics } from "../telemetry.ts";
import { type Rotation, recordingName } from "./files.ts";
import { PipelineRecorder, type RecorderHost } from "./pipeline-recorder.ts";
import type { WriterOrder } from "./writer.ts";
import type { WriterNotice } from "./writer-thread.ts";

const STEP_MILLIS = 250;
/** A disk that has not taken the last lines by then never will. */
const CLOSE_MILLIS = 30_000;

export interface RecordOptions {
  /** A folder in which to keep what the feeds send. */
  readonly record?: string;
  /** A new file begins at each multiple of this time, by default an hour; */
  readonly rotateMillis?: number;
  /** or when one has this size, by default 256 MiB. */
  readonly rotateBytes?: number;
}

/** A node's recording. Whatever goes wrong with it is reported, and ends nothing else. */
export class NodeRecorder implements RecorderHost {
  readonly root: string;
  readonly run = new Date().toISOString().replace(/[-:.]/g, "");
  readonly rotation: Rotation;
  readonly #record: AuditRecord;
  readonly #metrics: NodeMetrics;
  /** With how many of their entries are known to be lost. */
  readonly #pipelines = new Map<PipelineRecorder, number>();
  readonly #writer;
  readonly #exited: Promise<unknown>;
  readonly #timer: NodeJS.Timeout;
  #failure: string | undefined;

  constructor(root: string, options: RecordOptions, record: AuditRecord, metrics: NodeMetrics) {
    const { rotateMillis: millis = 3_600_000, rotateBytes: bytes = 256 << 20 } = options;
    if (!(millis > 0 && bytes > 0)) throw new PretickError("a recording's files need a time and a size above 0");
    this.root = root;
    this.rotation = { millis, bytes };
    this.#record = record;
    this.#metrics = metrics;
    this.#writer = startThread(sibling("./writer-thread", import.meta.url))
      .on("error", (error) => this.fail(error))
      .on("message", ({ pipeline, part }: WriterNotice) =>
        this.note(pipeline, "recording", { file: recordingName({ run: this.run, part }) }),
      );
    this.#exited = new Promise((resolve) => this.#writer.on("exit", resolve));
    this.#timer = setInterval(() => this.#step(), STEP_MILLIS);
  }

  /** What the recording lacks. */
  get fault(): string | undefined {
    if (this.#failure) return `the recording has stopped: ${this.#failure}`;
    const holed = [...this.#pipelines].find(([, lost]) => lost > 0);
    return holed && `the recording of ${holed[0].name} lacks ${holed[1]} messages, which came too fast to write`;
  }

  add(source: PipelineSource, threads: number): PipelineRecorder {
    const pipeline = new PipelineRecorder(source, threads, this);
    this.#pipelines.set(pipeline, 0);
    this.#metrics.recording.set({ pipeline: source.name }, this.#failure ? 0 : 1);
    try {
      mkdirSync(pipeline.folder, { recursive: true, mode: 0o700 });
    } catch (error) {
      // A node starts on a full disk. Any other cause is a mistake in the path.
      const { code, message } = error as NodeJS.ErrnoException;
      if (code !== "ENOSPC" && code !== "EDQUOT") throw new PretickError(`cannot record in ${this.root}: ${message}`);
      this.fail(error);
    }
    if (this.#failure) pipeline.stop();
    return pipeline;
  }

  note(pipeline: string, event: string, details: object): void {
    this.#record.add(pipeline, event, { recording: this.run, ...details });
  }

  write(order: WriterOrder): void {
    const ports = order.channels.map(({ port }) => port);
    this.#writer.postMessage(order, ports);
  }

  fail(error: unknown): void {
    if (this.#failure) return;
    this.#failure = (error as Error).message;
    this.#writer.postMessage("close");
    for (const pipeline of this.#pipelines.keys()) {
      pipeline.stop();
      this.#metrics.recording.set({ pipeline: pipeline.name }, 0);
      this.note(pipeline.name, "recording-stopped", { reason: this.#failure });
    }
  }

  /** Call it once the pipelines' threads have ended. */
  async close(): Promise<void> {
    clearInterval(this.#timer);
    await Promise.all([...this.#pipelines.keys()].map(({ kept }) => kept));
    this.#writer.postMessage("close");
    const timeout = setTimeout(() => {
      this.fail(new Error("its disk does not answer"));
      void this.#writer.terminate();
    }, CLOSE_MILLIS);
    await this.#exited;
    clearTimeout(timeout);
    this.#step();
    for (const pipeline of this.#pipelines.keys()) {
      pipeline.stop();
      if (!this.#failure) this.note(pipeline.name, "recorded", {});
    }
  }

  #step(): void {
    for (const [pipeline, known] of this.#pipelines) {
      const { name, lost } = pipeline;
      pipeline.step();
      if (lost <= known) continue;
      this.#pipelines.set(pipeline, lost);
      this.#metrics.recordingLost.inc({ pipeline: name }, lost - known);
      this.note(name, "recording-hole", { messages: lost - known });
    }
  }
}
