// Most models never meet `predict`, so its code is compiled when it is first wanted.
import { isWasm } from "../base/machine.ts";
import type { Artifact } from "../runtime/bundle.ts";
import type { LateBuilder } from "../runtime/predictor.ts";
import { startExecutable } from "../runtime/start.ts";
import type { BuildOptions } from "./options.ts";

/** `rebuild` is to build the model of `artifact` again, with the option `predict`. */
export function lateBuilder(
  { manifest }: Artifact,
  { predict, pin }: BuildOptions,
  rebuild: () => Promise<Artifact>,
  seriesRefusal: LateBuilder["seriesRefusal"] = async () => undefined,
): LateBuilder {
  const hasState = manifest.stream?.logs.length === 0;
  if (predict !== undefined || hasState || isWasm(manifest.machine.instructionSet)) return { seriesRefusal };
  return { seriesRefusal, withBlocks: async () => startExecutable(await rebuild(), pin) };
}
