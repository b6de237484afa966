"""Checks batch requests against the vendors' SDKs, and has each SDK send them again.

Usage: check_batches.py REQUESTS.jsonl BASE_URL, where each line is {"path", "type", "body"}.
"""

import email
import json
import sys

import anthropic
import openai
from anthropic.types.messages import batch_create_params as anthropic_batches
from google import genai
from openai.types import batch_create_params as openai_batches

from check_requests import adapter, check_gemini, check_responses, drain

KEY = "test-key-0123456789"


def validate(shape, value):
    drain(adapter(shape).validate_python(value, extra="forbid"))


def repeat_openai(url, upload, creation):
    form = email.message_from_string(f"Content-Type: {upload['type']}\r\n\r\n{upload['body']}")
    assert not form.defects, form.defects
    fields = {part.get_param("name", header="content-disposition"): part for part in form.get_payload()}
    lines = fields["file"].get_payload()
    for line in map(json.loads, lines.splitlines()):
        assert list(line) == ["custom_id", "method", "url", "body"], line
        check_responses(line["body"])
    body = json.loads(creation["body"])
    validate(openai_batches.BatchCreateParams, body)

    client = openai.OpenAI(base_url=url, api_key=KEY, _strict_response_validation=True)
    content = (fields["file"].get_filename(), lines.encode())
    file = client.files.create(file=content, purpose=fields["purpose"].get_payload())
    batch = client.batches.create(**{**body, "input_file_id": file.id})
    assert client.batches.list(limit=100).data[0].metadata == body["metadata"]
    while batch.status != "completed":
        batch = client.batches.retrieve(batch.id)
    results = client.files.content(batch.output_file_id).text + client.files.content(batch.error_file_id).text
    assert len(results.splitlines()) == len(lines.splitlines())


def repeat_anthropic(url, creation):
    body = json.loads(creation["body"])
    validate(anthropic_batches.BatchCreateParams, body)

    batches = anthropic.Anthropic(base_url=url.removesuffix("/v1"), api_key=KEY).messages.batches
    batch = batches.create(**body)
    assert batches.list(limit=100).data[0].request_counts.processing == len(body["requests"])
    while batch.processing_status != "ended":
        batch = batches.retrieve(batch.id)
        type(batch).model_validate(batch.to_dict())
    results = list(batches.results(batch.id))
    assert sorted(row.custom_id for row in results) == sorted(row["custom_id"] for row in body["requests"])
    assert all(row.result.message.content[-1].text for row in results)


def repeat_gemini(url, creation):
    body = json.loads(creation["body"])["batch"]
    rows = body["inputConfig"]["requests"]["requests"]
    for row in rows:
        check_gemini(row["request"])

    client = genai.Client(api_key=KEY, http_options={"base_url": url.removesuffix("/v1")})
    model = creation["path"].rsplit("/", 1)[1].split(":")[0]
    source = [{"contents": row["request"]["contents"], "metadata": row["metadata"]} for row in rows]
    batch = client.batches.create(model=model, src=source, config={"display_name": body["displayName"]})
    assert client.batches.list(config={"page_size": 100})[0].display_name == body["displayName"]
    while batch.state != "JOB_STATE_SUCCEEDED":
        batch = client.batches.get(name=batch.name)
    if batch.dest.file_name:
        keys = [json.loads(line)["key"] for line in client.files.download(file=batch.dest.file_name).splitlines()]
    else:
        keys = [row.metadata["key"] for row in batch.dest.inlined_responses if row.response.text]
    assert sorted(keys) == sorted(row["metadata"]["key"] for row in rows)


def main():
    url = sys.argv[2]
    with open(sys.argv[1], encoding="utf-8") as lines:
        requests = map(json.loads, list(lines))
    for request in requests:
        if request["path"].endswith("/files"):
            repeat_openai(url, request, next(requests))
        elif request["path"].endswith("/messages/batches"):
            repeat_anthropic(url, request)
        else:
            repeat_gemini(url, request)


if __name__ == "__main__":
    main()
