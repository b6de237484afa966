"""Asks Python DSPy's ReAct each question, against a scripted server.

Usage: react_episodes.py BASE_URL MAX_ITERS QUESTION...
Prints the answers as a JSON list.
"""

import json
import os
import sys

os.environ["LITELLM_LOCAL_MODEL_COST_MAP"] = "true"

import dspy


def check_stock(item: str) -> int:
    """Return how many of an item are in the warehouse."""
    stock = {"mug": 12, "plate": 30}
    if item not in stock:
        raise ValueError(f"no item is called {item}")
    return stock[item]


base_url, max_iters, *questions = sys.argv[1:]
lm = dspy.LM("openai/gpt-4o-mini", model_type="chat", api_base=base_url, api_key="none", cache=False)
dspy.configure(lm=lm)
signature = dspy.Signature("question -> answer", "Answer questions about the warehouse.")
tool = dspy.Tool(check_stock, arg_desc={"item": "The item's catalogue name."})
agent = dspy.ReAct(signature, [tool], max_iters=int(max_iters))
print(json.dumps([agent(question=question).answer for question in questions]))
