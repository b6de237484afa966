"""Compares requests to Bedrock and Vertex with what the vendors' SDKs make of the same values.

Usage: check_clouds.py CHECK INPUT.json. Nothing is sent. Each SDK is given its credentials, so that
none looks for a metadata server, and any attempt to open a connection is an error.
"""

import base64
import json
import os
import socket
import sys

os.environ.update(AWS_EC2_METADATA_DISABLED="true", NO_GCE_CHECK="true")


def refuse_connection(*_arguments, **_options):
    raise RuntimeError("this check must not use the network")


socket.socket.connect = socket.getaddrinfo = refuse_connection


def expect_equal(ours, theirs):
    if ours != theirs:
        sys.exit(f"we sent     {str(ours)[-1500:]}\nthe SDK has {str(theirs)[-1500:]}")


def bedrock_operation(name):
    from botocore.session import get_session

    return get_session().get_service_model("bedrock-runtime").operation_model(name)


def decode_blobs(fields):
    """botocore takes bytes where the wire has base64."""
    blobs = {"bytes", "redactedContent"}
    return {name: base64.b64decode(value) if name in blobs else value for name, value in fields.items()}


def check_converse(requests):
    """botocore validates the values against its model of the API, and writes them again."""
    from botocore.serialize import create_serializer

    operations = {False: bedrock_operation("Converse"), True: bedrock_operation("ConverseStream")}
    serializer = create_serializer("rest-json", include_validation=True)
    for request in requests:
        values = json.loads(request["body"], object_hook=decode_blobs)
        operation = operations[request["path"].endswith("-stream")]
        theirs = serializer.serialize_to_request({"modelId": request["model"], **values}, operation)
        expect_equal(request["path"], "/v1" + theirs["url_path"])
        expect_equal(json.loads(request["body"]), json.loads(theirs["body"]))
    return len(requests)


def check_stream(stream):
    """botocore checks each frame's checksums, and drops any field that the API does not have."""
    from botocore.eventstream import EventStreamBuffer
    from botocore.parsers import EventStreamJSONParser

    shape = bedrock_operation("ConverseStream").output_shape.members["stream"]
    frames = EventStreamBuffer()
    frames.add_data(bytes(stream))
    frames = list(frames)
    for frame in frames:
        payload = json.loads(frame.payload)
        # The service pads its events with this field.
        payload.pop("p", None)
        event = EventStreamJSONParser().parse(frame.to_response_dict(), shape)
        expect_equal({frame.headers[":event-type"]: payload}, event)
    return len(frames)


class Captured(BaseException):
    """Carries a request out of an SDK in place of sending it."""


def capture(request):
    raise Captured(request.url.raw_path.decode(), json.loads(request.content))


def capturing_client():
    import httpx2

    return httpx2.Client(transport=httpx2.MockTransport(capture))


def call_claude(request, body):
    import anthropic

    client = anthropic.AnthropicVertex(
        project_id="my-project",
        region="global",
        access_token="token",
        http_client=capturing_client(),
    )
    # The SDK asks for a later version of the API, so ours is passed on as it is.
    version = {"anthropic_version": body.pop("anthropic_version")}
    client.messages.create(model=request["model"], extra_body=version, **body)


def call_gemini(request, body):
    from google import genai
    from google.genai import types
    from google.oauth2.credentials import Credentials

    client = genai.Client(
        vertexai=True,
        project="my-project",
        location="global",
        credentials=Credentials("token"),
        # The mock server's base URL ends in this version.
        http_options={"api_version": "v1", "httpx_client": capturing_client()},
    )
    contents = [types.Content.model_validate_json(json.dumps(turn)) for turn in body.pop("contents")]
    config = body.pop("generationConfig", {}) | body
    config = types.GenerateContentConfig.model_validate_json(json.dumps(config))
    if request["path"].endswith("alt=sse"):
        next(client.models.generate_content_stream(model=request["model"], contents=contents, config=config))
    else:
        client.models.generate_content(model=request["model"], contents=contents, config=config)


def ignoring_spelling(value):
    """Google's APIs take a field's name in camel case or snake case, and the SDK mixes the two."""
    if isinstance(value, dict):
        fields = value.items()
        return {name.replace("_", "").lower(): ignoring_spelling(item) for name, item in fields if item != {}}
    if isinstance(value, list):
        return [ignoring_spelling(item) for item in value]
    return value


def check_vertex(requests):
    for request in requests:
        is_claude = "claude" in request["model"]
        call = call_claude if is_claude else call_gemini
        try:
            call(request, json.loads(request["body"]))
        except Captured as captured:
            path, theirs = captured.args
        else:
            sys.exit("the SDK made no request")
        ours = json.loads(request["body"])
        expect_equal(request["path"], path)
        if is_claude:
            expect_equal(ours, theirs)
        else:
            expect_equal(ignoring_spelling(ours), ignoring_spelling(theirs))
    return len(requests)


def check_signatures(signed):
    """botocore signs each request again, with the time that the request states."""
    from botocore.auth import SigV4Auth
    from botocore.awsrequest import AWSRequest
    from botocore.credentials import Credentials

    signer = SigV4Auth(Credentials(signed["key_id"], signed["secret"]), "bedrock", "us-east-1")
    for request in signed["requests"]:
        headers = request["headers"]
        ours = headers.pop("authorization")
        # The HTTP client adds these after the request is signed.
        for name in ["accept", "content-length"]:
            del headers[name]
        url = f"http://{headers['host']}{request['path']}"
        theirs = AWSRequest("POST", url, headers, request["body"].encode())
        theirs.context["timestamp"] = headers["x-amz-date"]
        text = signer.string_to_sign(theirs, signer.canonical_request(theirs))
        signer._inject_signature_to_request(theirs, signer.signature(text, theirs))
        expect_equal(ours, theirs.headers["Authorization"])
    return len(signed["requests"])


def new_private_key():
    from cryptography.hazmat.primitives.asymmetric import rsa
    from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat

    key = rsa.generate_private_key(public_exponent=65537, key_size=2048)
    return key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption()).decode()


def check_assertion(exchange):
    """google-auth verifies the signature with which a service account asks for its token."""
    from urllib.parse import parse_qsl

    from cryptography.hazmat.primitives.serialization import Encoding, PublicFormat, load_pem_private_key
    from google.auth import jwt

    account = exchange["account"]
    form = dict(parse_qsl(exchange["form"]))
    public_key = load_pem_private_key(account["private_key"].encode(), None).public_key()
    public_pem = public_key.public_bytes(Encoding.PEM, PublicFormat.SubjectPublicKeyInfo)
    claims = jwt.decode(form["assertion"], certs=public_pem, audience=account["token_uri"])
    expect_equal(form["grant_type"], "urn:ietf:params:oauth:grant-type:jwt-bearer")
    expect_equal(claims["iss"], account["client_email"])
    expect_equal(claims["scope"], "https://www.googleapis.com/auth/cloud-platform")
    return 1


CHECKS = {
    "assertion": check_assertion,
    "converse": check_converse,
    "signatures": check_signatures,
    "stream": check_stream,
    "vertex": check_vertex,
}

if __name__ == "__main__":
    if sys.argv[1] == "new-key":
        print(json.dumps(new_private_key()))
    else:
        with open(sys.argv[2], encoding="utf-8") as file:
            print(CHECKS[sys.argv[1]](json.load(file)), "agree")
