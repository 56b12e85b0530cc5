import type { Engine, EngineAddresses, Floats } from "../../market/pipeline/engine.ts";
import { FailedCheck } from "../../runtime/executable.ts";
import { AdoptedStream, adoptPort, type CallHandle, type PortHandle, type Relay } from "../../runtime/native/handle.ts";
import type { TickStatus } from "../../runtime/stream.ts";

export interface AdoptedPort {
  readonly address: number;
  readonly values: Floats;
}

export const adoptFloats = (port: PortHandle): AdoptedPort => ({
  address: port.address,
  values: adoptPort(port) as Floats,
});

/**
 * An engine that the main thread owns. JavaScript calls it only while it waits for its swap, or if the features are
 * WebAssembly. A failed check must not end the hot thread, so it is kept for the next answer's record.
 */
export class AdoptedEngine implements Engine {
  readonly input: Floats;
  readonly output: Floats;
  readonly streams: boolean;
  readonly addresses: EngineAddresses;
  /** The status of a failed check that is not recorded yet, or 0. */
  failure = 0;
  readonly #stream: AdoptedStream;

  constructor(call: CallHandle, relay: Relay, [input, output]: readonly AdoptedPort[]) {
    this.#stream = new AdoptedStream(call, relay);
    this.input = input.values;
    this.output = output.values;
    this.streams = call.push !== 0;
    this.addresses = { call, input: input.address, output: output.address };
  }

  tick(): TickStatus {
    return this.#call("tick") ?? "ready";
  }

  push(): void {
    this.#call("push");
  }

  prepare(): void {
    this.#call("prepare");
  }

  prepareStep(): boolean {
    return this.#call("prepareStep") ?? false;
  }

  reset(): void {
    this.failure = 0;
    this.#stream.reset();
  }

  #call<Entry extends keyof AdoptedStream>(entry: Entry): ReturnType<AdoptedStream[Entry]> | undefined {
    try {
      return this.#stream[entry]() as ReturnType<AdoptedStream[Entry]>;
    } catch (error) {
      if (!(error instanceof FailedCheck)) throw error;
      this.failure = error.status;
      return undefined;
    }
  }
}
