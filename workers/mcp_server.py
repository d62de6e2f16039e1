"""The nine tools for any MCP client, on stdio. The client confirms its model's calls itself."""

import json
from typing import Any

import anyio
from mcp import types
from mcp.server import Server
from mcp.server.stdio import stdio_server

from pipeline.capture.private import split_message
from pipeline.errors import Fault
from pipeline.home import Home
from workers.address import VERSION
from workers.client import Client, Json
from workers.operations import tool_schemas
from workers.operations.declare import as_mcp_tool
from workers.user import call_as_user


def run_mcp(home: Home, *, require_project: bool) -> None:
    client = Client(home)
    tools = {schema["name"]: _tool(schema, require_project) for schema in tool_schemas()}

    def call(name: str, arguments: Json) -> Json:
        if name not in tools:
            raise Fault(f"There is no tool {name!r}. The tools are: {', '.join(tools)}.")
        if require_project and not arguments.get("project"):
            raise Fault("Pass `project`: the absolute path of the project's folder, or its id.")
        stored = (str(arguments.get(text, "")) for text in ("content", "title", "summary", "key"))
        if any(message.private and not message.off_record for message in map(split_message, stored)):
            raise Fault("Nothing was stored: the part between <private> tags must stay out of memory.")
        return call_as_user(client, name, arguments, "mcp")

    async def list_tools(context: Any, params: Any) -> types.ListToolsResult:
        return types.ListToolsResult(tools=list(tools.values()))

    async def call_tool(context: Any, params: types.CallToolRequestParams) -> types.CallToolResult:
        try:
            result = await anyio.to_thread.run_sync(call, params.name, params.arguments or {})
        except Fault as error:
            return types.CallToolResult(content=[types.TextContent(text=str(error))], is_error=True)
        text = types.TextContent(text=json.dumps(result, ensure_ascii=False))
        return types.CallToolResult(content=[text], structured_content=result)

    async def serve() -> None:
        server = Server("evolving-memory", version=VERSION, on_list_tools=list_tools, on_call_tool=call_tool)
        async with stdio_server() as (incoming, outgoing):
            await server.run(incoming, outgoing, server.create_initialization_options())

    anyio.run(serve)


def _tool(schema: Json, require_project: bool) -> types.Tool:
    parameters = schema["parameters"]
    if require_project:
        parameters["properties"]["project"]["description"] = "The absolute path of the project's folder"
        parameters["required"] = [*parameters["required"], "project"]
    return types.Tool.model_validate(as_mcp_tool(schema))
