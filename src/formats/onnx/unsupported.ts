// What to tell a user whose model has an operator that is not supported.
import { FIXED_SHAPE_ADVICE } from "./selection.ts";

const ADVICE: readonly (readonly [RegExp, string])[] = [
  [
    /^(Random(Normal|Uniform)(Like)?|Bernoulli|Multinomial|com\.microsoft\.Sampling)$/,
    "draws random numbers: export the deterministic model, in evaluation mode (for a policy, its mean or its most likely action), and sample from its outputs",
  ],
  [
    /^(Unique|NonMaxSuppression)$/,
    `gives a length that depends on data: do it outside the model, or ${FIXED_SHAPE_ADVICE}`,
  ],
  [
    /^(String\w+|RegexFullMatch|TfIdfVectorizer|com\.microsoft\.Tokenizer)$/,
    "works on text: turn the text into numbers before the model",
  ],
  [
    /^ai\.onnx\.ml\.(DictVectorizer|CastMap)$/,
    "takes a dictionary: export the model with a tensor of features as its input",
  ],
  [
    /^(org\.pytorch\.|aten\.|prim\.|pkg\.torch|ATen$|com\.microsoft\.PythonOp$)/,
    "is a call into PyTorch that the exporter did not translate: export with dynamo=True and a later opset, or write that step with other functions",
  ],
  [
    /^com\.microsoft\.nchwc\./,
    "shows that ONNX Runtime has laid out these weights for the processor that saved them, which the file does not name: compile the original model, or save it again at the level ORT_ENABLE_EXTENDED",
  ],
  [
    /^com\.microsoft\./,
    "is ONNX Runtime's own: give the model as it was before ONNX Runtime optimized it, or save it at the level ORT_ENABLE_BASIC",
  ],
  [
    /^(Log1p|Expm1|LogCumSumExp|(Swi|Ge)GLU|GroupedMatMul|LinearAttention|CausalConvWithState|ai\.onnx\.preview\.FlexAttention)$/,
    "is a recent addition to ONNX: export with opset 23 or earlier, where it is written with other operators",
  ],
  [
    /^(NegativeLogLikelihoodLoss|SoftmaxCrossEntropyLoss)$/,
    "is a loss: export the model without its labels, so that it returns its predictions",
  ],
  [/^Det$/, "is a determinant: write out that of a small matrix as sums of products, or pass it in as an input"],
  [/^MelWeightMatrix$/, "builds a filter bank: store the matrix in the model as a constant"],
  [/^ai\.onnx\.(preview\.)?training\./, "is a step of training: export the model for inference"],
];

/** Names every operator that is missing, so that the user does not meet them one export at a time. */
export function unsupportedOperators(first: string, others: readonly string[]): string {
  const also = others.length > 0 ? `, nor ${others.length > 1 ? "are" : "is"} ${others.join(", ")}` : "";
  const advice = new Map<string, string>();
  for (const name of [first, ...others]) {
    const text = ADVICE.find(([names]) => names.test(name))?.[1];
    if (!advice.has(text ?? ""))
      advice.set(text ?? "", text ? `${name} ${text}` : "export the model with the operators in docs/operators.md");
  }
  return [`this operator is not supported${also}`, ...advice.values()].join("; ");
}
