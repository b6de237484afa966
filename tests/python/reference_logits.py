"""Prints the probabilities that Transformers, and PEFT if there is an adapter, give some tokens.

    python reference_logits.py MODEL PROMPT TOKENS [ADAPTER]

PROMPT is the whole text that the model reads, and each character of TOKENS is one token.
Needs torch, transformers and peft.
"""

import json
import sys

import torch
from tokenizers import Tokenizer
from transformers import AutoModelForCausalLM

folder, prompt, tokens, *adapter = sys.argv[1:]
tokenizer = Tokenizer.from_file(f"{folder}/tokenizer.json")
model = AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32, attn_implementation="eager")
if adapter:
    from peft import PeftModel

    model = PeftModel.from_pretrained(model, adapter[0])
with torch.no_grad():
    logits = model(torch.tensor([tokenizer.encode(prompt, add_special_tokens=False).ids])).logits
chosen = logits[0, -1, [tokenizer.token_to_id(token) for token in tokens]]
print(json.dumps([round(value, 4) for value in chosen.log_softmax(0).tolist()]))
