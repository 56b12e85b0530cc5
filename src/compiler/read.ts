// A model's graph and identity, from its bytes. Browsers run this too.
import { PretickError } from "../base/errors.ts";
import { type OnnxOptions, readOnnx } from "../formats/onnx/read.ts";
import { readBooster } from "../formats/trees/read.ts";
import { batchGraph } from "../graph/batch.ts";
import type { ModelGraph } from "../graph/node.ts";
import { rolesOf } from "../passes/stream/roles.ts";
import type { CompileOptions, ReadOptions } from "./options.ts";
import type { ModelFile } from "./source.ts";

export function readGraph(
  { bytes, readExternal }: ModelFile,
  given: ReadOptions,
  featureNames?: OnnxOptions["featureNames"],
): ModelGraph {
  const trees = readBooster(bytes, given);
  if (trees) return trees;
  const { shapes, constants, batch } = given;
  const options = { shapes, constants, readExternal, featureNames };
  try {
    return readOnnx(bytes, { ...options, batch });
  } catch (error) {
    if (batch === undefined || !(error instanceof PretickError)) throw error;
    // The exporter fixed the batch, in the inputs or further in. Any other fault shows again here.
    return batchGraph(readOnnx(bytes, options), batch);
  }
}

/** The SHA-256 that names a stream's model in its snapshots. Stored snapshots depend on it, so it must never change. */
export async function snapshotIdentity(
  files: readonly Uint8Array[],
  graph: ModelGraph,
  options: CompileOptions,
): Promise<string | undefined> {
  const roles = rolesOf(graph, options);
  if (!roles) return undefined;
  const frozen = Object.entries(options.constants ?? {}).map(
    ([name, { data, dims }]) => `${name}=${dims}:${Array.from(data)}`,
  );
  const inputs = graph.inputs.map(({ shape }, i) => `${shape} ${Object.values(roles[i]).join(" ")}`);
  const parts = [...files, ...inputs, ...frozen.sort()].flatMap((part) => [part, "\n"]);
  if (!crypto.subtle) throw new PretickError("compiling a stream needs a secure page: https, or localhost");
  const hash = await crypto.subtle.digest("SHA-256", await new Blob(parts).arrayBuffer());
  return Array.from(new Uint8Array(hash), (byte) => byte.toString(16).padStart(2, "0")).join("");
}
