"""Checks score bodies and span attributes against the Langfuse SDK's types. It sends nothing."""

import json
import sys

from langfuse._client.attributes import LangfuseOtelSpanAttributes
from langfuse._client.constants import ObservationTypeLiteral, get_observation_types_list
from langfuse.api.core.serialization import convert_and_respect_annotation_metadata
from langfuse.api.scores.types.create_score_request import CreateScoreRequest

with open(sys.argv[1], encoding="utf-8") as file:
    sent = json.load(file)

for body in sent["scores"]:
    fields = convert_and_respect_annotation_metadata(
        object_=body, annotation=CreateScoreRequest, direction="read"
    )
    score = CreateScoreRequest.model_validate(fields)
    assert not score.model_extra, f"unknown fields: {score.model_extra}"
    assert score.trace_id and score.observation_id and score.timestamp.tzinfo, body
    assert isinstance(score.value, str) == (score.data_type == "CATEGORICAL"), body
    assert score.data_type != "BOOLEAN" or score.value in (0, 1), body

known = set(map(str, vars(LangfuseOtelSpanAttributes).values()))
for key, value in sent["attributes"]:
    assert key in known or not key.startswith(("langfuse.", "user.", "session.")), key
    if key == LangfuseOtelSpanAttributes.OBSERVATION_TYPE:
        assert value in get_observation_types_list(ObservationTypeLiteral), value

print(len(sent["scores"]), "scores fit")
