"""The MCP server that `setup --host` installs: the nine tools as the model's calls, and a way in for hooks.

It speaks the protocol itself. The `mcp` library takes over a second to load, Codex leaves out a server that isn't
ready by then, and Gemini CLI waits for it at every start.
"""

import json
import os
import sys
import threading
from contextlib import suppress
from queue import SimpleQueue

from pipeline.errors import Fault
from pipeline.home import Home, open_home, write_private
from pipeline.settings import load_settings
from workers.address import VERSION
from workers.hook.entry import forward
from workers.hosts.dialect import EVENT_TOOL, SERVER, Json

PROTOCOLS = ("2025-11-25", "2025-06-18", "2025-03-26", "2024-11-05")
NOT_JSON, NO_SUCH_METHOD, FAILED = -32700, -32601, -32603
CALL_SECONDS = 300
PURPOSE = "Long-term memory of earlier conversations: search it, or save, correct or delete what the user asks you to."
"""Claude Code and Codex load a server's tools only when their model looks for them."""
FORM = {"type": "object", "properties": {"agree": {"type": "boolean", "title": "Go ahead"}}, "required": ["agree"]}


def run_channel(agent: str) -> None:
    server = _Server(agent)
    with suppress(KeyboardInterrupt):
        for line in sys.stdin.buffer:
            server.accept(line)
    # An ordinary exit would wait for the threads that are still calling the worker.
    os._exit(0)


def write_tools(home: Home) -> list[Json]:
    """Deriving them from the operations takes a second, so they are kept for the next start."""
    from workers.operations import tool_schemas
    from workers.operations.declare import as_mcp_tool

    tools = list(map(as_mcp_tool, tool_schemas()))
    with suppress(OSError):
        write_private(home.agents / "tools.json", json.dumps({VERSION: tools}).encode())
    return tools


def offered_tools() -> list[Json]:
    home = open_home()
    with suppress(Fault):  # Each call says what is wrong with the settings.
        if not ((settings := load_settings(home)).reads and settings.tools):
            return []
    with suppress(OSError, ValueError, LookupError, TypeError):
        return list(json.loads((home.agents / "tools.json").read_bytes())[VERSION])
    return write_tools(home)


class _Server:
    def __init__(self, agent: str) -> None:
        self._agent, self._process, self._can_ask = agent, os.urandom(16).hex(), False
        self._writing = threading.Lock()
        self._questions: dict[str, SimpleQueue[Json]] = {}

    def accept(self, line: bytes) -> None:
        try:
            message = dict(json.loads(line))
        except (ValueError, TypeError, RecursionError):
            if not line.isspace():
                self._send(id=None, error={"code": NOT_JSON, "message": "The line is not a JSON object."})
            return
        if "method" in message and "id" in message:
            threading.Thread(target=self._reply, args=(message,), daemon=True).start()
        elif question := self._questions.pop(str(message.get("id")), None):
            question.put(message.get("result") or {})

    def _reply(self, request: Json) -> None:
        try:
            result = self._answer(request["method"], request.get("params") or {})
        except Exception as error:  # Whatever went wrong, the request is owed a reply.
            cause = f"Memory failed ({type(error).__name__}). Run `evolving-memory doctor`."
            self._send(id=request["id"], error={"code": FAILED, "message": cause})
            return
        unknown = {"code": NO_SUCH_METHOD, "message": "Method not found"}
        self._send(id=request["id"], **{"error": unknown} if result is None else {"result": result})

    def _answer(self, method: str, given: Json) -> Json | None:
        match method:
            case "initialize":
                modes = given["capabilities"].get("elicitation")
                self._can_ask = modes is not None and (not modes or "form" in modes)
                protocol = given["protocolVersion"] if given["protocolVersion"] in PROTOCOLS else PROTOCOLS[0]
                about = {"serverInfo": {"name": SERVER, "version": VERSION}, "instructions": PURPOSE}
                return {"protocolVersion": protocol, "capabilities": {"tools": {}}} | about
            case "ping":
                return {}
            case "tools/list":
                return {"tools": offered_tools()}
            # It is not listed, so no model is offered it.
            case "tools/call" if given["name"] == EVENT_TOOL:
                return _text(self._follow(given["arguments"]))
            case "tools/call":
                reply = self._call(given["name"], given.get("arguments") or {})
                return _text(reply.get("error") or reply["result"]) | {"isError": "error" in reply}
        return None

    def _follow(self, event: Json) -> Json:
        with suppress(Exception):  # The turn goes on, whatever the cause.
            return forward(self._agent, json.dumps(event).encode(), onlyCalls=True).get("output") or {}
        return {}

    def _call(self, tool: str, arguments: Json) -> Json:
        def call(**leave: bool) -> Json:
            fields = {"tool": tool, "arguments": arguments} | leave
            return forward(self._agent, seconds=CALL_SECONDS, call=fields, process=self._process)

        try:
            if "question" not in (reply := call(canAsk=self._can_ask)):
                return reply
            agrees = self._ask_user(reply["question"])
            return (
                {"error": "The user declined, so nothing was done."} if agrees is False else call(approved=bool(agrees))
            )
        except (ConnectionError, TimeoutError):
            return {"error": "The worker did not answer. Check whether the call took effect before repeating it."}

    def _ask_user(self, question: str) -> bool | None:
        """A headless agent declines unasked, so only a filled form is an answer. Without one, `review` has it."""
        name = os.urandom(8).hex()
        answers = self._questions[name] = SimpleQueue()
        self._send(id=name, method="elicitation/create", params={"message": question, "requestedSchema": FORM})
        match answers.get():
            case {"action": "accept", "content": {"agree": bool(agrees)}}:
                return agrees
        return None

    def _send(self, **message: object) -> None:
        with self._writing, suppress(OSError):
            sys.stdout.buffer.write(json.dumps({"jsonrpc": "2.0"} | message).encode() + b"\n")
            sys.stdout.buffer.flush()


def _text(value: Json | str) -> Json:
    text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
    return {"content": [{"type": "text", "text": text}]}
