import { PretickError } from "../base/errors.ts";
import { backendOf, type InstructionSet, isWasm } from "../base/machine.ts";
import type { Artifact, Targeted } from "./bundle.ts";
import type { LoadOptions } from "./options.ts";
import { engineInstructionSets } from "./wasm/engine.ts";

/** Why an artifact cannot run here, if it cannot. */
type Obstacle = (artifact: Artifact<Targeted>) => string | undefined;

const nameOf = ({ manifest }: Artifact<Targeted>): InstructionSet => manifest.machine.instructionSet;

/** The artifacts for one instruction set or backend, or all. */
export function artifactsFor<Built extends Artifact<Targeted>>(
  artifacts: readonly Built[],
  instructionSet?: string,
  backend?: string,
): Built[] {
  const isWanted = (name: InstructionSet): boolean =>
    (instructionSet ?? name) === name && (backend ?? backendOf(name)) === backendOf(name);
  const offered = artifacts.filter((artifact) => isWanted(nameOf(artifact)));
  if (offered.length > 0) return offered;
  const present = artifacts.map(nameOf).join(", ");
  throw new PretickError(`this bundle has no ${instructionSet ?? backend} code, only ${present}`);
}

/** The first artifact that can run here. Native code comes before WebAssembly in a bundle. */
export function choose<Built extends Artifact<Targeted>>(
  artifacts: readonly Built[],
  options: LoadOptions,
  obstacleToNative: Obstacle,
): Built {
  const obstacleTo: Obstacle = (artifact) => {
    const name = nameOf(artifact);
    if (!isWasm(name)) return obstacleToNative(artifact);
    return engineInstructionSets().includes(name) ? undefined : "needs a newer JavaScript engine";
  };
  const asked = artifactsFor(artifacts, options.instructionSet, options.backend);
  // Neither a GPU nor a CPU stands in for the other unasked.
  const forCpus = asked.filter((artifact) => nameOf(artifact) !== "cuda");
  const offered = forCpus.length > 0 ? forCpus : asked;
  const best = offered.find((artifact) => obstacleTo(artifact) === undefined);
  if (best) return best;
  const reasons = offered.map((artifact) => `its ${nameOf(artifact)} code ${obstacleTo(artifact)}`);
  throw new PretickError(`this machine cannot run this bundle: ${reasons.join("; ")}. Build it with another --target`);
}
