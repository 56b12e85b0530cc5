import { defined, PretickError } from "../base/errors.ts";
import { bytesPer, sizeOf, type TypedArray } from "../base/tensor.ts";
import { BACKING, type Block, type EntryName, type Executable, type Series } from "./executable.ts";
import {
  MORE_TO_PREPARE,
  type Port,
  type Role,
  type StreamManifest,
  type TensorInfo,
  TICK_STATUS,
} from "./manifest.ts";
import { type Arrays, copyAll, describe, kernelTicksOf, viewsOf } from "./ports.ts";
import { allocateAnswers, atRow, readSeries, rowOf, storeAnswer } from "./series.ts";
import { decodeSnapshot, encodeSnapshot } from "./snapshot.ts";
import { quoteNames, type Values } from "./values.ts";

export type TickStatus = keyof typeof TICK_STATUS;

export const STATUS_NAMES = Object.keys(TICK_STATUS) as TickStatus[];
const byteLengthOf = ({ dtype, dims }: Port): number => sizeOf(dims) * bytesPer(dtype);

/** `bytes` is a stream's memory, which may belong to another thread. `unset` are the early inputs that have no value. */
export function snapshotOfStream(layout: StreamManifest, bytes: Uint8Array, unset?: ReadonlySet<Port>): Uint8Array {
  const { identity, inputs, logs, rowCount } = layout;
  const word = (offset: number): number => new DataView(bytes.buffer, bytes.byteOffset).getInt32(offset, true);
  const windows = inputs.filter(({ role }) => role.kind === "window");
  const parts = inputs.map((port) => {
    if (port.role.kind === "tick" || unset?.has(port)) return new Uint8Array();
    if (port.role.kind !== "window") return bytes.subarray(port.offset, port.offset + byteLengthOf(port));
    const { offset, cursor, length } = logs[windows.indexOf(port)];
    const end = offset + (word(cursor) + length) * byteLengthOf(port);
    return bytes.subarray(end - Math.min(length, word(rowCount)) * byteLengthOf(port), end);
  });
  return encodeSnapshot(identity, parts);
}

/** A model that is fed one tick at a time, and does what it can before each arrives. */
export class Stream<Data extends TypedArray = Float32Array> {
  /** What arrives with the tick: one row of each window, and the inputs that are neither early nor state. */
  readonly inputs: Arrays<Data>;
  /** Each tick overwrites these arrays: with NaN, unless it is "ready". */
  readonly outputs: Arrays<Data>;
  /** The shapes of what `tick()` and `set()` take. */
  readonly takes: Readonly<Record<"tick" | "early", readonly TensorInfo[]>>;
  /** With the `profile` option, the clock ticks spent so far in each kernel of `model.explain().stream`. */
  readonly kernelTicks: BigUint64Array | undefined;
  readonly #executable: Executable;
  readonly #layout: StreamManifest;
  readonly #memory: Block;
  readonly #call: Readonly<Record<Exclude<EntryName, "run">, () => number>>;
  readonly #arriving: readonly Port[];
  readonly #early: readonly Port[];
  /** Early inputs pass through here, so that a refused call changes nothing. */
  readonly #offered: Arrays;
  readonly #accepted: Arrays;
  /** The early inputs that have no value yet. */
  readonly #unset: Set<Port>;

