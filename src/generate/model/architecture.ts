import { z } from "zod";
import { PretickError } from "../../base/errors.ts";
import { range } from "../../base/lists.ts";
import { parseAs } from "./folder.ts";

export type Activation = "gelu" | "geluTanh" | "silu" | "relu";

/** All that the compiled code depends on. Both families are the same decoder, with different parts. */
export interface Architecture {
  readonly family: "gpt2" | "llama";
  readonly layers: number;
  readonly width: number;
  /** Of the feed-forward block. */
  readonly inner: number;
  readonly heads: number;
  readonly keyHeads: number;
  readonly headWidth: number;
  readonly vocabulary: number;
  readonly positions: number;
  readonly epsilon: number;
  readonly activation: Activation;
  readonly biases: { readonly attention: boolean; readonly feedForward: boolean };
  /** The output's weights are the embeddings, unless the file has its own. */
  readonly tied: boolean;
  /** Radians per position, for each pair of a head's channels. Without them, positions have embeddings. */
  readonly rotations?: readonly number[];
}

const ACTIVATIONS = {
  gelu: "gelu",
  gelu_new: "geluTanh",
  gelu_fast: "geluTanh",
  gelu_pytorch_tanh: "geluTanh",
  silu: "silu",
  swish: "silu",
  relu: "relu",
} as const satisfies Record<string, Activation>;

const ACTIVATION = z.enum(Object.keys(ACTIVATIONS) as (keyof typeof ACTIVATIONS)[]);
const upTo = (most: number): z.ZodInt => z.int().min(1).max(most);
const LAYERS = upTo(1024);
const HEADS = upTo(1024);
const WIDTH = upTo(2 ** 17);
const COUNT = upTo(2 ** 24);
const POSITIVE = z.number().positive();

/** What `transformers` heeds in a config of any family. */
const COMMON = z.object({
  architectures: z.array(z.string().regex(/(CausalLM|Model)$/, "It must be a model that predicts tokens")).nullish(),
  is_causal: z.literal(true).nullish(),
  is_encoder_decoder: z.literal(false).nullish(),
  sliding_window: z.null().optional(),
  attention_chunk_size: z.null().optional(),
  layer_types: z.array(z.literal("full_attention")).nullish(),
});

const GPT2 = COMMON.extend({
  n_layer: LAYERS.default(12),
  n_embd: WIDTH.default(768),
  n_inner: WIDTH.nullish(),
  n_head: HEADS.default(12),
  n_positions: COUNT.default(1024),
  vocab_size: COUNT.default(50257),
  layer_norm_epsilon: POSITIVE.default(1e-5),
  activation_function: ACTIVATION.default("gelu_new"),
  tie_word_embeddings: z.boolean().default(true),
  scale_attn_weights: z.literal(true).optional(),
  scale_attn_by_inverse_layer_idx: z.literal(false).optional(),
  add_cross_attention: z.literal(false).optional(),
});

const ROPE_TYPE = z.enum(["default", "linear", "llama3"]).optional();
const ROPE = z.object({
  rope_type: ROPE_TYPE,
  type: ROPE_TYPE,
  rope_theta: POSITIVE.optional(),
  factor: POSITIVE.default(1),
  low_freq_factor: POSITIVE.default(1),
  high_freq_factor: POSITIVE.default(4),
  original_max_position_embeddings: COUNT.optional(),
  partial_rotary_factor: z.literal(1).optional(),
});

const LLAMA = COMMON.extend({
  num_hidden_layers: LAYERS,
  hidden_size: WIDTH,
  intermediate_size: WIDTH,
  num_attention_heads: HEADS,
  num_key_value_heads: HEADS.nullish(),
  head_dim: upTo(1024).nullish(),
  max_position_embeddings: COUNT.default(2048),
  vocab_size: COUNT,
  rms_norm_eps: POSITIVE.default(1e-6),
  hidden_act: ACTIVATION.default("silu"),
  attention_bias: z.boolean().default(false),
  mlp_bias: z.boolean().default(false),
  tie_word_embeddings: z.boolean().default(false),
  rope_theta: POSITIVE.default(10000),
  original_max_position_embeddings: COUNT.nullish(),
  rope_scaling: ROPE.nullish(),
  rope_parameters: ROPE.nullish(),
  partial_rotary_factor: z.literal(1).optional(),
});

function gpt2(config: z.infer<typeof GPT2>): Architecture {
  return {
    family: "gpt2",
    layers: config.n_layer,
    width: config.n_embd,
    inner: config.n_inner ?? 4 * config.n_embd,
    heads: config.n_head,
    keyHeads: config.n_head,
    headWidth: config.n_embd / config.n_head,
    vocabulary: config.vocab_size,
    positions: config.n_positions,
    epsilon: config.layer_norm_epsilon,
    activation: ACTIVATIONS[config.activation_function],
    biases: { attention: true, feedForward: true },
    tied: config.tie_word_embeddings,
  };
}

/** Models stretched to a longer context turn more slowly: all pairs, or in Llama 3 only the slow ones. */
function stretched(rotation: number, rope: z.infer<typeof ROPE>, original: number): number {
  const type = rope.rope_type ?? rope.type;
  if (type !== "llama3") return type === "linear" ? rotation / rope.factor : rotation;
  const turns = (original * rotation) / (2 * Math.PI);
  const kept = Math.min(
    1,
    Math.max(0, (turns - rope.low_freq_factor) / (rope.high_freq_factor - rope.low_freq_factor)),
  );
  return rotation * (kept + (1 - kept) / rope.factor);
}

function llama(config: z.infer<typeof LLAMA>): Architecture {
  const headWidth = config.head_dim ?? config.hidden_size / config.num_attention_heads;
  const rope = config.rope_scaling ?? config.rope_parameters ?? ROPE.parse({});
  const base = rope.rope_theta ?? config.rope_theta;
  const original =
    config.original_max_position_embeddings ?? rope.original_max_position_embeddings ?? config.max_position_embeddings;
  return {
    family: "llama",
    layers: config.num_hidden_layers,
    width: config.hidden_size,
    inner: config.intermediate_size,
    heads: config.num_attention_heads,
    keyHeads: config.num_key_value_heads ?? config.num_attention_heads,
    headWidth,
    vocabulary: config.vocab_size,
    positions: config.max_position_embeddings,
    epsilon: config.rms_norm_eps,
    activation: ACTIVATIONS[config.hidden_act],
    biases: { attention: config.attention_bias, feedForward: config.mlp_bias },
    tied: config.tie_word_embeddings,
    rotations: range(headWidth / 2).map((pair) =>
      Math.fround(stretched(base ** ((-2 * pair) / headWidth), rope, original)),
    ),
  };
}

/** Reads a `config.json`. A setting that would change the result, and that we lack, is refused. */
export function architectureOf(config: Readonly<Record<string, unknown>>, model: string): Architecture {
  const { model_type: type, quantization_config: quantized } = config;
  if (type !== "gpt2" && type !== "llama")
    throw new PretickError(
      `${model} has the architecture ${JSON.stringify(type ?? "unknown")}, and only "gpt2" and "llama" are supported`,
    );
  if (quantized) throw new PretickError(`${model} is quantized already: give the float model, and choose a precision`);
  const what = `the config of ${model}`;
  const found = type === "gpt2" ? gpt2(parseAs(GPT2, config, what)) : llama(parseAs(LLAMA, config, what));
  if (found.headWidth % (found.rotations ? 2 : 1) !== 0 || found.heads % found.keyHeads !== 0)
    throw new PretickError(`in ${what}, the numbers of heads do not divide the width and each other evenly`);
  return found;
}
