"""A simulated model behind a loopback server, and Python DSPy's optimizers run against it.

    python simulation.py serve [PORT]                                  the model
    python simulation.py dspy PORT WORLD STEPS SEEDS [OPTIMIZER ...]   needs dspy==3.5.1 and optuna

Each instruction and each demo has a hidden value, and each question a hidden difficulty. Whether an
answer is right is drawn once for each prompt and question. That is the `helpful` world. In the
`useless` one every prompt is as good as the first, and in the `harmful` one every change loses five
points. `task/world.rs` is the same model in Rust.

A request's model is named `<seed>.<world>.<run>`, and calls are counted for each name. After a run,
its program is asked question 0, and `GET /<name>` gives its calls and its exact score on 1,000
questions that it never saw.
"""

import hashlib
import json
import math
import os
import re
import statistics
import sys
import urllib.request
from collections import Counter, defaultdict
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

TRAIN, VAL, HELD_OUT = range(1, 101), range(101, 201), range(201, 1201)
# All in log-odds. INHERIT is the share of an instruction's value that its rewrites keep.
INSTRUCTION_MEAN, INSTRUCTION_SPREAD = 0.2, float(os.environ.get("INSTRUCTION_SPREAD", 0.45))
DEMOS_BONUS, DEMO_SPREAD = 0.3, float(os.environ.get("DEMO_SPREAD", 0.4))
DIFFICULTY_SPREAD = float(os.environ.get("DIFFICULTY_SPREAD", 1.0))
INHERIT = float(os.environ.get("INHERIT", 0.0))
START = {"direct": -0.24, "clue": 0.4, "solve": 0.6}
MISLED = 0.3
# In log-odds, this is five points of the score.
HARM = 0.25

calls, asked, probed, values, changed = Counter(), Counter(), defaultdict(dict), {}, set()


def uniform(*key):
    digest = hashlib.blake2b(repr(key).encode(), digest_size=6).digest()
    return (int.from_bytes(digest, "big") + 0.5) / 2**48


def normal(*key):
    return statistics.NormalDist().inv_cdf(uniform(*key))


def chance(seed, skill, question):
    return 1 / (1 + math.exp(DIFFICULTY_SPREAD * normal(seed, "difficulty", question) - skill))


def skill_of(seed, world, step, tactics, demos):
    if world != "helpful":
        return START[step] - (HARM if world == "harmful" and (tactics or demos) else 0)
    skill = START[step] + (statistics.mean(values[it] for it in tactics) if tactics else 0)
    if demos:
        worth = sum(normal(seed, step, "demo", it) for it in demos) / math.sqrt(len(demos))
        skill += DEMOS_BONUS * (1 - 0.5 ** len(demos)) + DEMO_SPREAD * worth
    return skill


def propose(model, seed, prompt):
    asked[model, prompt] += 1
    tactic = f"TACTIC-{int(uniform(seed, prompt, asked[model, prompt]) * 16**10):010x}"
    parents = re.findall(r"TACTIC-[0-9a-f]{10}", prompt)
    inherited = INHERIT * values[parents[0]] if parents else 0
    values[tactic] = inherited + INSTRUCTION_MEAN + INSTRUCTION_SPREAD * normal(tactic)
    return f"Work it out with {tactic}."


def solve(model, seed, field, texts):
    question = int(re.search(r"Q(\d+)\?", texts[-1])[1])
    clue = re.search(r"(good|bad) clue", texts[-1])
    step = "clue" if field == "clue" else "solve" if clue else "direct"
    tactics = re.findall(r"TACTIC-[0-9a-f]{10}", texts[0])
    demos = sorted(int(it) for text in texts[1:-1] for it in re.findall(r"Q(\d+)\?", text))
    skill = skill_of(seed, model.split(".")[1], step, tactics, demos)
    if question == 0:
        probed[model][step] = skill
        if tactics or demos:
            changed.add(model)
        calls[model] -= 1
    odds = chance(seed, skill, question) * (MISLED if clue and clue[1] == "bad" else 1)
    is_right = uniform(seed, step, tactics, demos, question) < odds
    if field == "clue":
        return "good clue" if is_right else "bad clue"
    return f"A{question}" if is_right else "no idea"


def reply(body):
    model = body["model"]
    seed = model.split(".")[0]
    calls[model] += 1
    texts = [message["content"] for message in body["messages"]]
    schema = body.get("response_format", {}).get("json_schema", {}).get("schema")
    listed = re.search(r"Your output fields are:(.*?)(Output format|All inter)", texts[0], re.S)
    fields = schema["properties"] if schema else re.findall(r"^\d+\. `(\w+)`", listed[1], re.M)
    out = {}
    for field in fields:
        if field in ("answer", "clue"):
            out[field] = solve(model, seed, field, texts)
        elif field.endswith(("instruction", "advice")):
            out[field] = propose(model, seed, str(texts))
        else:
            out[field] = f"Notes {uniform(str(texts)):.6f}."
    if schema or "Respond with a JSON object" in texts[-1]:
        return json.dumps(out)
    return "\n".join(f"<{field}>\n{value}\n</{field}>" for field, value in out.items())


