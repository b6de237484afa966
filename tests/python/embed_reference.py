"""Writes tests/fixtures/minilm_vectors.json from all-MiniLM-L6-v2's ONNX export.

It follows the model's sentence-transformers recipe: cut at 256 tokens, average, normalize.
Needs huggingface_hub, numpy, onnxruntime and tokenizers<1.
"""

import json
from pathlib import Path

import numpy as np
import onnxruntime
from huggingface_hub import hf_hub_download
from tokenizers import Tokenizer

REPO = "Xenova/all-MiniLM-L6-v2"
# Every eighth number is kept, so that the file stays small.
STRIDE = 8
TEXTS = [
    "The tide rises twice a day.",
    "Où est la bibliothèque ? 图书馆在哪里 🙂",
    "  fn main() {\n\tprintln!(\"[SEP] 3.14\");\n}  ",
    " ".join(f"Ferry {number} leaves the harbour at dawn." for number in range(40)),
]

onnxruntime.disable_telemetry_events()
tokenizer = Tokenizer.from_file(hf_hub_download(REPO, "tokenizer.json"))
tokenizer.no_padding()
tokenizer.enable_truncation(256)
model = onnxruntime.InferenceSession(hf_hub_download(REPO, "onnx/model.onnx"))


def embed(text):
    ids = np.array([tokenizer.encode(text.strip()).ids])
    inputs = {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": np.zeros_like(ids)}
    mean = model.run(None, inputs)[0][0].mean(axis=0)
    return [round(float(number), 6) for number in (mean / np.linalg.norm(mean))[::STRIDE]]


rows = ",\n".join(json.dumps([text, embed(text)], ensure_ascii=False) for text in TEXTS)
(Path(__file__).parents[1] / "fixtures/minilm_vectors.json").write_text(f"[\n{rows}\n]\n", encoding="utf-8")
