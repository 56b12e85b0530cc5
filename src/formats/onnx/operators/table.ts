// Every supported operator, by name.
import type { Family, Lowering } from "../call.ts";
import { activations } from "./activations.ts";
import { arithmetic } from "./arithmetic.ts";
import { attentions } from "./attentions.ts";
import { classical } from "./classical.ts";
import { containers } from "./containers.ts";
import { control } from "./control.ts";
import { convolutions } from "./convolutions.ts";
import { encoders } from "./encoders.ts";
import { ensembles } from "./ensembles.ts";
import { indexing } from "./indexing.ts";
import { layout } from "./layout.ts";
import { masks } from "./masks.ts";
import { normalizations } from "./normalizations.ts";
import { fusedLayers } from "./onnxruntime/fused.ts";
import { quantizedLayers } from "./onnxruntime/quantized.ts";
import { transformerLayers } from "./onnxruntime/transformers.ts";
import { packedWeights } from "./onnxruntime/weights.ts";
import { pools } from "./pools.ts";
import { products } from "./products.ts";
import { quantized } from "./quantized.ts";
import { recurrent } from "./recurrent.ts";
import { reductions } from "./reductions.ts";
import { resampling } from "./resampling.ts";
import { signals } from "./signals.ts";
import { sources } from "./sources.ts";
import { supportVectors } from "./support-vectors.ts";

export const FAMILIES: readonly Family[] = [
  arithmetic,
  activations,
  sources,
  layout,
  indexing,
  masks,
  reductions,
  products,
  convolutions,
  pools,
  normalizations,
  recurrent,
  attentions,
  resampling,
  signals,
  control,
  containers,
  quantized,
  fusedLayers,
  transformerLayers,
  quantizedLayers,
  packedWeights,
  classical,
  encoders,
  supportVectors,
  ensembles,
];

/** Every supported operator, by its qualified name. */
export const OPERATORS: ReadonlyMap<string, Lowering> = new Map(
  FAMILIES.flatMap(({ operators }) => Object.entries(operators)),
);
