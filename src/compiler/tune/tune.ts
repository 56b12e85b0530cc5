// Turns the option `tune` into what a build goes by.
import { PretickError } from "../../base/errors.ts";
import { isNative, type NativeSet } from "../../base/machine.ts";
import type { Chooser } from "../../kernels/chooser.ts";
import { runPasses } from "../../passes/order.ts";
import { hostInstructionSets } from "../../runtime/host.ts";
import type { Tuning } from "../../runtime/manifest.ts";
import { printC } from "../../targets/c/print.ts";
import type { Backend } from "../backend.ts";
import type { Cache } from "../cache.ts";
import type { DescribedGraph } from "../describe.ts";
import { cachedValue } from "../fingerprint.ts";
import type { BuildOptions } from "../options.ts";
import { buildProgram } from "../program.ts";
import { assemble, type TranslateOptions } from "../translate.ts";
import { Decisions } from "./decisions.ts";
import { type TunedTarget, tuningsIn } from "./stored.ts";
import { Tuner } from "./tuner.ts";

const DEFAULT_SECONDS = 60;

export type GraphBuildOptions = BuildOptions &
  Omit<TranslateOptions, "machine"> & {
    /** Stands in for `tune`, when a tuned model is built again. */
    readonly tuned?: TunedTarget;
    /** Gives each native artifact its `source`. */
    readonly keepSource?: boolean;
  };

/** For each backend, the options to assemble with. Of several, those that cannot run here are left as usual. */
export async function tunedOptions(
  graph: DescribedGraph,
  options: GraphBuildOptions,
  backends: readonly Backend[],
  cache?: Cache,
): Promise<TranslateOptions[]> {
  const { tune, tuned } = options;
  const found = tuned
    ? [tuned]
    : typeof tune === "string"
      ? tuningsIn(tune)
      : await measure(graph, options, backends, cache);
  const assembling = backends.map(({ machine }): TranslateOptions => {
    const own = found.find((target) => target.machine.instructionSet === machine.instructionSet);
    return { ...options, machine, ...own, chooser: own && new Decisions(own.tuning.choices) };
  });
  if (typeof tune === "string" && !tuned) requireFit(graph, assembling, tune);
  return assembling;
}

async function measure(
  graph: DescribedGraph,
  options: GraphBuildOptions,
  backends: readonly Backend[],
  cache?: Cache,
): Promise<TunedTarget[]> {
  if (!options.tune) return [];
  const here = backends.filter(
    ({ machine: { instructionSet: set } }) => isNative(set) && hostInstructionSets().includes(set),
  );
  if (here.length === 0)
    throw new PretickError("tuning times native code on this processor, and no target is such: tune where it will run");
  const seconds = (options.tune === true ? DEFAULT_SECONDS : Number(options.tune)) / here.length;
  const found: TunedTarget[] = [];
  for (const backend of here)
    found.push({ machine: backend.machine, tuning: await tuningFor(graph, options, backend, seconds, cache) });
  return found;
}

/** The cache knows a model by its usual code, so one that differs only in its weights need not be tuned again. */
function tuningFor(
  graph: DescribedGraph,
  options: GraphBuildOptions,
  backend: Backend,
  seconds: number,
  cache?: Cache,
): Promise<Tuning> {
  const { machine, toolchain } = backend;
  const optimized = options.optimized?.(machine) ?? runPasses("optimize", graph, { ...options, machine });
  const assembleWith = (chooser?: Chooser, profile = false) =>
    assemble(graph, { ...options, machine, optimized: () => optimized, predict: false, chooser, profile });
  const build = async (chooser: Chooser, profile: boolean) => {
    const { program, manifest, weights } = assembleWith(chooser, profile);
    const artifact = { ...(await buildProgram(program, backend)), manifest, weights };
    return { artifact, counted: program.profile?.reports };
  };
  const { sources } = printC(assembleWith().program, machine.instructionSet as NativeSet);
  const key = { kind: "tuning", parts: [JSON.stringify([machine, seconds]), ...sources], toolchain };
  return cachedValue(cache, key, () => new Tuner({ ...options, seconds, build }).run());
}

function requireFit(graph: DescribedGraph, assembling: readonly TranslateOptions[], path: string): void {
  const tuned = assembling.filter(({ tuning }) => tuning);
  if (tuned.length === 0) throw new PretickError(`${path} was tuned for another instruction set`);
  for (const options of tuned) {
    const choices = options.tuning?.choices ?? {};
    const chooser = new Decisions(choices);
    assemble(graph, { ...options, predict: false, chooser });
    if (chooser.followed.size < Object.keys(choices).length)
      throw new PretickError(`${path} was tuned for other shapes, other options or another Pretick: tune again`);
  }
}
