"""Checks request bodies against the vendors' SDK types, with unknown keys forbidden.

Usage: check_requests.py BODIES.jsonl, where each line is {"path": ..., "body": ...}.
Fields that a server takes but its SDK lacks are removed by name, each with its reason.
"""

import copy
import json
import sys
import warnings
from collections.abc import Iterable
from functools import cache

from anthropic.types import message_create_params as messages_api
from google.genai import types as gemini_api
from ollama._types import ChatRequest, Message, Options
from openai.types.chat import completion_create_params as chat_api
from openai.types.responses import response_create_params as responses_api
from pydantic import TypeAdapter

adapter = cache(TypeAdapter)


def drain(value):
    """Pydantic checks an iterable's items only as they are read."""
    if isinstance(value, dict):
        value = value.values()
    if isinstance(value, Iterable) and not isinstance(value, (str, bytes)):
        for item in value:
            drain(item)


def validate(body, plain, streaming):
    drain(adapter(streaming if body.get("stream") else plain).validate_python(body, extra="forbid"))


def remove(fields, *names):
    for name in names:
        fields.pop(name, None)


def remove_template_fields(body):
    # llama.cpp's additions, which are sent again without them to a server that refuses.
    remove(body, "chat_template_kwargs", "thinking_budget_tokens", "reasoning_budget_message")


def check_chat(body):
    remove_template_fields(body)
    # OpenRouter's additions, and reasoning that goes back to the server that sent it.
    remove(body, "provider", "reasoning")
    for message in body["messages"]:
        remove(message, "reasoning", "reasoning_content", "reasoning_details")
        if isinstance(message.get("content"), list):
            remove(message["content"][-1], "cache_control")
    validate(body, chat_api.CompletionCreateParamsNonStreaming, chat_api.CompletionCreateParamsStreaming)


def check_responses(body):
    remove_template_fields(body)
    validate(body, responses_api.ResponseCreateParamsNonStreaming, responses_api.ResponseCreateParamsStreaming)


def check_messages(body):
    remove_template_fields(body)
    # The SDK dropped these, but models before 4.7 take them.
    remove(body, "temperature", "top_p")
    validate(body, messages_api.MessageCreateParamsNonStreaming, messages_api.MessageCreateParamsStreaming)


def check_gemini(body):
    # The SDK has no type for the whole body.
    fields = {
        "contents": list[gemini_api.Content],
        "systemInstruction": gemini_api.Content,
        "tools": list[gemini_api.Tool],
        "toolConfig": gemini_api.ToolConfig,
        "generationConfig": gemini_api.GenerationConfig,
    }
    for name, value in body.items():
        # The recordings hold placeholders where signatures are base64.
        text = json.dumps(value).replace("signature_REDACTED_1", "c2ln")
        adapter(fields[name]).validate_json(text, extra="forbid")


def check_ollama(body):
    # These are in the server's `api/types.go` only.
    remove(body, "truncate", "shift")
    for message in body["messages"]:
        message["images"] = [{"value": image} for image in message.get("images", [])]
        for call in message.get("tool_calls", []):
            remove(call, "id")
            remove(call["function"], "index")
        Message.model_validate(message, extra="forbid")
    # The SDK's type for a tool's parameters covers only a part of JSON Schema.
    for tool in body.get("tools", []):
        remove(tool["function"], "parameters")
    # It takes any mapping as a message or as options, so those are checked apart.
    ChatRequest.model_validate(body, extra="forbid")
    Options.model_validate(body.get("options", {}), extra="forbid")


CHECKS = {
    "completions": check_chat,
    "responses": check_responses,
    "messages": check_messages,
    "chat": check_ollama,
}


def fault(path, body):
    try:
        CHECKS.get(path.rsplit("/", 1)[1], check_gemini)(copy.deepcopy(body))
    except (ValueError, KeyError, UserWarning) as error:
        return error
    return None


def with_stray_key(body):
    """The body with a misspelt key in its last turn, which a working check must refuse."""
    body = copy.deepcopy(body)
    (body.get("messages") or body.get("input") or body["contents"])[-1]["contnet"] = "x"
    return body


def main():
    # Gemini's SDK only warns about an unknown enum value.
    warnings.simplefilter("error", UserWarning)
    with open(sys.argv[1], encoding="utf-8") as lines:
        requests = [json.loads(line) for line in lines]
    failed = False
    for request in requests:
        path, body = request["path"], request["body"]
        error = fault(path, body)
        if error is None and fault(path, with_stray_key(body)) is None:
            error = "a misspelt key was accepted"
        if error is not None:
            failed = True
            print(f"{path} {json.dumps(body)[-600:]}\n{str(error)[:1200]}\n")
    if failed:
        sys.exit(1)
    print(f"{len(requests)} bodies fit")


if __name__ == "__main__":
    main()
