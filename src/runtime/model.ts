import { PretickError } from "../base/errors.ts";
import type { Machine } from "../base/machine.ts";
import type { TypedArray } from "../base/tensor.ts";
import type { Executable } from "./executable.ts";
import type { Classes, Report, Role, StreamReport, TensorInfo, Tuning } from "./manifest.ts";
import { type Arrays, describe } from "./ports.ts";
import { type LateBuilder, type PredictOptions, Predictor } from "./predictor.ts";
import { Session } from "./session.ts";
import { Stream } from "./stream.ts";
import type { Values } from "./values.ts";

export type MemoryLevel = keyof Machine["caches"] | "memory";

export function levelHolding(bytes: number, { caches }: Machine): MemoryLevel {
  return (["l1", "l2", "l3"] as const).find((name) => bytes <= caches[name]) ?? "memory";
}

export interface Explanation extends Report {
  readonly machine: Machine;
  readonly threads: number;
  /** What each session takes, beside the weights that all share. */
  readonly sessionBytes: number;
  /** The nearest level that holds all the weights. */
  readonly weightsFitIn: MemoryLevel;
  /** With the option `tune`. */
  readonly tuning?: Tuning;
  /** With the option `window` or `state`. */
  readonly stream?: StreamReport & { readonly streamBytes: number; readonly roles: Readonly<Record<string, Role>> };
}

/** A compiled model. All that it hands out is a copy, because native code relies on the originals. */
export class Model {
  readonly inputs: readonly TensorInfo[];
  readonly outputs: readonly TensorInfo[];
  /** A classifier's classes, in the order of its scores. Where they are words, its label is an index into them. */
  readonly classes: Classes | undefined;
  readonly #executable: Executable;
  readonly #predictor: Predictor;

  constructor(executable: Executable, builder?: LateBuilder) {
    this.#predictor = new Predictor(executable, builder);
    this.#executable = executable;
    this.inputs = describe(executable.manifest.inputs);
    this.outputs = describe(executable.manifest.outputs);
    this.classes = executable.manifest.classes?.slice();
  }

  /** `Data` is the type of the session's arrays: name another for a model that is not all float32. */
  createSession<Data extends TypedArray = Float32Array>(): Session<Data> {
    this.#executable.requireLoaded();
    return new Session(this.#executable);
  }

  /** Needs the option `window` or `state`. */
  createStream<Data extends TypedArray = Float32Array>(): Stream<Data> {
    const { stream } = this.#executable.manifest;
    if (!stream) throw new PretickError("to stream a model, compile it with the option window or state");
    return new Stream(this.#executable, stream);
  }

  /**
   * Answers any number of rows, given flat, with the bits that a session or a stream gives. A window of `w` rows gives
   * `n - w + 1` answers to `n`, and a state starts from zeros.
   */
  predict<Data extends TypedArray = Float32Array>(
    rows: Readonly<Record<string, Values>>,
    options: PredictOptions = {},
  ): Promise<Arrays<Data>> {
    return this.#predictor.predict(rows, options);
  }

  explain(): Explanation {
    const { machine, threads, memoryBytes, report, stream, tuning } = structuredClone(this.#executable.manifest);
    return {
      machine,
      threads,
      sessionBytes: memoryBytes,
      weightsFitIn: levelHolding(report.weightBytes, machine),
      ...report,
      ...(tuning && { tuning }),
      ...(stream && {
        stream: {
          streamBytes: stream.memoryBytes,
          roles: Object.fromEntries(stream.inputs.map(({ name, role }) => [name, role])),
          ...stream.report,
        },
      }),
    };
  }

  /** Writes a bundle of the code that is running here, for `load()`. */
  async save(path: string | URL): Promise<void> {
    const executable = await this.#predictor.complete();
    if (!executable.save) throw new PretickError("this model cannot be saved: make a bundle with `pretick build`");
    await executable.save(path);
  }

  /** Lets go of the code and the weights. The sessions' arrays stay readable, but `run()` throws from now on. */
  dispose(): void {
    this.#predictor.dispose();
    this.#executable.unload();
  }
}
