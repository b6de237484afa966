"""Runs LangExtract on the rows of `extraction.rs`, and scores the answers of both.

    pip install 'langextract[openai]'
    python extraction.py run FOLDER ROWS BASE_URL MODEL > langextract.jsonl
    python extraction.py score FOLDER dspy.jsonl langextract.jsonl
"""

import collections
import json
import pathlib
import re
import string
import sys

INSTRUCTIONS = {
    "snips": "Extract the slots that the text fills, in order of appearance. Use exact text.",
    "squad": "Extract the shortest span of the passage that answers the question. Use exact text.",
}


def read_lines(path):
    return [json.loads(line) for line in pathlib.Path(path).read_text().splitlines()]


def run(folder, count, base_url, model_name):
    import langextract
    from langextract.data import ExampleData, Extraction
    from langextract.factory import ModelConfig
    from openai.resources.chat.completions import Completions

    options = {"api_key": "none", "base_url": base_url, "temperature": 0.0, "max_workers": 1}
    config = ModelConfig(model_id=model_name, provider="OpenAILanguageModel", provider_kwargs=options)
    create = Completions.create
    tokens = []

    def create_and_count(client, **request):
        reply = create(client, **{**request, "max_tokens": 200, "timeout": 1800})
        tokens.append(reply.usage.total_tokens)
        return reply

    Completions.create = create_and_count

    # LangExtract takes one text, so the other input goes in it. It needs at least one example.
    examples = {
        "snips": ExampleData(
            "Slot names: city, day, vehicle\nText: Get me a taxi to New Velm",
            [Extraction("vehicle", "taxi"), Extraction("city", "New Velm")],
        ),
        "squad": ExampleData(
            "Passage: The ferry to Velm has run on batteries since 2019.\nQuestion: What powers the ferry?",
            [Extraction("answer", "batteries")],
        ),
    }
    slot_names = json.loads(pathlib.Path(folder, "snips/labels.json").read_text())
    for task, example in examples.items():
        for index, row in enumerate(read_lines(f"{folder}/{task}/test.jsonl")[: int(count)]):
            if task == "snips":
                text = f"Slot names: {', '.join(slot_names[row['intent']])}\nText: {row['text']}"
            else:
                text = f"Passage: {row['passage']}\nQuestion: {row['question']}"
            tokens.clear()
            line = {"task": task, "system": "LangExtract", "row": index, "output": None}
            try:
                found = langextract.extract(
                    text,
                    INSTRUCTIONS[task],
                    [example],
                    config=config,
                    # Its schema allows only the example's classes, and each row has its own slots.
                    use_schema_constraints=task == "squad",
                    fence_output=False,
                    max_char_buffer=10_000,
                    show_progress=False,
                ).extractions
                slots = [{"slot": item.extraction_class, "value": item.extraction_text} for item in found]
                if task == "snips":
                    line["output"] = {"slots": slots}
                elif slots:
                    line["output"] = {"answer": slots[0]["value"]}
            except langextract.exceptions.LangExtractError as error:
                line["error"] = str(error)
            print(json.dumps({**line, "attempts": len(tokens), "tokens": sum(tokens)}), flush=True)


def text_of(value):
    return value["text"] if isinstance(value, dict) else value


def is_in(value, source):
    if isinstance(value, dict):
        return source.encode()[value["start"] : value["end"]] == value["text"].encode()
    return value != "" and value in source


def words(text):
    """SQuAD's own normalization."""
    text = "".join(letter for letter in text.lower() if letter not in string.punctuation)
    return re.sub(r"\b(a|an|the)\b", " ", text).split()


def f1(expected, found):
    shared = sum((collections.Counter(expected) & collections.Counter(found)).values())
    return 2 * shared / (len(expected) + len(found)) if shared else 0.0


def score(folder, *paths):
    runs = collections.defaultdict(list)
    for line in (line for path in paths for line in read_lines(path)):
        runs[line["task"], line["system"]].append(line)
    print("task  system       rows  F1     tokens/row  re-asks  no answer  not in source")
    for (task, system), lines in sorted(runs.items()):
        rows = read_lines(f"{folder}/{task}/test.jsonl")
        scores = []
        present = []
        for line in lines:
            row = rows[line["row"]]
            output = line["output"] or {}
            if task == "snips":
                slots = output.get("slots", [])
                expected = [(slot["slot"], slot["value"]) for slot in row["slots"]]
                scores.append(f1(expected, [(slot["slot"], text_of(slot["value"])) for slot in slots]))
                present += [is_in(slot["value"], row["text"]) for slot in slots]
            else:
                scores.append(f1(words(row["answer"]), words(text_of(output.get("answer", "")))))
                present += [is_in(answer, row["passage"]) for answer in output.values()]
        tokens = sum(line["tokens"] for line in lines) / len(lines)
        reasks = sum(line["attempts"] - 1 for line in lines)
        unanswered = sum(line["output"] is None for line in lines)
        print(
            f"{task} {system:12} {len(lines):4}  {sum(scores) / len(scores):.3f}  {tokens:10.0f}"
            f"  {reasks:7}  {unanswered:9}  {present.count(False)} of {len(present)}"
        )


if __name__ == "__main__":
    {"run": run, "score": score}[sys.argv[1]](*sys.argv[2:])
