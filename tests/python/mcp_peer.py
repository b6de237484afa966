"""The other end of the MCP tests, on the official package.

`server` and `client MODE` talk over their own standard input and output. `http-server TOKEN` prints
its address, and `http-client URL TOKEN` connects to one.
"""

import contextlib
import os
import socket
import sys

import anyio
import httpx2
import uvicorn
from mcp import Client, MCPError
from mcp.client.streamable_http import streamable_http_client
from mcp.server.mcpserver import Context, Image, MCPServer
from mcp.server.mcpserver.exceptions import ToolError
from mcp.server.stdio import stdio_server
from mcp.server.streamable_http import EventMessage, EventStore
from pydantic import BaseModel
from starlette.applications import Starlette
from starlette.responses import Response
from starlette.routing import Mount


class Point(BaseModel):
    x: int
    y: int


class Edit(BaseModel):
    title: str = ""
    kind: str | None = None


class Events(EventStore):
    def __init__(self):
        self.events = []

    async def store_event(self, stream_id, message):
        self.events.append((stream_id, message))
        return str(len(self.events) - 1)

    async def replay_events_after(self, last_event_id, send_callback):
        last = int(last_event_id)
        stream_id = self.events[last][0]
        for number, (stream, message) in enumerate(self.events):
            if number > last and stream == stream_id and message is not None:
                await send_callback(EventMessage(message, str(number)))
        return stream_id


def make_server(is_resumable=False):
    server = MCPServer("peer", log_level="CRITICAL")

    @server.tool(name="math.add")
    def add(a: int, b: int = 1) -> int:
        return a + b

    @server.tool()
    def shift(point: Point, by: int | None = None) -> Point:
        return Point(x=point.x + (by or 1), y=point.y + (by or 1))

    @server.tool()
    def variable(name: str) -> str | None:
        return os.environ.get(name)

    @server.tool()
    def words(text: str) -> list[str]:
        return text.split()

    @server.tool()
    def picture():
        return Image(data=b"\x89PNG", format="png")

    @server.tool()
    def fail() -> str:
        raise ToolError("out of stock")

    @server.tool()
    def crash() -> str:
        os._exit(1)

    @server.tool()
    def given(edit: Edit) -> list[str]:
        return sorted(edit.model_fields_set)

    @server.tool()
    async def interrupted(context: Context) -> bool:
        await context.close_sse_stream()
        return is_resumable

    return server


async def serve_http(token):
    modes = {
        "sessions": {},
        "stateless": {"stateless_http": True, "json_response": True},
        "resumable": {"event_store": Events(), "retry_interval": 20},
    }
    servers = {mode: make_server(mode == "resumable") for mode in modes}
    mounts = [Mount(f"/{mode}", servers[mode].streamable_http_app(**modes[mode])) for mode in modes]
    app = Starlette(routes=mounts)

    async def guarded(scope, receive, send):
        is_known = (b"authorization", f"Bearer {token}".encode()) in scope["headers"]
        await (app if is_known else Response(status_code=401))(scope, receive, send)

    listener = socket.create_server(("127.0.0.1", 0))
    print(f"http://127.0.0.1:{listener.getsockname()[1]}", flush=True)
    async with contextlib.AsyncExitStack() as stack:
        for server in servers.values():
            await stack.enter_async_context(server.session_manager.run())
        config = uvicorn.Config(guarded, log_level="critical", lifespan="off")
        await uvicorn.Server(config).serve([listener])


async def check(client):
    divide, echo = (await client.list_tools()).tools
    assert (divide.name, divide.description) == ("divide", "Divide two whole numbers.")
    assert divide.input_schema["required"] == ["a", "b"]
    result = await client.call_tool("divide", {"a": 12, "b": 4})
    assert (result.content[0].text, result.structured_content) == ("3", {"result": 3})
    result = await client.call_tool(echo.name, {"value": {"crab": "🦀"}})
    assert result.structured_content == {"crab": "🦀"}
    for arguments, cause in [({"a": 1, "b": 0}, "panicked"), ({"a": 1.5, "b": 1}, "an integer")]:
        result = await client.call_tool("divide", arguments)
        assert result.is_error and cause in result.content[0].text, result
    try:
        await client.call_tool("missing", {})
    except MCPError as error:
        assert "no tool" in str(error)
    else:
        raise AssertionError("an unknown tool was called")


async def use(mode):
    # The transport over a process's own pipes is the same at either end.
    async with Client(stdio_server(), mode=mode) as client:
        await check(client)
        # Closing the transport would wait for the server to hang up first.
        os._exit(0)


async def use_http(url, token):
    for mode in ["legacy", "auto"]:
        headers = {"Authorization": f"Bearer {token}"}
        async with httpx2.AsyncClient(headers=headers, trust_env=False) as http:
            async with Client(streamable_http_client(url, http_client=http), mode=mode) as client:
                await check(client)


role, *arguments = sys.argv[1:]
if role == "server":
    make_server().run()
else:
    anyio.run({"client": use, "http-server": serve_http, "http-client": use_http}[role], *arguments)
