import koffi from "koffi";
import type { Engine, Floats } from "../../market/pipeline/engine.ts";
import { TICK_STATUS } from "../../runtime/manifest.ts";
import type { TickStatus } from "../../runtime/stream.ts";
import type { Copy, Loan } from "./protocol.ts";

export type Relay = (entry: bigint, weights: bigint, memory: bigint) => number;

const RELAY_TYPE = koffi.proto("int32_t", ["void *", "void *", "void *"]);
const memcpy = koffi.load(null).func("void memcpy(uintptr_t to, uintptr_t from, size_t bytes)");

/** This takes a hundred microseconds, so a thread does it only for its first model. */
export const bindRelay = ({ relay }: Loan): Relay => koffi.decode(BigInt(relay), RELAY_TYPE);

export const copyMemory = ({ from, to, bytes }: Copy): void => memcpy(to, from, bytes);

export const floatsAt = (address: number, length: number, bytesEach: number): Floats =>
  new (bytesEach === 8 ? Float64Array : Float32Array)(koffi.view(BigInt(address), length * bytesEach));

/** An engine that another thread has loaded, and owns. */
export class BorrowedEngine implements Engine {
  readonly input: Floats;
  readonly output: Floats;
  /** A check in the model's code failed on the last tick, such as that of an index. */
  failed = false;
  readonly #relay: Relay;
  readonly #isStream: boolean;
  readonly #weights: bigint;
  readonly #memory: bigint;
  readonly #tick: bigint;
  readonly #push: bigint;
  readonly #prepare: bigint;
  readonly #reset: bigint;

  constructor(loan: Loan, [input, output]: readonly Floats[], relay: Relay) {
    this.input = input;
    this.output = output;
    this.#relay = relay;
    this.#isStream = loan.push !== 0;
    this.#weights = BigInt(loan.weights);
    this.#memory = BigInt(loan.memory);
    this.#tick = BigInt(loan.tick);
    this.#push = BigInt(loan.push);
    this.#prepare = BigInt(loan.prepare);
    this.#reset = BigInt(loan.reset);
  }

  tick(): TickStatus {
    const status = this.#relay(this.#tick, this.#weights, this.#memory);
    this.failed = status > 0;
    if (this.failed) this.output.fill(Number.NaN);
    return status === TICK_STATUS.warming ? "warming" : "ready";
  }

  push(): void {
    if (this.#isStream) this.#relay(this.#push, this.#weights, this.#memory);
  }

  prepare(): void {
    if (this.#isStream) this.#relay(this.#prepare, this.#weights, this.#memory);
  }

  reset(): void {
    if (this.#isStream) this.#relay(this.#reset, this.#weights, this.#memory);
  }
}
