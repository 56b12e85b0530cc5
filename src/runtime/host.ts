import { existsSync, readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { PretickError } from "../base/errors.ts";
import {
  GPU,
  INSTRUCTION_SETS,
  type InstructionSet,
  isNative,
  isWasm,
  type Machine,
  MODEST_CACHES,
  type NativeSet,
} from "../base/machine.ts";
import { requireWasmSet } from "./wasm/engine.ts";

const CPU_INFO = "/proc/cpuinfo";
const CACHE_INFO = "/sys/devices/system/cpu/cpu0/cache";

export const readIfPresent = (path: string): string => (existsSync(path) ? readFileSync(path, "utf8").trim() : "");

let cpuInfo: string | undefined;

function cpuField(name: string): string {
  cpuInfo ??= readIfPresent(CPU_INFO);
  return new RegExp(`^${name}\\s*: (.*)$`, "m").exec(cpuInfo)?.[1] ?? "";
}

export const hostCpuName = (): string => cpuField("model name") || process.arch;

/** Tells this kind of processor from others, for caches that several machines share. */
export const hostCpu = (): string => [HOST_PLATFORM, cpuField("model name"), ...hostFeatures()].join();

export const HOST_PLATFORM = `${process.platform}-${process.arch}`;

/** macOS has no /proc, and every Arm processor that it runs on has these. */
const APPLE_FEATURES = ["asimd", "asimddp"];

export const hostFeatures = (): string[] =>
  HOST_PLATFORM === "darwin-arm64" ? APPLE_FEATURES : (cpuField("flags") || cpuField("Features")).split(" ");

export function lackedFeatures(needs: readonly string[]): string[] {
  const present = hostFeatures();
  return needs.filter((feature) => !present.includes(feature));
}

const missingFeatures = (instructionSet: InstructionSet): string[] =>
  lackedFeatures(INSTRUCTION_SETS[instructionSet].features);

/** The native instruction sets that this processor can run, best first. */
export function hostInstructionSets(): NativeSet[] {
  return (Object.keys(INSTRUCTION_SETS) as InstructionSet[]).filter(
    (name): name is NativeSet => isNative(name) && missingFeatures(name).length === 0,
  );
}

function requireInstructionSet(instructionSet: InstructionSet): void {
  if (isWasm(instructionSet)) requireWasmSet(instructionSet);
  const missing = missingFeatures(instructionSet);
  if (missing.length === 0) return;
  throw new PretickError(
    `this CPU cannot run ${instructionSet} code: it lacks ${missing.join(", ")}. Use ${hostInstructionSets().join(" or ")}`,
  );
}

function hostCaches(): Machine["caches"] {
  const bytesByLevel = new Map<string, number>();
  for (const cache of existsSync(CACHE_INFO) ? readdirSync(CACHE_INFO) : []) {
    const [level, type, size] = ["level", "type", "size"].map((field) => readIfPresent(join(CACHE_INFO, cache, field)));
    if (size && type !== "Instruction") bytesByLevel.set(level, Number.parseInt(size, 10) << 10);
  }
  const l1 = bytesByLevel.get("1") || MODEST_CACHES.l1;
  const l2 = bytesByLevel.get("2") || MODEST_CACHES.l2;
  return { l1, l2, l3: bytesByLevel.get("3") || Math.max(l2, MODEST_CACHES.l3) };
}

/** What to plan for when building for another machine: this one's caches if it could be that machine, or modest ones. */
export function targetMachine(instructionSet: InstructionSet): Machine {
  if (instructionSet === "cuda") return GPU;
  return { instructionSet, caches: missingFeatures(instructionSet).length === 0 ? hostCaches() : MODEST_CACHES };
}

/** This machine, with its best instruction set unless another is asked for. */
export function hostMachine(instructionSet: InstructionSet = hostInstructionSets()[0]): Machine {
  requireInstructionSet(instructionSet);
  return targetMachine(instructionSet);
}
