import { GPU, type InstructionSet, isGpu, isWasm, type Machine } from "../base/machine.ts";
import { hostMachine, targetMachine } from "../runtime/host.ts";
import { requireWasmSet } from "../runtime/wasm/engine.ts";
import { findToolchain, findToolchainFor, NoCompiler, type Toolchain } from "../targets/c/toolchain.ts";
import { findNvrtc, type Nvrtc } from "../targets/cuda/nvrtc.ts";
import { type BuildOptions, instructionSetFor } from "./options.ts";

/** What to build for, and with. WebAssembly needs no tool. */
export interface Backend {
  readonly machine: Machine;
  readonly toolchain?: Toolchain;
  /** For a GPU, whose calls a small native library passes on. */
  readonly nvrtc?: Nvrtc;
}

const gpuBackend = async (isForHere: boolean): Promise<Backend> => ({
  machine: GPU,
  nvrtc: findNvrtc(isForHere),
  toolchain: await findToolchain(),
});

/** For an instruction set that need not run here. */
export async function backendForTarget(target: InstructionSet): Promise<Backend> {
  if (target === "cuda") return gpuBackend(false);
  return { machine: targetMachine(target), toolchain: isWasm(target) ? undefined : await findToolchainFor(target) };
}

let warned = false;

/** For this machine: native code unless told otherwise, or unless there is no C compiler and no option insists on one. */
export async function chooseBackend(options: BuildOptions): Promise<Backend> {
  const machine = hostMachine(instructionSetFor(options));
  if (isWasm(machine.instructionSet)) return { machine };
  if (isGpu(machine)) return gpuBackend(true);
  try {
    return { machine, toolchain: await findToolchain() };
  } catch (error) {
    const { backend, instructionSet, threads = 1, profile, tune } = options;
    if (!(error instanceof NoCompiler) || backend || instructionSet || threads > 1 || profile || tune) throw error;
    if (!warned) console.warn("pretick: found no C compiler, so using WebAssembly, which is slower than native code");
    warned = true;
    return { machine: hostMachine(requireWasmSet()) };
  }
}