def result(model):
    seed, skills = model.split(".")[0], probed.pop(model)

    def score(skills, question):
        at = {step: chance(seed, skill, question) for step, skill in skills.items()}
        return at.get("direct") or at["solve"] * (at["clue"] + (1 - at["clue"]) * MISLED)

    start = {step: START[step] for step in skills}
    return {
        "score": statistics.fmean(score(skills, question) for question in HELD_OUT),
        "start": statistics.fmean(score(start, question) for question in HELD_OUT),
        "changed": model in changed,
        "calls": calls.pop(model),
    }


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    wbufsize = -1

    def send(self, value):
        body = json.dumps(value).encode()
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def do_GET(self):
        self.send(result(self.path[1:]))

    def do_POST(self):
        request = self.rfile.read(int(self.headers["Content-Length"]))
        body = json.loads(request)
        message = {"role": "assistant", "content": reply(body)}
        tokens = len(request) // 4
        usage = {"prompt_tokens": tokens, "completion_tokens": 8, "total_tokens": tokens + 8}
        choice = {"index": 0, "message": message, "finish_reason": "stop"}
        head = {"id": "0", "object": "chat.completion", "created": 0, "model": body["model"]}
        self.send({**head, "choices": [choice], "usage": usage})

    def log_message(self, *_):
        pass


def reported_gain(name, program):
    """The winner's validation score less the original's, as the optimizer itself gives them."""
    if name == "gepa":
        scores = program.detailed_results.val_aggregate_scores
        return max(scores) - scores[0]
    if name == "mipro":
        return (program.score - program.trial_logs[1]["full_eval_score"]) / 100
    scores = {candidate["seed"]: candidate["score"] for candidate in program.candidate_programs}
    return (max(scores.values()) - scores[-3]) / 100


def run_dspy(port, world, steps, seeds, names):
    os.environ["LITELLM_LOCAL_MODEL_COST_MAP"] = "true"
    import contextlib
    import io
    import logging
    import random

    import dspy

    logging.disable(logging.WARNING)
    dspy.configure_cache(enable_disk_cache=False, enable_memory_cache=True)

    class OneStep(dspy.Module):
        def __init__(self):
            self.solve = dspy.Predict("question -> answer")

        def forward(self, question):
            return self.solve(question=question)

    class TwoSteps(dspy.Module):
        def __init__(self):
            self.find = dspy.Predict("question -> clue")
            self.solve = dspy.Predict("question, clue -> answer")

        def forward(self, question):
            return self.solve(question=question, clue=self.find(question=question).clue)

    def examples(numbers):
        rows = (dspy.Example(question=f"Q{it}?", answer=f"A{it}") for it in numbers)
        return [row.with_inputs("question") for row in rows]

    def metric(example, out, trace=None, pred_name=None, pred_trace=None):
        return float(example.answer == out.answer)

    optimizers = {
        "mipro": lambda lm, seed: dspy.MIPROv2(metric, auto="light", seed=seed + 1, num_threads=1),
        "gepa": lambda lm, seed: dspy.GEPA(
            metric, auto="light", seed=seed, reflection_lm=lm, num_threads=1, track_stats=True
        ),
        "random": lambda lm, seed: dspy.BootstrapFewShotWithRandomSearch(metric, num_threads=1),
    }
    origin = f"http://127.0.0.1:{port}"
    module = OneStep if steps == 1 else TwoSteps
    for name in names or optimizers:
        runs = []
        for seed in range(seeds):
            model = f"{seed}.{world}.python-{os.getpid()}-{name}"
            lm = dspy.LM(f"openai/{model}", "chat", api_base=f"{origin}/v1", api_key="none")
            dspy.configure(lm=lm, disable_history=True)
            random.seed(seed)
            quiet = io.StringIO()
            with contextlib.redirect_stdout(quiet), contextlib.redirect_stderr(quiet):
                data = {"trainset": examples(TRAIN), "valset": examples(VAL)}
                program = optimizers[name](lm, seed).compile(module(), **data)
                program(question="Q0?")
            run = json.load(urllib.request.urlopen(f"{origin}/{model}"))
            run["excess"] = reported_gain(name, program) - (run["score"] - run["start"])
            runs.append(run)
            print(seed, name, run, file=sys.stderr, flush=True)
        mean = {key: statistics.fmean(run[key] for run in runs) for key in runs[0]}
        error = statistics.pstdev(run["score"] for run in runs) / math.sqrt(len(runs))
        print(
            f"{world} {name:8} score {mean['score']:.3f} ± {error:.3f}, {mean['calls']:.0f} calls, "
            f"changed {mean['changed']:.0%}, reported less true {mean['excess']:+.3f}",
            flush=True,
        )


if __name__ == "__main__":
    port = int(sys.argv[2]) if len(sys.argv) > 2 else 8377
    if sys.argv[1:2] == ["serve"]:
        ThreadingHTTPServer.request_queue_size = 128
        ThreadingHTTPServer(("127.0.0.1", port), Handler).serve_forever()
    elif sys.argv[1:2] == ["dspy"] and len(sys.argv) > 5:
        run_dspy(port, sys.argv[3], int(sys.argv[4]), int(sys.argv[5]), sys.argv[6:])
    else:
        sys.exit(__doc__)
