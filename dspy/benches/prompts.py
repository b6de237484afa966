"""Python DSPy on the tasks of prompts.rs, with its default adapter.

pip install dspy==3.5.1
python dspy/benches/prompts.py http://127.0.0.1:8080/v1 SNIPS_FILE intent|slots ROWS

It prints the totals after each row, so a slow run can be stopped early.
"""

import json
import os
import sys
from collections import Counter
from itertools import islice
from pathlib import Path
from typing import Literal

os.environ.update(DO_NOT_TRACK="1", LITELLM_LOCAL_MODEL_COST_MAP="true")

import dspy
from pydantic import BaseModel

url, file, task, row_count = sys.argv[1:]
slots_by_intent = json.loads(Path(file).with_name("labels.json").read_text())
slot_names = sorted({name for names in slots_by_intent.values() for name in names})


class Slot(BaseModel):
    slot: Literal[*slot_names]
    value: str


class ClassifyIntent(dspy.Signature):
    """What does the user want to do?"""

    text: str = dspy.InputField()
    intent: Literal[*slots_by_intent] = dspy.OutputField()


class ExtractSlots(dspy.Signature):
    """Extract the slots that the request mentions. Copy each value from the text."""

    text: str = dspy.InputField()
    slots: list[Slot] = dspy.OutputField()


def items(answer):
    """What is scored of an answer: its intent, or its pairs of slot and value."""
    if task == "intent":
        return Counter([answer["intent"]])
    slots = map(dict, answer["slots"])
    return Counter((slot["slot"], slot["value"].lower()) for slot in slots)


def main():
    lm = dspy.LM("openai/model", api_base=url, api_key="none", temperature=0, max_tokens=200, cache=False)
    dspy.configure(lm=lm)
    predict = dspy.Predict({"intent": ClassifyIntent, "slots": ExtractSlots}[task])
    totals = Counter()
    for line in islice(open(file), int(row_count)):
        row = json.loads(line)
        first_request = len(lm.history)
        try:
            given = items(predict(text=row["text"]))
        except Exception as error:
            print(f"{row['text']!r}: {error}", file=sys.stderr)
            given = Counter()
            totals.update(failed=1)
        expected = items(row)
        prompt_tokens = [request["usage"]["prompt_tokens"] for request in lm.history[first_request:]]
        totals.update(
            rows=1,
            right=(given & expected).total(),
            given=given.total(),
            expected=expected.total(),
            first_prompt_tokens=sum(prompt_tokens[:1]),
            prompt_tokens=sum(prompt_tokens),
        )
        f1 = 2 * totals["right"] / (totals["given"] + totals["expected"])
        print(f"F1 {f1:.2f}", dict(totals), flush=True)


main()
