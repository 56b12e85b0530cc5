// Decides, for each size of batch, whether the server may run it sample by sample.
import { PretickError } from "../base/errors.ts";
import { sibling } from "../base/sibling.ts";
import type { CompileOptions } from "../compiler/options.ts";
import type { ModelContents } from "../compiler/source.ts";
import { COMPILING, Subprocess } from "../service/subprocess.ts";
import { overloaded } from "./queue.ts";

export type Prover = {
  /** Takes the options for one sample. */
  open(files: ModelContents, options: CompileOptions): void;
  /** Whether a batch is its samples' inputs end to end, and gives their own outputs end to end. */
  prove(options: CompileOptions, size: number): boolean;
};

const MAX_WAITING = 256;
const IDLE_MILLIS = 60_000;

/**
 * For each size of batch, whether the model's graph shows that it can run sample by sample. Reading a graph may take
 * long, so another process does it, which stays while new sizes keep coming.
 */
export class BatchProofs {
  readonly #files: ModelContents;
  readonly #optionsFor: (size: number) => CompileOptions;
  readonly #stopping: AbortSignal;
  readonly #verdicts = new Map<number, boolean | Promise<boolean>>();
  #prover: Subprocess<Prover> | undefined;
  #idle: NodeJS.Timeout | undefined;

  constructor(files: ModelContents, optionsFor: (size: number) => CompileOptions, stopping: AbortSignal) {
    this.#files = files;
    this.#optionsFor = optionsFor;
    this.#stopping = stopping;
  }

  separates(size: number): boolean | Promise<boolean> {
    const known = this.#verdicts.get(size);
    if (known !== undefined) return known;
    if (this.#stopping.aborted) throw new PretickError("the server is stopping");
    if ((this.#prover?.backlog ?? 0) >= MAX_WAITING) throw overloaded("too many new sizes of batch are being checked");
    const verdict = this.#prove(size);
    this.#verdicts.set(size, verdict);
    return verdict;
  }

  async #prove(size: number): Promise<boolean> {
    clearTimeout(this.#idle);
    const prover = this.#prover ?? this.#start();
    try {
      const verdict = await prover.call(COMPILING.seconds, "prove", this.#optionsFor(size), size);
      this.#verdicts.set(size, verdict);
      return verdict;
    } catch {
      // Without a proof the batch is compiled whole, which reports any fault of the model. The process may have died.
      this.#verdicts.delete(size);
      if (prover === this.#prover && prover.backlog === 0) this.#stop();
      return false;
    } finally {
      if (this.#prover?.backlog === 0) this.#idle = setTimeout(this.#stop, IDLE_MILLIS).unref();
    }
  }

  #start(): Subprocess<Prover> {
    this.#prover = new Subprocess<Prover>(sibling("./prover", import.meta.url), COMPILING.niceness);
    this.#stopping.addEventListener("abort", this.#stop);
    // If this fails, so does each proof.
    this.#prover.call(COMPILING.seconds, "open", this.#files, this.#optionsFor(1)).catch(() => {});
    return this.#prover;
  }

  readonly #stop = (): void => {
    clearTimeout(this.#idle);
    this.#stopping.removeEventListener("abort", this.#stop);
    this.#prover?.close();
    this.#prover = undefined;
  };
}
