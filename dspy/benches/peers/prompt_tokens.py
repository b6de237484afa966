"""Prompt tokens beyond the input of BAML and Python DSPy, for the two tasks of src/tasks.rs.

pip install baml-py==0.226.3 dspy==3.5.1 tiktoken
cargo fetch --manifest-path dspy/benches/peers/Cargo.toml
python dspy/benches/peers/prompt_tokens.py

The prompts are rendered and never sent. The vocabulary is the one that src/main.rs counts with.
"""

import base64
import json
import os
import subprocess
from pathlib import Path
from typing import Literal

os.environ.update(BAML_LOG="off", DO_NOT_TRACK="1", LITELLM_LOCAL_MODEL_COST_MAP="true")

import baml_py
import dspy
import tiktoken
from dspy.adapters.base import prompt_to_openai_messages
from pydantic import BaseModel

SMALL = "I loved every page of it, start to end."
LARGE = " ".join(
    f"{at % 9 + 1} x Stainless steel hex bolt with nylon lock nut, size M{at} (SKU-{at:05})"
    f" at {(at * 37 + 99) / 100:g}."
    for at in range(50)
)[:4096]

BAML = """
client<llm> Model {
  provider openai-generic
  options {
    base_url "http://127.0.0.1:9/v1"
    model "model"
  }
}
class Verdict {
  sentiment "positive" | "negative" | "neutral"
  confidence float @assert({{ this >= 0 and this <= 1 }})
}
class Vendor {
  name string
  email string?
}
class Item {
  sku string
  description string
  quantity int
  unit_price float
  note string?
}
class Card {
  kind "Card"
  last_digits string
}
class Transfer {
  kind "Transfer"
  iban string
}
class Invoice {
  number string
  vendor Vendor
  currency "usd" | "eur" | "gbp"
  items Item[]
  payment Card | Transfer
  total float
}
"""
BAML_FUNCTION = """
function %s(text: string) -> %s {
  client Model
  prompt #"
    %s
    {{ ctx.output_format }}
    {{ _.role("user") }}
    {{ text }}
  "#
}
"""


class Vendor(BaseModel):
    name: str
    email: str | None


class Item(BaseModel):
    sku: str
    description: str
    quantity: int
    unit_price: float
    note: str | None


class Card(BaseModel):
    kind: Literal["Card"]
    last_digits: str


class Transfer(BaseModel):
    kind: Literal["Transfer"]
    iban: str


class Small(dspy.Signature):
    """Classify the sentiment."""

    text: str = dspy.InputField()
    sentiment: Literal["positive", "negative", "neutral"] = dspy.OutputField()
    confidence: float = dspy.OutputField(ge=0, le=1)


class Large(dspy.Signature):
    """Extract the invoice."""

    text: str = dspy.InputField()
    number: str = dspy.OutputField()
    vendor: Vendor = dspy.OutputField()
    currency: Literal["usd", "eur", "gbp"] = dspy.OutputField()
    items: list[Item] = dspy.OutputField()
    payment: Card | Transfer = dspy.OutputField()
    total: float = dspy.OutputField()


def o200k():
    manifest = Path(__file__).with_name("Cargo.toml")
    host = subprocess.check_output(["rustc", "--print", "host-tuple"], text=True).strip()
    command = ["cargo", "metadata", "--format-version=1", f"--filter-platform={host}"]
    packages = json.loads(subprocess.check_output([*command, f"--manifest-path={manifest}"]))["packages"]
    crate = next(Path(it["manifest_path"]) for it in packages if it["name"] == "tiktoken-rs")
    lines = (crate.parent / "assets/o200k_base.tiktoken").read_text().splitlines()
    ranks = {base64.b64decode(token): int(rank) for token, rank in map(str.split, lines)}
    # tiktoken has the pattern, but would download the ranks.
    from tiktoken_ext import openai_public

    openai_public.load_tiktoken_bpe = lambda *_, **__: ranks
    return tiktoken.Encoding(**openai_public.o200k_base())


def baml(signature, text):
    output = {Small: "Verdict", Large: "Invoice"}[signature]
    source = BAML + BAML_FUNCTION % ("Task", output, signature.instructions)
    runtime = baml_py.BamlRuntime.from_files("baml_src", {"baml_src/tasks.baml": source}, {})
    context = runtime.create_context_manager()
    request = runtime.build_request_sync("Task", {"text": text}, context, None, None, {}, False)
    return request.body.json()["messages"]


def python_dspy(adapter):
    return lambda signature, text: prompt_to_openai_messages(adapter.format(signature, [], {"text": text}))


def texts(messages):
    for message in messages:
        content = message["content"]
        yield from [content] if isinstance(content, str) else (part["text"] for part in content)


def main():
    encode = o200k().encode_ordinary
    print("| Library | Small | Large |\n|---|--:|--:|")
    for name, render in {
        "BAML": baml,
        "Python DSPy, XML": python_dspy(dspy.XMLAdapter()),
        "Python DSPy, chat": python_dspy(dspy.ChatAdapter()),
        "Python DSPy, JSON, without its `response_format`": python_dspy(dspy.JSONAdapter()),
    }.items():
        small, large = (
            sum(len(encode(it)) for it in texts(render(signature, text))) - len(encode(text))
            for signature, text in [(Small, SMALL), (Large, LARGE)]
        )
        print(f"| {name} | {small} | {large} |")


main()
