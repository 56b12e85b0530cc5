// A stream or session as plain addresses, for another thread or for generated code to call.
import koffi, { type LibraryHandle } from "koffi";
import { PretickError } from "../../base/errors.ts";
import { ARRAY_TYPES, bytesPer, type DType, sizeOf, type TypedArray } from "../../base/tensor.ts";
import { BACKING, FailedCheck } from "../executable.ts";
import { ENTRIES, MORE_TO_PREPARE, type Port, RELAY } from "../manifest.ts";
import type { Session } from "../session.ts";
import { STATUS_NAMES, Stream, type TickStatus } from "../stream.ts";
import { NativeExecutable } from "./executable.ts";
import type { NativeBlock } from "./memory.ts";

/**
 * Each entry point is an `int32_t (const void *weights, void *memory)`: see `Manifest`. A session's `tick` is its `run`,
 * and its other entry points are 0. At `failures` lie the messages of the run-time checks, as JSON.
 */
export const CALL_FIELDS = [
  "relay",
  "tick",
  "push",
  "prepare",
  "prepareStep",
  "reset",
  "weights",
  "memory",
  "failures",
  "failuresBytes",
] as const;
/** All that calling takes. Addresses fit a double, so these can cross threads in shared memory. */
export type CallHandle = Readonly<Record<(typeof CALL_FIELDS)[number], number>>;

export interface PortHandle {
  readonly address: number;
  readonly length: number;
  readonly dtype: DType;
}

export interface StreamHandle {
  readonly call: CallHandle;
  /** By name. A stream's include its early inputs and its states. */
  readonly inputs: Readonly<Record<string, PortHandle>>;
  readonly outputs: Readonly<Record<string, PortHandle>>;
}

/** 0 for the earliest bundles of format 1, which have none. */
function relayOf(library: LibraryHandle): number {
  try {
    return Number(library.symbol(RELAY));
  } catch {
    return 0;
  }
}

/**
 * The handle owns nothing: keep `owner` reachable and its model undisposed while the handle is in use, and call only one
 * of the two at a time. Set a stream's early inputs first.
 */
export function handleOf(owner: Stream<TypedArray> | Session<TypedArray>): StreamHandle {
  const { executable, memory: block } = BACKING.get(owner) ?? {};
  if (!(executable instanceof NativeExecutable))
    throw new PretickError("this needs native code, but the model is compiled to WebAssembly");
  const { library, weights, failures } = executable.requireLoaded();
  const stream = owner instanceof Stream ? executable.manifest.stream : undefined;
  const { inputs, outputs } = stream ?? executable.manifest;
  const memory = Number((block as NativeBlock).address);
  const symbol = (name: string): number => Number(library.symbol(name));
  const locate = (ports: readonly Port[]): StreamHandle["inputs"] =>
    Object.fromEntries(
      ports.map(({ name, offset, dims, dtype }) => [name, { address: memory + offset, length: sizeOf(dims), dtype }]),
    );
  const call: CallHandle = {
    relay: relayOf(library),
    tick: symbol(stream ? ENTRIES.tick : ENTRIES.run),
    push: stream ? symbol(ENTRIES.push) : 0,
    prepare: stream ? symbol(ENTRIES.prepare) : 0,
    prepareStep: stream ? symbol(stream.sliced ? ENTRIES.prepareStep : ENTRIES.prepare) : 0,
    reset: stream ? symbol(ENTRIES.reset) : 0,
    weights: Number(weights.address),
    memory,
    failures: Number(failures.address),
    failuresBytes: failures.bytes.length,
  };
  return { call, inputs: locate(inputs), outputs: locate(outputs) };
}

/** A view of a port's memory, in any thread. */
export const adoptPort = ({ address, length, dtype }: PortHandle): TypedArray =>
  new ARRAY_TYPES[dtype](koffi.view(BigInt(address), length * bytesPer(dtype)));

export type Relay = (entry: bigint, weights: bigint, memory: bigint) => number;

const RELAY_TYPE = koffi.proto("int32_t", ["void *", "void *", "void *"]);
const ENTRY_TYPE = koffi.proto("int32_t", ["void *", "void *"]);

const callDirectly: Relay = (entry, weights, memory) => koffi.call(entry, ENTRY_TYPE, weights, memory);

/** This takes a hundred microseconds. The result calls any model, for as long as this one stays loaded. */
export const bindRelay = ({ relay }: CallHandle): Relay =>
  relay === 0 ? callDirectly : koffi.decode(BigInt(relay), RELAY_TYPE);

/** Calls a stream or session through its handle, in any thread. A failed check throws, as it does for the owner. */
export class AdoptedStream {
  readonly #handle: CallHandle;
  readonly #relay: Relay;
  readonly #isStream: boolean;
  readonly #weights: bigint;
  readonly #memory: bigint;
  readonly #tick: bigint;
  readonly #push: bigint;
  readonly #prepare: bigint;
  readonly #prepareStep: bigint;
  readonly #reset: bigint;

  constructor(handle: CallHandle, relay = bindRelay(handle)) {
    this.#handle = handle;
    this.#relay = relay;
    this.#isStream = handle.push !== 0;
    this.#weights = BigInt(handle.weights);
    this.#memory = BigInt(handle.memory);
    this.#tick = BigInt(handle.tick);
    this.#push = BigInt(handle.push);
    this.#prepare = BigInt(handle.prepare);
    this.#prepareStep = BigInt(handle.prepareStep);
    this.#reset = BigInt(handle.reset);
  }

  tick(): TickStatus {
    return STATUS_NAMES[0 - this.#call(this.#tick)];
  }

  push(): void {
    if (this.#isStream) this.#call(this.#push);
  }

  prepare(): void {
    if (this.#isStream) this.#call(this.#prepare);
  }

  prepareStep(): boolean {
    return this.#isStream && this.#call(this.#prepareStep) === MORE_TO_PREPARE;
  }

  reset(): void {
    if (this.#isStream) this.#call(this.#reset);
  }

  #call(entry: bigint): number {
    const status = this.#relay(entry, this.#weights, this.#memory);
    if (status <= 0) return status;
    const { failures, failuresBytes } = this.#handle;
    throw new FailedCheck(status, JSON.parse(Buffer.from(koffi.view(BigInt(failures), failuresBytes)).toString()));
  }
}
