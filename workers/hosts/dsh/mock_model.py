"""A scripted chat model on loopback, for the demo and the tests. It speaks the wire formats of both DSH versions."""

import json
import threading
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any, NamedTuple
from urllib.parse import urlsplit

Json = dict[str, Any]


class ToolCall(NamedTuple):
    name: str
    arguments: Json


class Failure(NamedTuple):
    status: int
    retry_after: int = 0


class Request(NamedTuple):
    body: Json

    @property
    def texts(self) -> list[str]:
        """Each piece of text in the messages, in order, tool results included."""
        return list(_texts(self.body["messages"]))

    @property
    def text(self) -> str:
        return "\n".join(self.texts)

    @property
    def is_step(self) -> bool:
        """A step of the agent, as against a side call, such as compaction's or distilling's."""
        return bool(self.body.get("tools"))


Script = Callable[[Request], str | ToolCall | Failure]


class Wire:
    """The formats of Anthropic's messages and OpenAI's chat completions. Tests add those of other agents."""

    def read(self, path: str, body: Json) -> Request:
        return Request(body)

    def write(self, path: str, reply: str | ToolCall, tokens: int) -> str:
        stream = _anthropic_stream if urlsplit(path).path.endswith("/messages") else _openai_stream
        return "".join(stream(reply, tokens))


@dataclass
class MockModel:
    script: Script
    url: str = ""
    requests: list[Request] = field(default_factory=list)


@contextmanager
def mock_model(script: Script, speaks: type[Wire] = Wire) -> Iterator[MockModel]:
    model, wire = MockModel(script), speaks()

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self) -> None:
            request = wire.read(self.path, json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
            model.requests.append(request)
            if isinstance(reply := model.script(request), Failure):
                self.send_response(reply.status)
                self.send_header("Retry-After", str(reply.retry_after))
                self.end_headers()
                self.wfile.write(b'{"error": {"message": "Scripted failure"}}')
                return
            events = wire.write(self.path, reply, len(json.dumps(request.body["messages"])) // 4)
            with suppress(OSError):  # DSH may have given up on this call.
                self.send_response(200)
                self.send_header("Content-Type", "text/event-stream")
                self.end_headers()
                self.wfile.write(events.encode())

        def log_message(self, format: str, *args: object) -> None:
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        model.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        try:
            yield model
        finally:
            server.shutdown()


def _texts(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, list):
        for item in value:
            yield from _texts(item)
    elif isinstance(value, dict):
        yield from _texts(value.get("text") or value.get("content"))


def _anthropic_stream(reply: str | ToolCall, tokens: int) -> Iterator[str]:
    block: Json
    if isinstance(reply, str):
        block, delta, stop = {"type": "text", "text": ""}, {"type": "text_delta", "text": reply}, "end_turn"
    else:
        block = {"type": "tool_use", "id": f"call_{uuid.uuid4().hex}", "name": reply.name, "input": {}}
        delta, stop = {"type": "input_json_delta", "partial_json": json.dumps(reply.arguments)}, "tool_use"
    usage = {"input_tokens": tokens, "cache_read_input_tokens": 0, "output_tokens": 0}
    events: dict[str, Json] = {
        "message_start": {"message": {"id": "mock", "role": "assistant", "content": [], "usage": usage}},
        "content_block_start": {"index": 0, "content_block": block},
        "content_block_delta": {"index": 0, "delta": delta},
        "content_block_stop": {"index": 0},
        "message_delta": {"delta": {"stop_reason": stop}, "usage": {"output_tokens": len(str(reply)) // 4}},
        "message_stop": {},
    }
    return (f"event: {name}\ndata: {json.dumps({'type': name} | data)}\n\n" for name, data in events.items())


def _openai_stream(reply: str | ToolCall, tokens: int) -> Iterator[str]:
    delta: Json = {"role": "assistant", "content": reply}
    if isinstance(reply, ToolCall):
        function = {"name": reply.name, "arguments": json.dumps(reply.arguments)}
        call = {"index": 0, "id": f"call_{uuid.uuid4().hex}", "type": "function", "function": function}
        delta = {"role": "assistant", "tool_calls": [call]}
    finish = {"index": 0, "delta": {}, "finish_reason": "stop" if isinstance(reply, str) else "tool_calls"}
    usage = {"prompt_tokens": tokens, "prompt_cache_hit_tokens": 0, "completion_tokens": len(str(reply)) // 4}
    for chunk in ({"choices": [{"index": 0, "delta": delta}]}, {"choices": [finish], "usage": usage}):
        yield f"data: {json.dumps(chunk)}\n\n"
    yield "data: [DONE]\n\n"
