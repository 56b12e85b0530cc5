import { PretickError } from "../../base/errors.ts";
import { isGpu, ONLY_MODELS } from "../../base/machine.ts";
import { isFloat, type TypedArray } from "../../base/tensor.ts";
import { BACKING } from "../../runtime/executable.ts";
import type { Model } from "../../runtime/model.ts";
import { NativeExecutable } from "../../runtime/native/executable.ts";
import { type CallHandle, handleOf } from "../../runtime/native/handle.ts";
import type { Session } from "../../runtime/session.ts";
import type { Stream, TickStatus } from "../../runtime/stream.ts";

export type Floats = Float32Array | Float64Array;

/** Where native code finds an engine's entry points, its input and its output. */
export interface EngineAddresses {
  readonly call: CallHandle;
  readonly input: number;
  readonly output: number;
}

/** A model that takes one row of features at each tick, whether or not it remembers them. */
export interface Engine {
  readonly input: Floats;
  /** The output that holds the score. */
  readonly output: Floats;
  readonly stream?: Stream<TypedArray>;
  /** It remembers rows. */
  readonly streams: boolean;
  /** WebAssembly has none. */
  readonly addresses: EngineAddresses | undefined;
  tick(): TickStatus;
  push(): void;
  prepare(): void;
  prepareStep(): boolean;
  reset(): void;
}

/** A stream if the model has a window or a state, or else a session. */
export class ModelEngine implements Engine {
  readonly input: Floats;
  readonly output: Floats;
  readonly inputName: string;
  readonly outputName: string;
  readonly stream: Stream<TypedArray> | undefined;
  readonly #session: Session<TypedArray> | undefined;
  /** The stream or the session, whichever it has. */
  readonly instance: Stream<TypedArray> | Session<TypedArray>;

  constructor(model: Model, width: number, output?: string) {
    const { machine, stream } = model.explain();
    if (isGpu(machine)) throw new PretickError(ONLY_MODELS);
    this.stream = stream && model.createStream<TypedArray>();
    this.#session = this.stream ? undefined : model.createSession<TypedArray>();
    this.instance = this.stream ?? (this.#session as Session<TypedArray>);
    const { inputs, outputs } = this.instance;
    const takes = this.stream?.takes.tick ?? model.inputs;
    if (takes.length !== 1 || !isFloat(takes[0].dtype) || inputs[takes[0].name].length !== width) {
      const found = takes.map(({ name, dtype }) => `${inputs[name].length} ${dtype} in ${name}`).join(" and ");
      throw new PretickError(`a tick brings ${width} floats, but it takes ${found}; see the options window and state`);
    }
    const scores = model.outputs.filter(({ name, dtype }) => name in outputs && isFloat(dtype)).map(({ name }) => name);
    this.inputName = takes[0].name;
    this.outputName = output ?? (scores.length === 1 ? scores[0] : "");
    if (!scores.includes(this.outputName)) throw new PretickError(`set model.output to one of ${scores.join(", ")}`);
    this.input = inputs[this.inputName] as Floats;
    this.output = outputs[this.outputName] as Floats;
  }

  get streams(): boolean {
    return this.stream !== undefined;
  }

  get addresses(): EngineAddresses | undefined {
    if (!(BACKING.get(this.instance)?.executable instanceof NativeExecutable)) return undefined;
    const { call, inputs, outputs } = handleOf(this.instance);
    return { call, input: inputs[this.inputName].address, output: outputs[this.outputName].address };
  }

  tick(): TickStatus {
    this.#session?.run();
    return this.stream?.tick() ?? "ready";
  }

  push(): void {
    this.stream?.push();
  }

  prepare(): void {
    this.stream?.prepare();
  }

  prepareStep(): boolean {
    return this.stream?.prepareStep() ?? false;
  }

  reset(): void {
    this.stream?.reset();
  }
}