  constructor(executable: Executable, layout: StreamManifest) {
    const memory = executable.allocate(layout.memoryBytes);
    const withRole = (...kinds: Role["kind"][]): Port[] =>
      layout.inputs.filter(({ role }) => kinds.includes(role.kind));
    const bind = (name: EntryName): (() => number) => executable.bind(name, memory);
    this.#executable = executable;
    this.#layout = layout;
    this.#memory = memory;
    this.#call = {
      reset: bind("reset"),
      set: bind("set"),
      prepare: bind("prepare"),
      prepareStep: bind(layout.sliced ? "prepareStep" : "prepare"),
      prepareInBackground: bind("prepareInBackground"),
      tick: bind("tick"),
      push: bind("push"),
    };
    this.#arriving = withRole("window", "tick");
    this.#early = withRole("early");
    this.takes = { tick: describe(this.#arriving), early: describe(this.#early) };
    this.#unset = new Set(this.#early);
    this.#accepted = viewsOf(memory, this.#early);
    this.#offered = Object.fromEntries(this.#early.map(({ name }) => [name, this.#accepted[name].slice()]));
    this.inputs = viewsOf(memory, this.#arriving);
    this.outputs = viewsOf(memory, layout.outputs);
    this.kernelTicks = kernelTicksOf(
      memory,
      executable.manifest,
      executable.manifest.report.kernels.length,
      layout.report.kernels.length,
    );
    BACKING.set(this, { executable, memory });
    Object.freeze(this);
    this.#call.reset();
  }

  /** Gives some or all early inputs their values. Only the work that depends on one that changed is done again. */
  set(values: Readonly<Record<string, Values>>): void {
    copyAll("set", values, this.#early, this.#offered, true);
    for (const port of this.#early) {
      if (!Object.hasOwn(values, port.name)) continue;
      this.#accepted[port.name].set(this.#offered[port.name] as never);
      this.#unset.delete(port);
    }
    this.#call.set();
  }

  /** The critical path: takes `inputs`, or first copies `values` there, and answers in `outputs`. */
  tick(values?: Readonly<Record<string, Values>>): TickStatus {
    if (this.#unset.size > 0) this.#refuseUnset();
    if (values !== undefined) copyAll("tick", values, this.#arriving, this.inputs);
    return STATUS_NAMES[0 - this.#call.tick()];
  }

  /**
   * A tick for each row, in one call. Each output has a row for each, with NaN where the tick was not "ready".
   * An early input may be given too, with one value or with one for each row.
   */
  run(rows: Readonly<Record<string, Values>>): Arrays<Data> {
    const series = readSeries("run", rows, this.#layout.inputs, false);
    const answers = allocateAnswers<Data>(this.#layout.outputs, series.rows);
    runRows(this, series, answers, 0, series.rows);
    return answers;
  }

  /** Takes a tick that needs no answer. Says what `tick()` would have. */
  push(values?: Readonly<Record<string, Values>>): TickStatus {
    if (this.#unset.size > 0 && this.#layout.logs.length === 0) this.#refuseUnset();
    if (values !== undefined) copyAll("push", values, this.#arriving, this.inputs);
    return STATUS_NAMES[0 - this.#call.push()];
  }

  /** Does the work for the next tick. If that is done already, it brings the tick's weights back into the cache. */
  prepare(): void {
    if (this.#unset.size > 0) this.#refuseUnset();
    this.#call.prepare();
  }

  /** Does one short slice of the work for the coming ticks, and tells whether more is left. */
  prepareStep(): boolean {
    if (this.#unset.size > 0) this.#refuseUnset();
    return this.#call.prepareStep() === MORE_TO_PREPARE;
  }

  /** With `threads`, has another thread do that work, and returns at once. The next call waits for one slice at most. */
  prepareInBackground(): void {
    if (this.#unset.size > 0) this.#refuseUnset();
    if (this.#call.prepareInBackground() === 0) this.#executable.holdWhileBusy?.(this.#memory);
  }

  /** Throws unless every early input has a value. */
  requireEarlyInputs(): void {
    if (this.#unset.size > 0) this.#refuseUnset();
  }

  /** Forgets all rows and state. Early inputs keep their values. */
  reset(): void {
    this.#call.reset();
  }

  /** All that the stream remembers, as bytes to store. */
  snapshot(): Uint8Array {
    this.#executable.fetch?.(this.#memory);
    return snapshotOfStream(this.#layout, this.#memory.bytes, this.#unset);
  }

  /** Takes up where a stream of the same model stood. A snapshot that is refused changes nothing. */
  restore(snapshot: Uint8Array): void {
    const { identity, inputs, report } = this.#layout;
    const parts = decodeSnapshot(identity, snapshot);
    const rowsIn = (i: number): number =>
      inputs[i].role.kind === "window" ? parts[i].length / byteLengthOf(inputs[i]) : 0;
    const fits = ({ role, ...port }: (typeof inputs)[number], i: number): boolean => {
      if (role.kind === "window") return Number.isInteger(rowsIn(i)) && rowsIn(i) <= report.windowRows;
      return parts[i].length === byteLengthOf(port) || (parts[i].length === 0 && role.kind !== "state");
    };
    if (parts.length !== inputs.length || !inputs.every(fits))
      throw new PretickError("this snapshot does not fit the model's inputs");

    this.#call.reset();
    for (const [i, port] of inputs.entries()) {
      if (port.role.kind === "early" && parts[i].length === 0) this.#unset.add(port);
      else this.#unset.delete(port);
      if (port.role.kind !== "window") this.#bytesOf(port).set(parts[i]);
    }
    this.#call.set();
    for (let left = Math.max(...inputs.map((_, i) => rowsIn(i))); left > 0; left--) {
      for (const [i, port] of inputs.entries())
        if (left <= rowsIn(i))
          this.#bytesOf(port).set(parts[i].subarray(-left * byteLengthOf(port)).subarray(0, byteLengthOf(port)));
      this.#call.push();
    }
  }

  #bytesOf(port: Port): Uint8Array {
    return this.#memory.bytes.subarray(port.offset, port.offset + byteLengthOf(port));
  }

  #refuseUnset(): never {
    throw new PretickError(`give the early inputs their values with set() first: ${quoteNames([...this.#unset])}`);
  }
}

/** Ticks on the rows from `first` up to `end`. */
export function runRows(stream: Stream<TypedArray>, series: Series, answers: Arrays, first: number, end: number): void {
  if (first === end) return;
  const { executable, memory } = defined(BACKING.get(stream));
  stream.set(rowOf(series, first, true));
  stream.requireEarlyInputs();
  if (executable.loop && executable.manifest.stream?.runsRows) {
    executable.loop("runRows", { series, answers, first, end, threads: 1, memory });
    return;
  }
  for (let row = first; row < end; row++) storeAnswer(answers, row, tickOn(stream, series, row));
}

/** For code that cannot loop over rows by itself. */
export function tickOn(stream: Stream<TypedArray>, series: Series, row: number): Arrays {
  try {
    if (stream.takes.early.length > 0) stream.set(rowOf(series, row, true));
    stream.prepare();
    stream.tick(rowOf(series, row, false));
    return stream.outputs;
  } catch (error) {
    throw atRow(error, row);
  }
}
