"""Writes the tiny random models in this folder, and what transformers makes of them."""

import json
from pathlib import Path

import torch
import transformers as hf
from safetensors.torch import save_file
from tokenizers import ByteLevelBPETokenizer

here = Path(__file__).parent
text = (here / "../hub/passage.txt").read_text()
torch.set_grad_enabled(False)
torch.manual_seed(1)

trained = ByteLevelBPETokenizer()
trained.train_from_iterator([text], vocab_size=300, special_tokens=["<|end|>", "<|turn|>"], show_progress=False)
template = "{% for m in messages %}<|turn|>{{ m.role }}\n{{ m.content | trim }}{{ eos_token }}{% endfor %}{% if add_generation_prompt %}<|turn|>assistant\n{% endif %}"
common = {"vocab_size": 300, "bos_token_id": 0, "eos_token_id": 0}
rope = {"rope_type": "llama3", "rope_theta": 500.0, "factor": 4.0, "low_freq_factor": 1.0, "high_freq_factor": 4.0, "original_max_position_embeddings": 64}
llama = {"num_hidden_layers": 3, "num_attention_heads": 6, "num_key_value_heads": 3, "max_position_embeddings": 200, "rope_parameters": rope, "mlp_bias": True}
models = {
    "gpt2": (torch.float32, hf.GPT2Config(n_layer=2, n_embd=32, n_inner=128, n_head=2, n_positions=160, **common)),
    "draft": (torch.float16, hf.GPT2Config(n_layer=1, n_embd=16, n_head=1, n_positions=48, **common)),
    # Its widths leave ragged panels and vectors.
    "llama": (torch.bfloat16, hf.LlamaConfig(hidden_size=72, intermediate_size=40, head_dim=12, **llama, **common)),
}

for name, (dtype, config) in models.items():
    tokenizer = hf.PreTrainedTokenizerFast(tokenizer_object=trained._tokenizer, eos_token="<|end|>")
    tokenizer.chat_template = template if name == "llama" else None
    model = hf.AutoModelForCausalLM.from_config(config)
    # Fresh weights barely react to their input, so a wrong engine would pass on them.
    for key, weights in model.named_parameters():
        is_gain = weights.ndim == 1 and key.endswith("weight")
        weights.normal_(1.0 if is_gain else 0.0, 0.2)
    model.to(dtype).save_pretrained(here / name, max_shard_size="100KB" if name == "llama" else "1GB")
    tokenizer.save_pretrained(here / name)

    model = hf.AutoModelForCausalLM.from_pretrained(here / name, dtype=torch.float32).eval()
    tokens = torch.tensor([tokenizer.encode(text)[: config.max_position_embeddings - 10]])
    result = model(tokens, labels=tokens)
    rows = [row for row in (0, 1, 31, 32, 37, 63, 64, 65, 127, 128, 149) if row < tokens.shape[1]]
    save_file({"logits": result.logits[0, rows]}, here / name / "logits.safetensors")
    answers = {
        "tokens": tokens[0].tolist(),
        "rows": rows,
        "perplexity": result.loss.exp().item(),
        "greedy": model.generate(tokens[:, :20], max_length=tokens.shape[1], do_sample=False, eos_token_id=None)[0, 20:].tolist(),
    }
    if tokenizer.chat_template:
        answers["messages"] = [{"role": "system", "content": "Be brief. "}, {"role": "user", "content": "Où est le port?"}]
        answers["chat"] = tokenizer.apply_chat_template(answers["messages"], add_generation_prompt=True, return_dict=False)
    (here / name / "answers.json").write_text(json.dumps(answers))
