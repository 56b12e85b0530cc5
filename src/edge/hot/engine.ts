import type { Engine, Floats } from "../../market/pipeline/engine.ts";
import { FailedCheck } from "../../runtime/executable.ts";
import type { AdoptedStream } from "../../runtime/native/handle.ts";
import type { TickStatus } from "../../runtime/stream.ts";

/** An engine that the main thread owns. A failed check must not end the hot thread, so it is kept for the tick's record. */
export class AdoptedEngine implements Engine {
  readonly input: Floats;
  readonly output: Floats;
  /** The status of the check that failed in the last tick, or in the work before it; or 0. */
  failure = 0;
  #unreported = 0;
  readonly #stream: AdoptedStream;

  constructor(stream: AdoptedStream, [input, output]: readonly Floats[]) {
    this.#stream = stream;
    this.input = input;
    this.output = output;
  }

  tick(): TickStatus {
    let status: TickStatus = "ready";
    try {
      status = this.#stream.tick();
    } catch (error) {
      this.#keep(error);
    }
    this.failure = this.#unreported;
    if (this.failure === 0) return status === "warming" ? status : "ready";
    this.#unreported = 0;
    this.output.fill(Number.NaN);
    return "ready";
  }

  push(): void {
    try {
      this.#stream.push();
    } catch (error) {
      this.#keep(error);
    }
  }

  prepare(): void {
    try {
      this.#stream.prepare();
    } catch (error) {
      this.#keep(error);
    }
  }

  reset(): void {
    this.#unreported = 0;
    this.#stream.reset();
  }

  #keep(error: unknown): void {
    if (!(error instanceof FailedCheck)) throw error;
    this.#unreported = error.status;
  }
}
