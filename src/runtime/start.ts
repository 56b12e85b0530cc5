import { isWasm } from "../base/machine.ts";
import type { Artifact } from "./bundle.ts";
import type { Executable } from "./executable.ts";
import { saveBundle } from "./files.ts";
import { Model } from "./model.ts";
import { NativeExecutable } from "./native/executable.ts";
import type { LateBuilder } from "./predictor.ts";
import { WasmExecutable } from "./wasm/executable.ts";

/** Loads built code of either backend, in Node. */
export async function startExecutable(artifact: Artifact, pin?: readonly number[]): Promise<Executable> {
  return isWasm(artifact.manifest.machine.instructionSet)
    ? WasmExecutable.load(artifact, saveBundle)
    : new NativeExecutable(artifact, pin);
}

export async function startModel(artifact: Artifact, pin?: readonly number[], builder?: LateBuilder): Promise<Model> {
  return new Model(await startExecutable(artifact, pin), builder);
}
