import { existsSync, statSync } from "node:fs";
import { join } from "node:path";
import { PretickError } from "../../base/errors.ts";
import { unique } from "../../base/lists.ts";
import { Safetensors } from "../../formats/safetensors.ts";
import type { LinearName, NormName } from "../network/plan.ts";
import { type Architecture, architectureOf } from "./architecture.ts";
import { FILES, readJson, refuseMissing, shardsIn } from "./folder.ts";
import { type Generation, generationOf } from "./generation.ts";
import { Tokenizer } from "./tokenizer.ts";

/** A product's weights. A column has one for each input. */
export interface Matrix {
  readonly columns: number;
  readonly depth: number;
  readonly bias: Float32Array;
  /** Calls `visit` on each column in turn. The array is its to change, but not to keep. */
  forEach(visit: (column: Float32Array, index: number) => void): void;
}

const GPT2_NAMES = {
  attentionNorm: "h.#.ln_1",
  feedForwardNorm: "h.#.ln_2",
  finalNorm: "ln_f",
  attend: "h.#.attn.c_attn",
  mix: "h.#.attn.c_proj",
  gate: "",
  up: "h.#.mlp.c_fc",
  down: "h.#.mlp.c_proj",
  embeddings: "wte",
};

const LLAMA_NAMES: typeof GPT2_NAMES = {
  attentionNorm: "layers.#.input_layernorm",
  feedForwardNorm: "layers.#.post_attention_layernorm",
  finalNorm: "norm",
  attend: "layers.#.self_attn",
  mix: "layers.#.self_attn.o_proj",
  gate: "layers.#.mlp.gate_proj",
  up: "layers.#.mlp.up_proj",
  down: "layers.#.mlp.down_proj",
  embeddings: "embed_tokens",
};

const COLUMNS_PER_READ = 16;

/** A model's folder, with its tensors under the names that the network uses. */
export class WeightFiles {
  readonly name: string;
  readonly architecture: Architecture;
  readonly tokenizer: Tokenizer;
  /** The tokens that end a text. */
  readonly ends: readonly number[];
  readonly generation: Generation;
  readonly tensors: Safetensors;
  readonly #names: typeof GPT2_NAMES;
  readonly #prefix: string;
  /** A whole matrix, while it is transposed. */
  #room = new Float32Array(0);

  constructor(folder: string, name: string) {
    if (!statSync(folder).isDirectory())
      throw new PretickError(`${name} is a file: give the folder that holds ${FILES.config} and ${FILES.weights}`);
    const config = readJson(folder, FILES.config) ?? refuseMissing(name, FILES.config);
    this.name = name;
    this.architecture = architectureOf(config, name);
    this.tokenizer = new Tokenizer(folder, name);
    // Older models keep these settings in their config.
    const generation = readJson(folder, FILES.generation);
    this.generation = generationOf(generation ?? config, `${generation ? FILES.generation : FILES.config} of ${name}`);
    const ends = [config.eos_token_id, generation?.eos_token_id, this.tokenizer.tokenFor("eos_token")];
    this.ends = unique(ends.flat().filter((token) => typeof token === "number"));
    const files = existsSync(join(folder, FILES.weights)) ? [FILES.weights] : shardsIn(folder);
    this.tensors = new Safetensors((files ?? refuseMissing(name, FILES.weights)).map((file) => join(folder, file)));
    const isGpt2 = this.architecture.family === "gpt2";
    this.#names = isGpt2 ? GPT2_NAMES : LLAMA_NAMES;
    this.#prefix = this.tensors.typeOf(`${this.#names.embeddings}.weight`) ? "" : isGpt2 ? "transformer." : "model.";
  }

  get isBfloat16(): boolean {
    return this.tensors.typeOf(`${this.#module("embeddings")}.weight`) === "BF16";
  }

  /** Returns how to fill a row with a token's embedding. The tables stay on disk, since a token needs one row of them. */
  embedder(): (token: number, position: number, row: Float32Array) => void {
    const { vocabulary, positions, width, rotations } = this.architecture;
    const tokens = `${this.#module("embeddings")}.weight`;
    const places = `${this.#prefix}wpe.weight`;
    this.tensors.require(tokens, [vocabulary, width]);
    if (!rotations) this.tensors.require(places, [positions, width]);
    const place = new Float32Array(width);
    return (token, position, row) => {
      this.tensors.read(tokens, row, token * width);
      if (rotations) return;
      this.tensors.read(places, place, position * width);
      for (let i = 0; i < width; i++) row[i] += place[i];
    };
  }

  norm(name: NormName, layer: number, part: "gain" | "bias"): Float32Array {
    return this.#vector(`${this.#module(name, layer)}.${part === "gain" ? "weight" : part}`, this.architecture.width);
  }

  matrix(name: LinearName, layer: number, wanted: number, depth: number): Matrix {
    const { family, vocabulary, tied, heads, keyHeads, headWidth, biases } = this.architecture;
    // A head in the file is used whatever the config says, as in `transformers`.
    const head = tied && !this.tensors.typeOf("lm_head.weight") ? this.#module("embeddings") : "lm_head";
    const [module, columns] = name === "head" ? [head, vocabulary] : [this.#module(name, layer), wanted];
    const parts: [module: string, columns: number][] =
      name === "attend" && family === "llama"
        ? [..."qkv"].map((part) => [`${module}.${part}_proj`, (part === "q" ? heads : keyHeads) * headWidth])
        : [[module, columns]];
    const biased = name !== "head" && (name === "attend" || name === "mix" ? biases.attention : biases.feedForward);
    const bias = new Float32Array(columns);
    if (biased) bias.set(parts.flatMap(([part, count]) => [...this.#vector(`${part}.bias`, count)]));
    const forEach: Matrix["forEach"] = (visit) => {
      const batch = new Float32Array(COLUMNS_PER_READ * depth);
      let index = 0;
      for (const [part, count] of parts) {
        const read = this.#columnReader(`${part}.weight`, count, depth, family === "gpt2" && name !== "head");
        for (let first = 0; first < count; first += COLUMNS_PER_READ) {
          const taken = Math.min(COLUMNS_PER_READ, count - first);
          read(first, batch.subarray(0, taken * depth));
          for (let i = 0; i < taken; i++) visit(batch.subarray(i * depth, (i + 1) * depth), index++);
        }
      }
    };
    return { columns, depth, bias, forEach };
  }

  #columnReader(
    name: string,
    columns: number,
    depth: number,
    transposed: boolean,
  ): (first: number, into: Float32Array) => void {
    this.tensors.require(name, transposed ? [depth, columns] : [columns, depth]);
    if (!transposed) return (first, into) => this.tensors.read(name, into, first * depth);
    if (this.#room.length < columns * depth) this.#room = new Float32Array(columns * depth);
    const all = this.tensors.read(name, this.#room.subarray(0, columns * depth));
    return (first, into) => transpose(all.subarray(first), columns, into, depth);
  }

  #module(name: keyof typeof GPT2_NAMES, layer = 0): string {
    return this.#prefix + this.#names[name].replace("#", `${layer}`);
  }

  #vector(name: string, length: number): Float32Array {
    this.tensors.require(name, [length]);
    return this.tensors.read(name, new Float32Array(length));
  }
}

function transpose(from: Float32Array, stride: number, into: Float32Array, depth: number): void {
  const count = into.length / depth;
  for (let k = 0; k < depth; k++) for (let i = 0; i < count; i++) into[i * depth + k] = from[k * stride + i];
}
