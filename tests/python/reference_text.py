"""Prints the length of each prompt, and the greedy reply that Transformers writes without thinking.

    python reference_text.py MODEL MAX_TOKENS PROMPT ..

Needs torch and transformers.
"""

import json
import sys

import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

name, max_tokens, *prompts = sys.argv[1:]
tokenizer = AutoTokenizer.from_pretrained(name)
model = AutoModelForCausalLM.from_pretrained(name, dtype=torch.bfloat16)
results = []
for prompt in prompts:
    inputs = tokenizer.apply_chat_template(
        [{"role": "user", "content": prompt}],
        add_generation_prompt=True,
        enable_thinking=False,
        return_dict=True,
        return_tensors="pt",
    )
    length = inputs["input_ids"].shape[1]
    tokens = model.generate(**inputs, max_new_tokens=int(max_tokens), do_sample=False)
    results.append([length, tokenizer.decode(tokens[0, length:], skip_special_tokens=True)])
print(json.dumps(results))
