import { isGpu, isWasm } from "../base/machine.ts";
import type { Artifact } from "./bundle.ts";
import type { Executable } from "./executable.ts";
import { saveBundle } from "./files.ts";
import { Model } from "./model.ts";
import { NativeExecutable } from "./native/executable.ts";
import { GpuExecutable } from "./native/gpu.ts";
import type { LateBuilder } from "./predictor.ts";
import { WasmExecutable } from "./wasm/executable.ts";

/** Loads built code of any backend, in Node. */
export async function startExecutable(artifact: Artifact, pin?: readonly number[]): Promise<Executable> {
  const { machine } = artifact.manifest;
  if (isWasm(machine.instructionSet)) return WasmExecutable.load(artifact, saveBundle);
  return isGpu(machine) ? new GpuExecutable(artifact) : new NativeExecutable(artifact, pin);
}

export async function startModel(artifact: Artifact, pin?: readonly number[], builder?: LateBuilder): Promise<Model> {
  return new Model(await startExecutable(artifact, pin), builder);
}
