// Compiles CUDA with NVIDIA's NVRTC library, which needs no GPU.
import { once } from "node:events";
import { existsSync, readdirSync } from "node:fs";
import { createRequire } from "node:module";
import { dirname, join } from "node:path";
import { Worker } from "node:worker_threads";
import koffi, { type LibraryHandle } from "koffi";
import { PretickError } from "../../base/errors.ts";

export interface Nvrtc {
  readonly path: string;
  readonly version: string;
  /** Such as 90 for an H100. */
  readonly architectures: readonly number[];
}

export interface CompiledCuda {
  readonly cubin: Uint8Array;
  /** Ends in a zero. A driver can compile it for a later GPU. */
  readonly ptx: Uint8Array;
  /** The assembler's report on registers, spills and shared memory. */
  readonly log: string;
}

/** The A100 and its desktop kin, the Jetson Orin, and the H100. */
const USUAL_ARCHITECTURES = [80, 87, 90];
const NAMES = ["libnvrtc.so.13", "libnvrtc.so.12", "/usr/local/cuda/lib64/libnvrtc.so"];
/** Kernels say where to fuse a multiply and an add, and denormals count as zero, as on a CPU. */
const OPTIONS = ["--fmad=false", "--ftz=true", "--prec-div=true", "--prec-sqrt=true", "--ptxas-options=-v"];
const COMPUTE_CAPABILITY = { major: 75, minor: 76 };

const libraries = new Map<string, LibraryHandle | undefined>();

function open(path: string): LibraryHandle | undefined {
  if (libraries.has(path)) return libraries.get(path);
  try {
    libraries.set(path, koffi.load(path));
  } catch {
    return undefined;
  }
  // It opens its built-ins by name, which finds them outside the system's folders only if they are loaded already.
  if (existsSync(path))
    for (const file of readdirSync(dirname(path)))
      if (file.startsWith("libnvrtc-builtins.so.")) open(join(dirname(path), file));
  return libraries.get(path);
}

/** That of this machine's first GPU, if it has one. */
function hostArchitecture(): number | undefined {
  const driver = open("libcuda.so.1");
  if (driver?.func("int cuInit(unsigned)")(0) !== 0) return undefined;
  const attribute = driver.func("int cuDeviceGetAttribute(int *, int, int)");
  const [major, minor] = [new Int32Array(1), new Int32Array(1)];
  const failed = attribute(major, COMPUTE_CAPABILITY.major, 0) || attribute(minor, COMPUTE_CAPABILITY.minor, 0);
  return failed ? undefined : 10 * major[0] + minor[0];
}

function architecturesFor(isForHere: boolean): number[] {
  const named = process.env.PRETICK_CUDA_ARCHITECTURES?.trim();
  if (!named) return [(isForHere && hostArchitecture()) || USUAL_ARCHITECTURES].flat();
  return named.split(/[\s,;]+/).map((name) => {
    const [, major, minor] = /^(?:sm_)?([7-9]|[1-9]\d)\.?(\d)$/i.exec(name) ?? [];
    if (major) return Number(major + minor);
    throw new PretickError(`PRETICK_CUDA_ARCHITECTURES takes a list such as sm_87,sm_90, from sm_70 on, not "${name}"`);
  });
}

export function findNvrtc(isForHere: boolean): Nvrtc {
  const given = process.env.PRETICK_NVRTC?.trim();
  const path = (given ? [given] : NAMES).find(open);
  if (!path)
    throw new PretickError(
      `compiling for a GPU needs NVIDIA's NVRTC library, and ${given ? `${given} does not load` : "there is none"}. ` +
        "It comes with the CUDA toolkit, and with `pip install nvidia-cuda-nvrtc`: give the path of libnvrtc.so in PRETICK_NVRTC",
    );
  const [major, minor] = [new Int32Array(1), new Int32Array(1)];
  open(path)?.func("int nvrtcVersion(int *, int *)")(major, minor);
  return { path, version: `${major[0]}.${minor[0]}`, architectures: architecturesFor(isForHere) };
}

/** The compiler needs a far larger stack than koffi gives an asynchronous call, so each runs on a thread of its own. */
const COMPILE = `const { parentPort, workerData: { koffi, path, program, options } } = require("node:worker_threads");
const { config, load } = require(koffi);
config({ sync_stack_size: 16 << 20 });
const compile = load(path).func("int nvrtcCompileProgram(uintptr_t, int, const char **)");
parentPort.postMessage(compile(program, options.length, options));`;

export async function compileCuda({ path }: Nvrtc, source: string, architecture: number): Promise<CompiledCuda> {
  const library = open(path) as LibraryHandle;
  const handle = new BigUint64Array(1);
  const create = library.func("int nvrtcCreateProgram(void *, const char *, const char *, int, void *, void *)");
  if (create(handle, source, "model.cu", 0, null, null) !== 0) throw new PretickError("NVRTC is short of memory");
  const read = (what: string): Buffer => {
    const size = new BigUint64Array(1);
    library.func(`int nvrtcGet${what}Size(uintptr_t, void *)`)(handle[0], size);
    const bytes = Buffer.alloc(Number(size[0]));
    library.func(`int nvrtcGet${what}(uintptr_t, void *)`)(handle[0], bytes);
    return bytes;
  };
  try {
    const options = [`--gpu-architecture=sm_${architecture}`, ...OPTIONS];
    const workerData = { koffi: createRequire(import.meta.url).resolve("koffi"), path, program: handle[0], options };
    const [status] = await once(new Worker(COMPILE, { eval: true, execArgv: [], workerData }), "message");
    const log = read("ProgramLog").toString().replace(/\0$/, "");
    if (status !== 0) throw new PretickError(`NVRTC failed for sm_${architecture}. ${log.slice(0, 4000).trim()}`);
    return { cubin: read("CUBIN"), ptx: read("PTX"), log };
  } finally {
    library.func("int nvrtcDestroyProgram(void *)")(handle);
  }
}
