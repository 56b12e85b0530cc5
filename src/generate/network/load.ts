import { PretickError } from "../../base/errors.ts";
import { getOrAdd } from "../../base/lists.ts";
import { type InstructionSet, isNative } from "../../base/machine.ts";
import { type Backend, chooseBackend } from "../../compiler/backend.ts";
import { Cache, digest, entryName } from "../../compiler/cache.ts";
import { cachedValue, fingerprint, ownCodeChanged } from "../../compiler/fingerprint.ts";
import { openLibrary, startThreads } from "../../runtime/native/library.ts";
import { allocateSession } from "../../runtime/native/memory.ts";
import type { WeightFiles } from "../model/checkpoint.ts";
import type { OnProgress } from "../model/hub.ts";
import { Network, type Workspace } from "./network.ts";
import { isInteger, type NetworkLayout, type NetworkPlan } from "./plan.ts";
import { SAMPLE } from "./sample.ts";
import { WeightWriter } from "./weights.ts";

export interface NetworkOptions {
  readonly threads: number;
  readonly instructionSet?: InstructionSet;
  readonly cache?: string | boolean;
  readonly onProgress?: OnProgress;
}

export interface NetworkSpec {
  readonly checkpoint: WeightFiles;
  readonly plan: NetworkPlan;
}

export interface Networks {
  readonly networks: readonly Network[];
  unload(): void;
}

interface LoadContext extends Backend, Pick<NetworkOptions, "threads" | "onProgress"> {
  readonly cache?: Cache;
}

interface Compiled {
  readonly code: Uint8Array;
  readonly layouts: readonly NetworkLayout[];
}

function compile(plans: readonly NetworkPlan[], context: LoadContext): Promise<Compiled> {
  const { machine, threads, toolchain, cache, onProgress } = context;
  const key = { kind: "networks", parts: [JSON.stringify([plans, machine, threads])], toolchain };
  return cachedValue(cache, key, async () => {
    onProgress?.({ done: 0, doing: "compiling" });
    // A cache hit need not load the compiler.
    const { assembleNetworks } = await import("./translate.ts");
    const { buildProgram } = await import("../../compiler/program.ts");
    const { program, layouts } = assembleNetworks(plans, machine, threads);
    const { code } = await buildProgram(program, context);
    return { code, layouts };
  });
}

/** Floats are laid out about as fast as they are read. Integers are rounded twice, around a survey, and are cached. */
async function fill(network: Network, { machine, toolchain, cache, onProgress }: LoadContext): Promise<void> {
  const { checkpoint, plan, layout, weights } = network;
  const writer = new WeightWriter(checkpoint, plan, layout, machine, weights.bytes);
  const report = (doing: string) => (done: number) => onProgress?.({ done, doing: `${doing} ${checkpoint.name}` });
  if (!isInteger(plan.precision)) return writer.write(undefined, report("reading"));

  const tokens = checkpoint.tokenizer.encode(SAMPLE).filter((token) => token < plan.architecture.vocabulary);
  const sample = tokens.slice(0, plan.context);
  const key = JSON.stringify([plan.architecture, plan.precision, layout.weights, machine, sample]);
  const name = entryName(digest(key, checkpoint.tensors.version, fingerprint(toolchain)), "weights");
  const given = weights.bytes.subarray(layout.constants.length);
  const cached = await cache?.read(name);
  if (cached) return given.set(cached);
  writer.write(undefined, report("surveying"));
  writer.write(network.survey(sample), report("quantizing"));
  if (!ownCodeChanged()) await cache?.write(name, given);
}

/** Compiles the networks into one library, or takes that from the cache, and gives each its weights. */
export async function loadNetworks(specs: readonly NetworkSpec[], options: NetworkOptions): Promise<Networks> {
  const { instructionSet, threads, onProgress } = options;
  if (instructionSet && !isNative(instructionSet))
    throw new PretickError("generating text needs native code, not WebAssembly or a GPU");
  const backend = await chooseBackend({ backend: "native", instructionSet });
  const context = { ...backend, threads, onProgress, cache: await Cache.open(options.cache) };
  const plans = specs.map(({ plan }) => plan);
  const { code, layouts } = await compile(plans, context);
  const library = openLibrary(code);
  try {
    if (threads > 1) startThreads(library);
    const workspaces = new Map<WeightFiles, Workspace>();
    const networks = specs.map(({ checkpoint, plan }, i) => {
      const sharing = layouts.filter((_, other) => specs[other].checkpoint === checkpoint);
      const bytes = Math.max(...sharing.map(({ memoryBytes }) => memoryBytes));
      const workspace = getOrAdd(workspaces, checkpoint, () => ({ memory: allocateSession(bytes), tokens: [] }));
      return new Network(checkpoint, plan, layouts[i], library, i, workspace);
    });
    for (const network of networks) await fill(network, context);
    return { networks, unload: () => library.unload() };
  } catch (error) {
    library.unload();
    throw error;
  }
}
