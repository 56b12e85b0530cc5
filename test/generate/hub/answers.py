"""Prints what transformers makes of the passage with the model in FOLDER, in float32."""

import json
import sys
from pathlib import Path

import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

torch.set_num_threads(1)
torch.set_grad_enabled(False)
tokenizer = AutoTokenizer.from_pretrained(sys.argv[1])
model = AutoModelForCausalLM.from_pretrained(sys.argv[1], dtype=torch.float32).eval()
tokens = torch.tensor([tokenizer.encode(Path(__file__).with_name("passage.txt").read_text())])
result = model(tokens[:, :200], labels=tokens[:, :200])
messages = [{"role": "user", "content": "What is a limit order? 🙂"}]
answers = {
    "tokens": tokens[0].tolist(),
    "logits": result.logits[0, -1].tolist(),
    "perplexity": result.loss.exp().item(),
    "greedy": model.generate(tokens[:, :32], max_new_tokens=32, do_sample=False)[0, 32:].tolist(),
    "messages": messages,
    "chat": tokenizer.chat_template and tokenizer.apply_chat_template(messages, add_generation_prompt=True, return_dict=False),
}
print(json.dumps(answers))
