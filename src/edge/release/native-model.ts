import koffi, { type LibraryHandle } from "koffi";
import { PretickError } from "../../base/errors.ts";
import { isWasm } from "../../base/machine.ts";
import { bytesPer, sizeOf } from "../../base/tensor.ts";
import type { ScoreConfig } from "../../market/pipeline/config.ts";
import type { Floats, ModelEngine } from "../../market/pipeline/engine.ts";
import { bestArtifact } from "../../runtime/load.ts";
import { ENTRIES, type Manifest, RELAY } from "../../runtime/manifest.ts";
import { Model } from "../../runtime/model.ts";
import { NativeExecutable } from "../../runtime/native/executable.ts";
import type { Command, Copy } from "../hot/protocol.ts";

export const statesOf = ({ stream }: Manifest) =>
  (stream?.inputs ?? []).filter(({ role }) => role.kind === "state").sort((a, b) => (a.name < b.name ? -1 : 1));

const addressOf = (array: Floats): number => Number(koffi.address(array));

export interface Lent {
  readonly commands: readonly Command[];
  readonly states: readonly { readonly address: number; readonly bytes: number }[];
}

export const stateCopies = (from: Lent, to: Lent): Copy[] =>
  to.states.map(({ address, bytes }, i) => ({ from: from.states[i].address, to: address, bytes }));

/** A native model whose engines can be lent. Keep it for as long as a loan is in use. */
export class Lender {
  readonly model: Model;
  readonly manifest: Manifest;
  readonly library: LibraryHandle;
  readonly #weights: number;

  constructor(bundle: Uint8Array) {
    const artifact = bestArtifact(bundle);
    if (isWasm(artifact.manifest.machine.instructionSet))
      throw new PretickError("a node runs native code, and this model has none for this machine");
    const executable = new NativeExecutable(artifact);
    const { library, weights } = executable.requireLoaded();
    this.manifest = artifact.manifest;
    this.model = new Model(executable);
    this.library = library;
    this.#weights = Number(weights.address);
  }

  /** The caller keeps the engine for as long as the loan is in use, and does not call it meanwhile. */
  lend({ input, inputName, output }: ModelEngine, { index = 0, minus = -1, threshold }: ScoreConfig): Lent {
    const { stream, inputs } = this.manifest;
    const memory = addressOf(input) - (stream?.inputs ?? inputs).filter(({ name }) => name === inputName)[0].offset;
    const entries = stream ? [ENTRIES.tick, ENTRIES.push, ENTRIES.prepare, ENTRIES.reset] : [ENTRIES.run];
    const [relay, tick, push = 0, prepare = 0, reset = 0] = [RELAY, ...entries].map((name) =>
      Number(this.library.symbol(name)),
    );
    const arrayOf = (array: Floats): Command => ({
      kind: "array",
      address: addressOf(array),
      length: array.length,
      bytesEach: array.BYTES_PER_ELEMENT,
    });
    const loan = { relay, tick, push, prepare, reset, weights: this.#weights, memory, index, minus, threshold };
    return {
      commands: [arrayOf(input), arrayOf(output), { kind: "loan", ...loan }],
      states: statesOf(this.manifest).map(({ offset, dtype, dims }) => ({
        address: memory + offset,
        bytes: sizeOf(dims) * bytesPer(dtype),
      })),
    };
  }
}
