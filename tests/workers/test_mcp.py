"""Each tool through a real MCP client, as the model would see it."""

import json
from contextlib import asynccontextmanager

import pytest
from mcp import Client, StdioServerParameters

from pipeline.text import estimate_tokens
from tests.support.product import COMMAND

pytestmark = pytest.mark.anyio


@pytest.fixture
def anyio_backend():
    return "asyncio"


@asynccontextmanager
async def connected(product, *options):
    server = StdioServerParameters(command=COMMAND, args=["mcp", *options], env=product.env, cwd=product.cwd)
    async with Client(server) as client:
        yield client


async def call(client, name, **arguments):
    result = await client.call_tool(name, arguments)
    assert not result.is_error, result.content[0].text
    assert json.loads(result.content[0].text) == result.structured_content
    return result.structured_content


async def complaint(client, name, **arguments):
    result = await client.call_tool(name, arguments)
    assert result.is_error
    return result.content[0].text


async def test_the_nine_tools_are_short_and_say_what_they_may_do(product):
    async with connected(product) as client:
        tools = (await client.list_tools()).tools
    assert len(tools) == 9
    reading = {tool.name for tool in tools if tool.annotations.read_only_hint}
    assert reading == {"memory_search", "memory_get", "memory_conflicts", "memory_export"}
    assert [tool.name for tool in tools if tool.annotations.destructive_hint] == ["memory_delete"]
    shown = [[tool.name, tool.description, tool.input_schema] for tool in tools]
    assert estimate_tokens(json.dumps(shown, separators=(",", ":"))) < 1000


async def test_each_tool_works(product):
    async with connected(product) as client:
        old = await call(client, "memory_save", content="测试环境的端口是 8080", key="port")
        assert (await call(client, "memory_search", query="staging port"))["results"][0]["id"] == old["id"]
        revised = await call(client, "memory_revise", id=old["id"], content="测试环境的端口是 8081")
        assert (revised["version"], revised["speaker"]) == (2, "user")
        assert await call(client, "memory_get", id=old["id"]) == product.tool("memory_get", id=old["id"])
        new = await call(client, "memory_save", content="测试环境的端口是 9090", key="port")
        [conflict] = (await call(client, "memory_conflicts"))["conflicts"]
        assert (conflict["id"], conflict["old"]["id"], conflict["new"]["id"]) == (
            new["conflictId"],
            old["id"],
            new["id"],
        )
        resolved = await call(client, "memory_conflict_resolve", conflictId=conflict["id"], keep="new")
        assert [memory["id"] for memory in resolved["active"]] == [new["id"]]
        assert (await call(client, "memory_archive", id=new["id"]))["state"] == "archived"
        assert (await call(client, "memory_archive", id=new["id"], restore=True))["state"] == "active"
        assert "端口是 9090" in (await call(client, "memory_export", format="markdown"))["text"]
        assert (await call(client, "memory_delete", id=new["id"]))["erased"] is False
        assert (await call(client, "memory_delete", id=new["id"], confirm=True))["erased"] is True
        exported = json.loads((await call(client, "memory_export", format="json"))["text"])
        assert [memory["id"] for memory in exported["memories"]] == [old["id"]]


async def test_a_bad_argument_gets_a_message_that_says_how_to_mend_it(product):
    async with connected(product) as client:
        for name, arguments, wanted in [
            ("memory_save", {"text": "x"}, "content (required)"),
            ("memory_save", {"content": " "}, "`content` is empty"),
            ("memory_save", {"content": "x" * 70_000}, "the limit is 65,536"),
            ("memory_save", {"content": "x", "confidence": 7}, "<= 1.0 - at `$.confidence`"),
            ("memory_save", {"content": "x", "scope": "team"}, "one of: global, project"),
            ("memory_save", {"content": "x", "expiresAt": "01/02/2030"}, "ambiguous"),
            ("memory_save", {"content": "x", "project": "*"}, "use the global scope"),
            ("memory_get", {"id": "nothing"}, "Search or list to find the id"),
            ("memory_conflict_resolve", {"conflictId": "abcd"}, "either `keep`"),
            ("memory_forget", {}, "The tools are: "),
        ]:
            assert wanted in await complaint(client, name, **arguments)
        assert "<private>" in await complaint(client, "memory_save", content="预算归<private>李然</private>管")
    assert product.memories() == []


async def test_a_client_outside_the_project_must_name_it(product):
    elsewhere = product.root / "elsewhere"
    elsewhere.mkdir()
    async with connected(product, "--require-project") as client:
        assert "Pass `project`" in await complaint(client, "memory_save", content="We use pnpm")
        await call(client, "memory_save", content="We use pnpm", project=str(elsewhere))
    assert product.json("list")["total"] == 0
    assert product.json("list", cwd=elsewhere)["total"] == 1
