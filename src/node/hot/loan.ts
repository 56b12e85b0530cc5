import koffi from "koffi";
import { PretickError } from "../../base/errors.ts";
import { isWasm } from "../../base/machine.ts";
import { bytesPer, sizeOf } from "../../base/tensor.ts";
import type { ScoreConfig } from "../../market/pipeline/config.ts";
import type { Engine, Floats, ModelEngine } from "../../market/pipeline/engine.ts";
import { bestArtifact } from "../../runtime/load.ts";
import { ENTRIES, type Manifest, TICK_STATUS } from "../../runtime/manifest.ts";
import { Model } from "../../runtime/model.ts";
import { NativeExecutable } from "../../runtime/native/executable.ts";
import type { TickStatus } from "../../runtime/stream.ts";

/** An engine as another thread can use it, with nothing left to load: shared memory, and addresses. */
export interface Loan {
  readonly input: Floats;
  readonly output: Floats;
  /** The carried states, by name. */
  readonly states: readonly Uint8Array[];
  readonly weights: bigint;
  readonly memory: bigint;
  /** A session has only the first. */
  readonly entries: readonly [tick: bigint, push?: bigint, prepare?: bigint, reset?: bigint];
  readonly score: ScoreConfig;
}

export const statesOf = ({ stream }: Manifest) =>
  (stream?.inputs ?? []).filter(({ role }) => role.kind === "state").sort((a, b) => (a.name < b.name ? -1 : 1));

/** A native model whose engines can be lent. Keep it for as long as a loan is in use. */
export class Lender {
  readonly model: Model;
  readonly manifest: Manifest;
  readonly #executable: NativeExecutable;

  constructor(bundle: Uint8Array) {
    const artifact = bestArtifact(bundle);
    if (isWasm(artifact.manifest.machine.instructionSet))
      throw new PretickError("a node runs native code, and this model has none for this machine");
    this.#executable = new NativeExecutable(artifact);
    this.manifest = artifact.manifest;
    this.model = new Model(this.#executable);
  }

  /** From now on, only the borrower may call the engine. */
  lend({ input, inputName, output }: ModelEngine, score: ScoreConfig): Loan {
    const { library, weights } = this.#executable.requireLoaded();
    const { stream, inputs } = this.manifest;
    const start = input.byteOffset - (stream?.inputs ?? inputs).filter(({ name }) => name === inputName)[0].offset;
    const at = (name: keyof typeof ENTRIES): bigint => library.symbol(ENTRIES[name]);
    return {
      input,
      output,
      states: statesOf(this.manifest).map(
        ({ offset, dtype, dims }) => new Uint8Array(input.buffer, start + offset, sizeOf(dims) * bytesPer(dtype)),
      ),
      weights: weights.address,
      memory: koffi.address(new Uint8Array(input.buffer)) + BigInt(start),
      entries: stream ? [at("tick"), at("push"), at("prepare"), at("reset")] : [at("run")],
      score,
    };
  }
}

type Entry = (weights: bigint, memory: bigint) => number;

const ENTRY = koffi.proto("int32_t", ["void *", "void *"]);

export class BorrowedEngine implements Engine {
  readonly input: Floats;
  readonly output: Floats;
  readonly states: readonly Uint8Array[];
  /** A check in the model's code failed on the last tick, such as that of an index. */
  failed = false;
  readonly #weights: bigint;
  readonly #memory: bigint;
  readonly #tick: Entry;
  readonly #push: Entry | undefined;
  readonly #prepare: Entry | undefined;
  readonly #reset: Entry | undefined;

  constructor({ input, output, states, weights, memory, entries }: Loan) {
    this.input = input;
    this.output = output;
    this.states = states;
    this.#weights = weights;
    this.#memory = memory;
    [this.#tick, this.#push, this.#prepare, this.#reset] = entries.map((address) => koffi.decode(address, ENTRY));
  }

  tick(): TickStatus {
    const status = this.#tick(this.#weights, this.#memory);
    this.failed = status > 0;
    if (this.failed) this.output.fill(Number.NaN);
    return status === TICK_STATUS.warming ? "warming" : "ready";
  }

  push(): void {
    this.#push?.(this.#weights, this.#memory);
  }

  prepare(): void {
    this.#prepare?.(this.#weights, this.#memory);
  }

  reset(): void {
    this.#reset?.(this.#weights, this.#memory);
  }
}
