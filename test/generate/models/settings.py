"""Records what transformers writes with the tiny GPT-2 under each of some generation settings."""

import json
from pathlib import Path

import torch
import transformers as hf

here = Path(__file__).parent
model = hf.AutoModelForCausalLM.from_pretrained(here / "gpt2").eval()
prompt = json.loads((here / "gpt2/answers.json").read_text())["tokens"][:20]


def written(settings):
    config = hf.GenerationConfig(**{"eos_token_id": 0, **settings})
    return model.generate(torch.tensor([prompt]), config)[0, len(prompt) :].tolist()


plain = written({"max_new_tokens": 24})
cases = [
    {"max_new_tokens": 24, **settings}
    for settings in (
        {"repetition_penalty": 1.5},
        {"no_repeat_ngram_size": 2},
        {"suppress_tokens": plain[:2]},
        {"begin_suppress_tokens": plain[:1]},
        {"bad_words_ids": [plain[2:4]]},
        {"eos_token_id": plain[1], "min_new_tokens": 5},
        {"eos_token_id": plain[1], "min_length": 26},
    )
] + [{"max_length": 27}]
answers = [{"settings": settings, "tokens": written(settings)} for settings in cases]
assert all(answer["tokens"] != plain for answer in answers)
(here / "gpt2/settings.json").write_text(json.dumps(answers))
