"""A turn's events, as DSH writes them."""

import json


def text(words):
    return {"content": [{"type": "text", "text": words}]}


def said(words, kind="user"):
    return [{"type": "user/message", "time": 1_800_000_000_000, "data": text(words) | {"source": {"kind": kind}}}]


def ran(command, output, *, name="bash", old=False):
    result = text(output) | {"toolCallId": command, "isError": False}
    return [
        {
            "type": "tool/call",
            "data": {
                "callId": command,
                "name": name,
                "arguments": json.dumps({"command" if name == "bash" else "file_path": command}),
            },
        },
        {"type": "tool/result", "data": {"message": {"content": [result]} if old else result}},
    ]


def ended(answer, reason="completed"):
    return [
        {"type": "assistant/message", "data": {"message": text(answer)}},
        {"type": "turn/end", "data": {"reason": {"kind": reason}}},
    ]
