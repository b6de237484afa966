"""Python DSPy's ReAct on the tasks of main.rs, with the same tools, words and scoring.

pip install dspy==3.5.1
python dspy/benches/agent/python_dspy.py http://127.0.0.1:8080/v1 TASKS_FILE native|text

It prints the totals after each task, so a slow run can be stopped early.
"""

import json
import os
import re
import sys
from collections import Counter
from pathlib import Path

os.environ.update(DO_NOT_TRACK="1", LITELLM_LOCAL_MODEL_COST_MAP="true")

import dspy

url, file, style = sys.argv[1:]
catalogue = json.loads(Path(__file__).with_name("catalogue.json").read_text())
cart = Counter()


def entry(item):
    if item not in catalogue:
        raise ValueError(f"no item is called {item}; the items are {', '.join(sorted(catalogue))}")
    return catalogue[item]


def stock(item: str) -> int:
    """Return how many of an item are in stock."""
    return entry(item)["stock"]


def price(item: str) -> int:
    """Return the price of one item in cents."""
    return entry(item)["cents"]


def cart_add(item: str, quantity: int) -> str:
    """Add items to the cart."""
    if cart[item] + quantity > entry(item)["stock"]:
        raise ValueError(f"only {entry(item)['stock']} are in stock")
    cart[item] += quantity
    return f"added {quantity} {item}"


def cart_total() -> int:
    """Return the total of the cart in cents."""
    return sum(entry(item)["cents"] * quantity for item, quantity in cart.items())


def has_answer(given, expected):
    """Whether the expected number or word, or its plural, is among the answer's words."""
    words = re.findall(r"[a-z0-9]+", given.lower().replace(",", ""))
    return expected in words or f"{expected}s" in words


class ServedModel(dspy.LM):
    """DSPy uses native calls only for a model that it knows to have them."""

    supports_function_calling = style == "native"


def main():
    options = {"temperature": 0, "max_tokens": 300, "cache": False, "timeout": 1800}
    lm = ServedModel("openai/model", model_type="chat", api_base=url, api_key="none", **options)
    dspy.configure(lm=lm)
    signature = dspy.Signature("question -> answer", "Help the customer of a shop.")
    agent = dspy.ReAct(signature, [stock, price, cart_add, cart_total], max_iters=10)
    totals = Counter()
    for line in open(file):
        task = json.loads(line)
        cart.clear()
        first_request = len(lm.history)
        try:
            answer = str(agent(question=task["question"]).answer)
        except Exception as error:
            print(f"error: {str(error)[:300]}")
            answer = None
        requests = lm.history[first_request:]
        totals.update(
            tasks=1,
            right=answer is not None and has_answer(answer, task["answer"]) and +cart == task["cart"],
            errors=answer is None,
            unrequested=bool(cart - Counter(task["cart"])),
            requests=len(requests),
            prompt_tokens=sum(request["usage"]["prompt_tokens"] for request in requests),
            reply_tokens=sum(request["usage"]["completion_tokens"] for request in requests),
        )
        print(f"{task['question']}\n  {answer!r}, cart {dict(+cart)}\n  {dict(totals)}", flush=True)


main()
