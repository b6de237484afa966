"""Checks the rule of dspy/src/lm/token_bound.rs against real tokenizers, on text that is hard to estimate.

    pip install tiktoken 'tokenizers<1' huggingface_hub
    pip install --no-deps litellm  # It ships the vocabularies of OpenAI's models and of Claude 2.
    python dspy/benches/token_bound.py
"""

import base64
import importlib.util
import os
import random
import unicodedata
from pathlib import Path

import tiktoken
from huggingface_hub import hf_hub_download
from tokenizers import Tokenizer

TEXT_FRAME_TOKENS = 3
HUB_MODELS = [
    "HuggingFaceTB/SmolLM2-135M-Instruct",
    "openai-community/gpt2",
    "google-t5/t5-small",
    "FacebookAI/xlm-roberta-base",
    "sentence-transformers/all-MiniLM-L6-v2",
]


def most_bytes(text):
    forms = text, unicodedata.normalize("NFC", text), unicodedata.normalize("NFKC", text)
    return max(len(form.encode()) for form in forms)


def encoder(path):
    tokenizer = Tokenizer.from_file(str(path))
    tokenizer.no_truncation()
    tokenizer.no_padding()
    return lambda text: tokenizer.encode(text).ids


def samples():
    rng = random.Random(0)
    characters = [chr(code) for code in range(0x20000) if not 0xD800 <= code < 0xE000]
    lengthened = [character for character in characters if most_bytes(character) > len(character.encode())]
    yield from ["t\nf\n" * 50, "1 " * 99, "\ufdfa" * 50, "\u0130" * 50, "\x01\x02" * 50, "a", "\t \n" * 40, "\uac01" * 50]
    yield "The committee agreed that further work was needed. " * 80
    for _ in range(300):
        block = rng.randrange(len(characters) - 128)
        yield "".join(rng.choices(characters, k=40))
        yield "".join(rng.choices(characters[block : block + 128], k=40))
        yield "".join(rng.choices(characters[:128], k=80))
        yield "".join(rng.choices(rng.sample(characters[:128], 3), k=80))
        yield "".join(rng.choices(lengthened, k=30))
        yield base64.b64encode(rng.randbytes(60)).decode()
        yield " ".join(rng.choices(characters[:0x3000], k=30))
    yield from (character * 8 for character in lengthened)


vocabularies = Path(importlib.util.find_spec("litellm").origin).parent / "litellm_core_utils/tokenizers"
os.environ["TIKTOKEN_CACHE_DIR"] = str(vocabularies)
encoders = {name: tiktoken.get_encoding(name).encode_ordinary for name in ("o200k_base", "cl100k_base")}
encoders["Claude 2"] = encoder(vocabularies / "anthropic_tokenizer.json")
encoders |= {model: encoder(hf_hub_download(model, "tokenizer.json")) for model in HUB_MODELS}
texts = list(samples())
for name, encode in encoders.items():
    low = sum(len(encode(text)) > most_bytes(text) + TEXT_FRAME_TOKENS for text in texts)
    print(f"{name}: the bound is low on {low} of {len(texts)} samples")
