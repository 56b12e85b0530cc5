// The process that `BatchProofs` starts.
import { defined } from "../base/errors.ts";
import { readGraph } from "../compiler/read.ts";
import { type ModelFile, modelFileOf } from "../compiler/source.ts";
import type { Graph } from "../graph/node.ts";
import { separatesSamples } from "../graph/samples.ts";
import { serveParent } from "../service/subprocess.ts";
import type { Prover } from "./proofs.ts";

let model: { readonly file: ModelFile; readonly single: Graph } | undefined;

serveParent({
  open(contents, options) {
    const file = modelFileOf(contents);
    model = { file, single: readGraph(file, options) };
  },

  prove(options, size) {
    const { file, single } = defined(model);
    const whole = readGraph(file, options);
    const isStack = (side: keyof Graph, i: number): boolean =>
      whole[side][i].shape[0] === size * single[side][i].shape[0];
    return (
      whole.outputs.every((_, i) => isStack("outputs", i)) &&
      whole.inputs.every(({ shape }, i) => isStack("inputs", i) || `${shape}` === `${single.inputs[i].shape}`) &&
      separatesSamples(single, whole, size)
    );
  },
} satisfies Prover);
