"""onnxruntime on the rows of `embedder.rs`, with the same model in full precision.

    python embedder.py FILE ..    needs huggingface_hub, numpy, onnxruntime and tokenizers

Texts are sorted by length before they are batched, as sentence-transformers does, and the best of
several batch sizes counts.
"""

import json
import sys
import time

import numpy as np
import onnxruntime
from huggingface_hub import hf_hub_download
from tokenizers import Tokenizer

REPO = "Xenova/all-MiniLM-L6-v2"
ROWS = 1000
SINGLE_ROWS = 100

onnxruntime.disable_telemetry_events()
tokenizer = Tokenizer.from_file(hf_hub_download(REPO, "tokenizer.json"))
tokenizer.enable_padding()
tokenizer.enable_truncation(256)
model = onnxruntime.InferenceSession(hf_hub_download(REPO, "onnx/model.onnx"))


def embed(texts):
    encodings = tokenizer.encode_batch(texts)
    ids = np.array([encoding.ids for encoding in encodings])
    mask = np.array([encoding.attention_mask for encoding in encodings])
    inputs = {"input_ids": ids, "attention_mask": mask, "token_type_ids": np.zeros_like(ids)}
    return np.einsum("btw,bt->bw", model.run(None, inputs)[0], mask.astype(np.float32))


def rate(texts, batch_size):
    started = time.perf_counter()
    for first in range(0, len(texts), batch_size):
        embed(texts[first : first + batch_size])
    return len(texts) / (time.perf_counter() - started)


embed(["The first call warms up."])
for file in sys.argv[1:]:
    with open(file) as lines:
        texts = [json.loads(line)["text"] for line in lines][:ROWS]
    together = max(rate(sorted(texts, key=len), size) for size in (4, 32))
    print(f"{file}: {together:.0f} texts/s together, {rate(texts[:SINGLE_ROWS], 1):.0f} one at a time")
