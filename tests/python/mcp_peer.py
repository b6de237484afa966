"""The other end of the MCP tests, on the official package: `server`, or `client MODE`.

Both talk over their own standard input and output.
"""

import os
import sys

import anyio
from mcp import Client, MCPError
from mcp.server.mcpserver import Image, MCPServer
from mcp.server.mcpserver.exceptions import ToolError
from mcp.server.stdio import stdio_server
from pydantic import BaseModel


class Point(BaseModel):
    x: int
    y: int


def serve():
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
        return Image(data=b"", format="png")

    @server.tool()
    def fail() -> str:
        raise ToolError("out of stock")

    @server.tool()
    def crash() -> str:
        os._exit(1)

    server.run()


async def check(client):
    divide, echo = (await client.list_tools()).tools
    assert (divide.name, divide.description) == ("divide", "Divide two whole numbers.")
    assert divide.input_schema["required"] == ["a", "b"]
    result = await client.call_tool("divide", {"a": 12, "b": 4})
    assert (result.content[0].text, result.structured_content) == ("3", {"result": 3})
    result = await client.call_tool(echo.name, {"value": {"crab": "🦀"}})
    assert result.structured_content == {"crab": "🦀"}
    for arguments, cause in [({"a": 1, "b": 0}, "by zero"), ({"a": 1.5, "b": 1}, "an integer")]:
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


if sys.argv[1] == "server":
    serve()
else:
    anyio.run(use, sys.argv[2])
