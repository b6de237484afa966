"""Python DSPy's GEPA on the `queues` task of `real_tasks.rs`, with the same rows and feedback.

    python real_tasks.py DATASETS CACHE TASK_URL PROPOSER_URL METRIC_CALLS    needs dspy==3.5.1
"""

import json
import sys

import dspy

QUEUES = {
    "GetWeather": "forecast",
    "BookRestaurant": "dining",
    "PlayMusic": "jukebox",
    "RateBook": "reviews",
    "SearchScreeningEvent": "cinema",
}
datasets, cache, task_url, proposer_url, metric_calls = sys.argv[1:]


def examples(split, count):
    with open(f"{datasets}/snips/{split}.jsonl") as lines:
        rows = [row for row in map(json.loads, lines) if row["intent"] in QUEUES]
    made = (dspy.Example(text=row["text"], queue=QUEUES[row["intent"]]) for row in rows[:count])
    return [example.with_inputs("text") for example in made]


def metric(example, out, trace=None, pred_name=None, pred_trace=None):
    is_right = out.queue.strip().lower() == example.queue
    feedback = "Right." if is_right else f'Wrong. The queue is "{example.queue}".'
    return dspy.Prediction(score=float(is_right), feedback=feedback)


class SchemaLM(dspy.LM):
    """Sends the output's schema, as the Rust side does. A small model keeps to no format without."""

    supports_response_schema = True
    supported_params = {"response_format"}


def model(name, url, **settings):
    server = {"api_base": url, "api_key": "none", "model_type": "chat", "timeout": 1800}
    return SchemaLM(f"openai/{name}", **server, **settings)


dspy.configure_cache(disk_cache_dir=cache)
task_lm = model("task", task_url, temperature=0.0, max_tokens=40)
proposer_lm = model("proposer", proposer_url, temperature=1.0, max_tokens=700, seed=0)
dspy.configure(lm=task_lm, adapter=dspy.JSONAdapter())

program = dspy.Predict(dspy.Signature("text -> queue", "Name the queue that handles this message."))
gepa = dspy.GEPA(
    metric, max_metric_calls=int(metric_calls), reflection_lm=proposer_lm, num_threads=1, seed=0
)
tuned = gepa.compile(program, trainset=examples("train", 30), valset=examples("val", 30))
print(tuned.signature.instructions)
print(f"{len(task_lm.history)} calls of the task's model, {len(proposer_lm.history)} proposals")
evaluate = dspy.Evaluate(devset=examples("test", 40), metric=metric, num_threads=1)
print(f"On 40 test rows: {evaluate(tuned).score}%")
