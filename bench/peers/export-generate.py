"""Writes a Hugging Face model for the peers: FOLDER OUT gives OUT/float32.gguf, and OUT/onnx/ with a key-value cache."""

import json
import shutil
import sys
from pathlib import Path

import gguf
import torch
from onnxruntime.quantization import QuantType, quantize_dynamic
from transformers import AutoModelForCausalLM, DynamicCache

folder, out = map(Path, sys.argv[1:])
(out / "onnx").mkdir(parents=True, exist_ok=True)
torch.set_grad_enabled(False)
model = AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32, attn_implementation="eager").eval()
config = model.config
is_gpt2 = config.model_type == "gpt2"
layers, heads = config.num_hidden_layers, config.num_attention_heads
key_heads = heads if is_gpt2 else config.num_key_value_heads
head_width = config.hidden_size // heads


def write_gguf():
    writer = gguf.GGUFWriter(out / "float32.gguf", config.model_type)
    writer.add_block_count(layers)
    writer.add_context_length(config.max_position_embeddings)
    writer.add_embedding_length(config.hidden_size)
    writer.add_head_count(heads)
    writer.add_file_type(gguf.LlamaFileType.ALL_F32)
    if is_gpt2:
        writer.add_feed_forward_length(4 * config.hidden_size)
        writer.add_layer_norm_eps(config.layer_norm_epsilon)
    else:
        writer.add_feed_forward_length(config.intermediate_size)
        writer.add_head_count_kv(key_heads)
        writer.add_layer_norm_rms_eps(config.rms_norm_eps)
        writer.add_rope_dimension_count(head_width)
        writer.add_rope_freq_base(config.rope_parameters["rope_theta"])

    tokenizer = json.loads((folder / "tokenizer.json").read_text())
    vocabulary = tokenizer["model"]["vocab"]
    special = {token["content"] for token in tokenizer["added_tokens"]}
    tokens = sorted(vocabulary, key=vocabulary.get)
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("gpt-2" if is_gpt2 else "smollm")
    writer.add_token_list(tokens)
    writer.add_token_types([gguf.TokenType.CONTROL if token in special else gguf.TokenType.NORMAL for token in tokens])
    writer.add_token_merges([merge if isinstance(merge, str) else " ".join(merge) for merge in tokenizer["model"]["merges"]])
    writer.add_bos_token_id(config.bos_token_id)
    writer.add_eos_token_id(config.eos_token_id)
    writer.add_add_bos_token(False)

    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.GPT2 if is_gpt2 else gguf.MODEL_ARCH.LLAMA, layers)
    for name, tensor in model.named_parameters():
        if is_gpt2 and ".c_" in name and tensor.ndim == 2:
            tensor = tensor.T
        if name.endswith(("q_proj.weight", "k_proj.weight")):
            # llama.cpp rotates neighbouring channels, where transformers pairs the two halves of a head.
            tensor = tensor.unflatten(0, (-1, 2, head_width // 2)).transpose(1, 2).flatten(0, 2)
        writer.add_tensor(names.get_name(name, try_suffixes=(".weight", ".bias")), tensor.contiguous().numpy())
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


class WithPast(torch.nn.Module):
    """The inputs and outputs that transformers.js looks for."""

    def __init__(self):
        super().__init__()
        self.model = model

    def forward(self, input_ids, attention_mask, position_ids, *past):
        cache = DynamicCache()
        for layer in range(layers):
            cache.update(past[2 * layer], past[2 * layer + 1], layer)
        seen = (attention_mask.cumsum(1)[:, None, :] <= position_ids[:, :, None] + 1)[:, None]
        mask = torch.where(seen, 0.0, torch.finfo(torch.float32).min)
        logits = self.model(input_ids, attention_mask=mask, position_ids=position_ids, past_key_values=cache).logits
        return logits, *(tensor for layer in cache.layers for tensor in (layer.keys, layer.values))


def write_onnx():
    for name in ("config.json", "generation_config.json", "tokenizer.json", "tokenizer_config.json"):
        shutil.copyfile(folder / name, out / name)
    slots = [f"{layer}.{kind}" for layer in range(layers) for kind in ("key", "value")]
    past, present = ([f"{prefix}.{slot}" for slot in slots] for prefix in ("past_key_values", "present"))
    example = (torch.tensor([[5, 6]]), torch.ones(1, 5, dtype=torch.int64), torch.tensor([[3, 4]]))
    axes = {"input_ids": {1: "sequence_length"}, "attention_mask": {1: "total_length"}, "position_ids": {1: "sequence_length"}}
    torch.onnx.export(
        WithPast().eval(),
        (*example, *(torch.zeros(1, key_heads, 3, head_width) for _ in slots)),
        out / "onnx/model.onnx",
        input_names=[*axes, *past],
        output_names=["logits", *present],
        dynamic_axes=axes
        | {"logits": {1: "sequence_length"}}
        | {name: {2: "past_sequence_length"} for name in past}
        | {name: {2: "total_length"} for name in present},
        opset_version=17,
        dynamo=False,
    )
    quantize_dynamic(out / "onnx/model.onnx", out / "onnx/model_quantized.onnx", weight_type=QuantType.QInt8)


write_gguf()
write_onnx()
