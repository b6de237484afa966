"""Exchanges saves with Python DSPy. The Rust twin of `Desk` is in tests/it/program/save/mod.rs.

optimize OUT         bootstraps demos with a scripted model, and saves the program
serve NAME IN OUT    loads IN, prints the prompts of one call as JSON, and saves again
"""

import json
import os
import sys
from typing import Literal

os.environ["LITELLM_LOCAL_MODEL_COST_MAP"] = "true"

import dspy
import pydantic
from dspy.utils import DummyLM


class Item(pydantic.BaseModel):
    name: str
    count: int


class Triage(dspy.Signature):
    """Sort a library request.

    Count each title once."""

    request: str = dspy.InputField(desc="What the reader wrote")
    kind: Literal["loan", "renewal"] = dspy.OutputField()
    items: list[Item] = dspy.OutputField(desc="The titles asked for")


class Desk(dspy.Module):
    def __init__(self):
        super().__init__()
        self.triage = dspy.Predict(Triage)
        self.respond = dspy.ChainOfThought("request, kind -> answer")

    def forward(self, request):
        return self.respond(request=request, kind=self.triage(request=request).kind)


def use_scripted_model():
    triaged = {"kind": "loan", "items": '[{"name": "Emma", "count": 2}]'}
    answered = {"plan": "Both are in.", "answer": "They are at the desk."}
    lm = DummyLM([triaged, answered])
    dspy.configure(lm=lm)
    return lm


def optimize(out):
    use_scripted_model()
    train = [
        dspy.Example(request="Two of Emma, please.", answer="They are at the desk."),
        dspy.Example(request="May Zoë keep it longer?", kind="renewal", answer="Yes."),
    ]
    optimizer = dspy.BootstrapFewShot(max_bootstrapped_demos=1, max_labeled_demos=2)
    train = [example.with_inputs("request") for example in train]
    optimizer.compile(Desk(), trainset=train).save(out)


def serve(name, path, out):
    lm = use_scripted_model()
    program = {"desk": Desk, "triage": lambda: dspy.Predict(Triage)}[name]()
    program.load(path)
    program(request="Is Emma in?")
    print(json.dumps([call["messages"] for call in lm.history]))
    program.save(out)


{"optimize": optimize, "serve": serve}[sys.argv[1]](*sys.argv[2:])
